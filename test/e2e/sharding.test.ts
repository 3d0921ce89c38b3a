import { it } from "vitest";
import { api, condition, names, pathOf, scenario } from "../support/index.ts";
import { appWhere } from "../support/mesh-faults.ts";
import { moved, settle, withManyTenants } from "../support/stories.ts";

it.concurrent("splits one Deployment into 3 shards, then 4, moving namespaces only to the new one", async (context) => {
  const { expect } = context;
  const s = await withManyTenants(context, "grow");
  await s.applyApp({ sharding: { shards: 3 } });
  await s.deploy({ replicas: 4 });
  const pods = await s.podsReady(4);
  const three = await settle(s);
  expect(three.active.size).toBe(3);
  s.startWork(3000);

  await s.applyApp({ sharding: { shards: 4 } });
  const four = await settle(s);

  expect([...four.active].sort()).toEqual(names(pods));
  expect(new Set(moved(three, four).map((tenant) => four.locks[tenant]))).toEqual(new Set(["rc---shard-3"]));
  expect(moved(three, four).length).toBeLessThanOrEqual(20);
  expect((await s.judge()).violations).toEqual([]);
  console.log(`From 3 shards to 4, ${moved(three, four).length} of 48 namespaces moved.`);
});

it.concurrent(
  "shards one namespace by object, with children following their owner, and names a shard with no pod",
  async (context) => {
    const { expect } = context;
    const s = await scenario(context, "objects");
    const namespace = await s.addTenant("hot");
    const items = Array.from({ length: 24 }, (_, index) => `item-${index}`);
    for (const item of items) await s.addWork("hot", item);
    await s.applyApp({
      sharding: { shards: 2, key: "Object", resources: [{ apiGroups: [""], resources: ["replicationcontrollers"] }] },
    });
    await s.deploy({ replicas: 1 });
    const short = await appWhere(s, "one shard to be served", ({ status }) => status?.subsets?.[0].leader);
    expect(condition(short, "Leaderless")).toMatchObject({
      status: "True",
      reason: "UnservedShards",
      message: expect.stringContaining("shard-1"),
    });

    await s.deploy({ replicas: 2 });
    await s.podsReady(2);
    await s.rolledOut();
    await s.served();
    const writers = async (resource) =>
      (await s.judge({ by: "object" })).writes.filter((write) => write.resource === resource && write.succeeded);
    const lockOf = new Map((await writers("replicationcontrollers")).map(({ name, term }) => [name, term.lock]));
    const oneOfEach = [...new Map(items.map((item) => [lockOf.get(item), item])).values()];
    expect(oneOfEach).toHaveLength(2);

    // The count in status comes from the controller's cache, so it shows that each shard sees its own children.
    const path = (item) => pathOf("v1", "ReplicationController", namespace, item);
    const unschedulable = { replicas: 2, template: { spec: { nodeSelector: { nowhere: "true" } } } };
    for (const item of oneOfEach) await api.patch(path(item), { spec: unschedulable });
    for (const item of oneOfEach)
      await s.waitFor(`the pods of ${item}`, async () => (await api.get(path(item))).status.replicas === 2);
    const creates = (await writers("pods")).filter(({ verb }) => verb === "create").map(({ term }) => term.lock);
    expect(creates.sort()).toEqual([...oneOfEach, ...oneOfEach].map((item) => lockOf.get(item)).sort());
    expect((await s.judge({ by: "object" })).violations).toEqual([]);
  },
);
