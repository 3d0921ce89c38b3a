// Random rolls, each with a random fault. SOAK_SEED and SOAK_ROLLS choose the draws; the cluster's timing is its own.
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { it } from "vitest";
import { api, APP, CONTAINER, names, owners, signalContainer } from "../support/index.ts";
import {
  aimAtDecider,
  cutOff,
  deletePod,
  killProxy,
  podNamed,
  replaceIdleManager,
  slotAt,
} from "../support/mesh-faults.ts";
import { withCanary } from "../support/stories.ts";

const SEED = Number(process.env.SOAK_SEED ?? 1);
const ROLLS = Number(process.env.SOAK_ROLLS ?? 10);
/** Then fresh pods, since the kubelet doubles its delay with each restart. */
const ROLLS_PER_APP = 2;

/** A container that is down already needs no help. */
async function signal(s, name, what) {
  const pod = await podNamed(s, name);
  const gone = (error) =>
    /not found|already finished|not running|no running task/.test(error.message) || Promise.reject(error);
  await signalContainer(pod, CONTAINER, what).catch(gone);
}

/** Those that take their pod down say so, and the judge lets that pod be down beside another. */
const FAULTS = {
  "no fault": {},
  "a crash": { downs: true, strike: (s, pod) => signal(s, pod, "KILL") },
  "a proxy's crash": { downs: true, strike: killProxy },
  "a deleted pod": { downs: true, strike: (s, pod) => deletePod(s, pod) },
  "a freeze": {
    downs: true,
    async strike(s, pod, ms) {
      await signal(s, pod, "STOP");
      await sleep(ms * 2);
      await signal(s, pod, "CONT");
    },
  },
  "a partition": {
    async strike(s, pod, ms) {
      const heal = await cutOff(s, pod, "manager");
      await sleep(ms);
      await heal();
    },
  },
  "a second edit": { strike: (s) => api.patch(s.appPath, { spec: { rollout: { resync: String(Date.now()) } } }) },
  "a manager's crash": {
    async strike() {
      const kill = await aimAtDecider();
      await kill();
      await replaceIdleManager();
    },
  },
};

const draw = fc.record({
  tenant: fc.constantFrom("a", "b"),
  fault: fc.constantFrom(...Object.keys(FAULTS)),
  pod: fc.nat(2),
  afterMs: fc.nat(12_000),
  forMs: fc.nat(10_000),
});
const rolls = fc.sample(fc.noBias(draw), { seed: SEED, numRuns: ROLLS });
const apps = Array.from({ length: Math.ceil(ROLLS / ROLLS_PER_APP) }, (_, index) => {
  const own = rolls.slice(index * ROLLS_PER_APP, (index + 1) * ROLLS_PER_APP);
  return { index, rolls: own, title: own.map(({ fault }) => fault).join(", ") };
});

it.concurrent.for(apps)(`seed ${SEED}, app $index: $title`, { timeout: 720_000 }, async ({ rolls }, context) => {
  const { expect } = context;
  const { s } = await withCanary(context, "soak");
  const inCanary = { a: false, b: true };

  for (const { tenant, fault, pod, afterMs, forMs } of rolls) {
    const { downs, strike } = FAULTS[fault];
    const victim = names(await s.podsReady(3))[pod];
    const since = Date.now();
    inCanary[tenant] = !inCanary[tenant];
    await s.labelTenant(tenant, { group: inCanary[tenant] ? "canary" : null });
    await slotAt(s);
    await sleep(afterMs);
    await strike?.(s, victim, forMs);
    await s.podsReady(3);
    await s.rolledOut({ timeoutMs: 300_000 });

    const lockOf = (name) => (inCanary[name] ? `${APP}---canary` : APP);
    expect(await owners(s)).toEqual({ a: lockOf("a"), b: lockOf("b") });
    expect((await s.judge({ since, faulty: downs ? [victim] : [] })).violations).toEqual([]);
  }
});
