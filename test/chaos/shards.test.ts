import { it } from "vitest";
import { APP, uids } from "../support/index.ts";
import { appWhere, deletePod, entryOf, leaderOf } from "../support/mesh-faults.ts";
import { moved, settle, withManyTenants } from "../support/stories.ts";

const LONG = { timeout: 900_000 };

it.concurrent("goes from 4 shards to 2, loses a pod and takes a rolling update", LONG, async (context) => {
  const { expect } = context;
  const s = await withManyTenants(context, "shrink");
  await s.applyApp({ sharding: { shards: 4 } });
  await s.deploy({ replicas: 4 });
  await s.podsReady(4);
  const four = await settle(s);
  expect(four.active.size).toBe(4);
  s.startWork(3000);

  await s.applyApp({ sharding: { shards: 2 } });
  const two = await settle(s);
  expect(two.active.size).toBe(2);
  expect(new Set(moved(four, two).map((tenant) => four.locks[tenant]))).toEqual(
    new Set([`${APP}---shard-2`, `${APP}---shard-3`]),
  );

  await s.applyApp({ sharding: { shards: 3 } });
  const three = await settle(s);
  const since = Date.now();
  const only = await leaderOf(s, `${APP}---shard-2`);
  await deletePod(s, only);
  await appWhere(s, "the pod to go", (app) => !entryOf(app, only));
  const old = uids(await s.podsReady(4));
  expect(moved(three, await settle(s))).toEqual([]);

  await s.deploy({ replicas: 4, annotations: { revision: "2" } });
  await s.waitFor("every pod to be replaced", async () => uids(await s.pods()).every((uid) => !old.includes(uid)), {
    timeoutMs: 240_000,
  });
  await s.podsReady(4);
  const updated = await settle(s);
  expect([updated.active.size, moved(three, updated)]).toEqual([3, []]);

  expect((await s.judge()).violations).toEqual([]);
  const longest = Math.max(...(await s.judge({ since })).handovers.map(({ gapMs }) => gapMs));
  expect(longest).toBeLessThan(60_000);
  console.log(`In a rolling update, a shard had no leader for at most ${(longest / 1000).toFixed(1)} s.`);
});

it.concurrent("widens a canary from 10 to 50 to 100 percent, only ever adding namespaces", LONG, async (context) => {
  const { expect } = context;
  const s = await withManyTenants(context, "percent");
  const apply = (percent) =>
    s.applyApp({
      sharding: { shards: 2 },
      route: { subRules: [{ name: "some", match: [{ percent }] }] },
      subsets: [{ name: "canary", labels: { subset: "canary" }, routeRules: ["some"] }],
    });
  await apply(10);
  await s.deploy({ replicas: 3 });
  await s.deploy({ name: "canary", replicas: 1, labels: { subset: "canary" } });
  await s.podsReady(4);
  let before = await settle(s);
  s.startWork(3000);
  const share = ({ locks }) => Object.values(locks).filter((lock) => lock === `${APP}---canary`).length;
  const shares = [share(before)];

  for (const percent of [50, 100]) {
    await apply(percent);
    const after = await settle(s);
    expect(new Set(moved(before, after).map((tenant) => after.locks[tenant]))).toEqual(new Set([`${APP}---canary`]));
    shares.push(share((before = after)));
  }

  expect(shares).toEqual([4, 17, 48]);
  expect((await s.judge()).violations).toEqual([]);
});
