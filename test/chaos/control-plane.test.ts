// These upset the whole cluster, so they run one after another.
import { expect, it } from "vitest";
import { APP, CONTAINER, names, owners, pathOf, restartComponent, restarted } from "../support/index.ts";
import { aimAtDecider, firstSight, restartsOf, slotAt, unsafe } from "../support/mesh-faults.ts";
import { withCanary } from "../support/stories.ts";

const MOVED = { a: `${APP}---canary`, b: `${APP}---canary` };

it("finishes a roll whose deciding manager is killed at each step", async (context) => {
  const { s, pods } = await withCanary(context, "deciders", { canaries: 2 });
  const seen = new Set();
  const nextPod = (test) => slotAt(s, (slot) => !seen.has(slot.pod) && test(slot));
  const moments = [
    () => nextPod(() => true),
    () => nextPod(({ step }) => step !== "Ordered"),
    async () => {
      const slot = await nextPod(() => true);
      await firstSight(pathOf("v1", "Pod", s.namespace, slot.pod), (pod) => restartsOf(pod, CONTAINER) > 0);
      return slot;
    },
    () => nextPod(({ step }) => step === "Starting"),
  ];

  for (const [index, moment] of moments.entries()) {
    const kill = await aimAtDecider();
    if (index === 0) await s.labelTenant("a", { group: "canary" });
    seen.add((await moment()).pod);
    await kill();
  }
  await s.rolledOut();

  expect(await owners(s)).toEqual(MOVED);
  const verdict = await s.judge();
  expect(verdict.violations).toEqual([]);
  expect(restarted(verdict)).toEqual(names(pods));
});

it("finishes a roll across a restart of the kubelet, and then of the API server", async (context) => {
  const { s } = await withCanary(context, "restarts");

  await s.labelTenant("a", { group: "canary" });
  const { pod: first } = await slotAt(s, ({ step }) => step === "Stopping");
  await restartComponent("kubelet");
  await slotAt(s, ({ pod, step }) => pod !== first && step === "Stopping");
  expect((await s.judge()).violations).toEqual([]);
  await restartComponent("apiserver");
  await s.rolledOut({ timeoutMs: 240_000 });

  expect(await owners(s)).toEqual(MOVED);
  // A leader that cannot renew exits by itself.
  expect(unsafe(await s.judge())).toEqual([]);
});
