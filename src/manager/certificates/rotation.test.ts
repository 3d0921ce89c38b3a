import fc from "fast-check";
import { expect, it } from "vitest";
import { bundleOf, type Certificates, nextStep, type Stage, withIssued } from "./rotation.ts";

const policy = { lifetimeMs: 900, settleMs: 50 };
const generation = (name: string, notAfterMs: number) => ({ ca: `<${name}>`, cert: name, key: "", notAfterMs });
const [a, b] = [generation("a", 900), generation("b", 1500)];
const servingA = (stage: Stage): Certificates => ({ serving: a, stage });
const steady = servingA({ kind: "steady" });
const trusting = servingA({ kind: "trusting", next: b, sinceMs: 600 });
const retiring = (sinceMs: number): Certificates => ({
  serving: b,
  stage: { kind: "retiring", previousCa: a.ca, sinceMs },
});

it.each<[string, Certificates | undefined, number, object]>([
  ["makes a first certificate", undefined, 0, { kind: "issue" }],
  ["waits while more than a third is left", steady, 599, { kind: "wait", untilMs: 600 }],
  ["then makes the next one beside it", steady, 600, { kind: "issue", beside: a }],
  ["counts from when the CA was published", withIssued(b, a), 600, { kind: "store", certificates: trusting }],
  ["lets the next CA spread", trusting, 649, { kind: "wait", untilMs: 650 }],
  ["then serves from it", trusting, 650, { kind: "store", certificates: retiring(650) }],
  [
    "does not wait past expiry",
    servingA({ kind: "trusting", next: b, sinceMs: 899 }),
    900,
    { kind: "store", certificates: retiring(900) },
  ],
  ["lets the other replica catch up", retiring(650), 699, { kind: "wait", untilMs: 700 }],
  [
    "then drops the old CA",
    retiring(650),
    700,
    { kind: "store", certificates: { serving: b, stage: { kind: "steady" } } },
  ],
  ["replaces an expired certificate at once", steady, 900, { kind: "issue" }],
  ["does not move to a next one that has expired too", trusting, 1500, { kind: "issue" }],
])("%s", (_behaviour, current, nowMs, step) => {
  expect(nextStep(current, nowMs, policy)).toEqual({
    ...step,
    ...(!("untilMs" in step) && { what: expect.any(String) }),
  });
});

it("a client that lags by less than the settling time always trusts a replica that lags too", () => {
  const delays = fc.array(fc.integer({ min: 1, max: 30 }), { minLength: 150, maxLength: 150 });
  const property = fc.property(delays, (delays) => {
    const history = [{ atMs: 0, state: steady }];
    let nowMs = 0;
    for (const delay of delays) {
      nowMs += delay;
      const { state } = history.at(-1)!;
      const step = nextStep(state, nowMs, policy);
      if (step.kind === "store") history.push({ atMs: nowMs, state: step.certificates });
      if (step.kind === "issue") {
        history.push({ atMs: nowMs, state: withIssued(generation(`${nowMs}`, nowMs + 900), step.beside) });
      }
      const inUse = history.filter((_, index) => (history[index + 1]?.atMs ?? Infinity) > nowMs - policy.settleMs);
      for (const { state: replica } of inUse) {
        expect(replica.serving.notAfterMs).toBeGreaterThan(nowMs);
        for (const { state: client } of inUse) expect(bundleOf(client)).toContain(replica.serving.ca);
      }
    }
    fc.pre(history.length > 4);
  });
  fc.assert(property, { seed: 1, numRuns: 50 });
});
