import { expect, it } from "vitest";
import { api, APP, CONTAINER, owners, pathOf, PAUSE_IMAGE, signalContainer } from "../support/index.ts";
import { killProxy, leaderOf, podNamed, slotAt, tenantSeen, withNoManager } from "../support/mesh-faults.ts";
import { withCanary } from "../support/stories.ts";

it("works, crashes and fails over with no manager, and finishes the roll that the managers died in", async (context) => {
  const { s } = await withCanary(context, "alone", { canaries: 2 });
  const lock = `${APP}---canary`;
  const [leader, stableLeader] = [await leaderOf(s, lock), await leaderOf(s)];
  const container = { name: "pause", image: PAUSE_IMAGE };
  const create = (namespace) =>
    api.post(`${pathOf("v1", "Pod", namespace)}?dryRun=All`, {
      metadata: { name: "new" },
      spec: { containers: [container] },
    });

  // Only the default subset gains this one, so the canary is in steady state.
  await s.addTenant("c", { scenario: "none" });
  await tenantSeen(s, "c");
  await s.labelTenant("c", { scenario: s.namespace });
  const { pod: ordered } = await slotAt(s, ({ step }) => step === "Stopping");
  await withNoManager(async () => {
    await signalContainer(await podNamed(s, leader), CONTAINER, "KILL");
    await killProxy(s, stableLeader);
    await s.waitFor(
      "a new term",
      async () => (await s.judge()).terms.filter((term) => term.lock.endsWith(lock)).length === 2,
    );
    await s.served("a", "b");
    await expect(create(s.namespace), "no pod starts without its proxy").rejects.toThrow("failed calling webhook");
    await expect(create(s.tenant("a"))).resolves.toMatchObject({ spec: { containers: [container] } });
  });
  await s.rolledOut();

  expect(await owners(s)).toEqual({ a: APP, b: lock, c: APP });
  const { violations, restarts } = await s.judge({ faulty: [leader] });
  expect(violations).toEqual([]);
  expect(
    restarts.filter(({ pod }) => pod === ordered),
    "waiting for the manager killed nothing twice",
  ).toHaveLength(1);
});
