// Set-ups that several tests begin from.
import { api, pathOf } from "../../src/sandbox/api.ts";
import { owners, scenario, steady, subsetsByGroup } from "./index.ts";

/** Tenants `a`, in the default subset, and `b`, in subset `canary`. Labelling a tenant `group=canary` moves it. */
export async function withCanary(context, name: string, { defaults = 2, canaries = 1, ...options } = {}) {
  const s = await scenario(context, name);
  await s.addTenant("a");
  await s.addTenant("b", { group: "canary" });
  await s.applyApp(subsetsByGroup({ canary: "canary" }));
  await s.deploy({ name: "stable", replicas: defaults, ...options });
  await s.deploy({ name: "canary", replicas: canaries, labels: { subset: "canary" }, ...options });
  return { s, pods: await steady(s, defaults + canaries) };
}

/** 48 tenants with fixed names, so that each lands in the same shard every time. */
export async function withManyTenants(context, name: string) {
  const s = await scenario(context, name);
  s.tenant = (tenant) => `${name}-tenant-${tenant}`;
  await s.waitFor("the last run's tenants to be gone", async () =>
    (await api.list(pathOf("v1", "Namespace"))).every(({ metadata }) => !metadata.name.startsWith(s.tenant(""))),
  );
  for (let tenant = 0; tenant < 48; tenant++) await s.addTenant(String(tenant));
  return s;
}

/** Each tenant's lock once the app is Ready, and the pods that then write, by the audit log. */
export async function settle(s) {
  await s.rolledOut({ timeoutMs: 300_000 });
  const locks = await owners(s);
  const { writes } = await s.judge();
  const writers = Object.keys(locks).map(
    (tenant) => writes.findLast(({ namespace }) => namespace === s.tenant(tenant)).pod,
  );
  return { locks, active: new Set(writers) };
}

export const moved = (before, after) =>
  Object.keys(before.locks).filter((tenant) => before.locks[tenant] !== after.locks[tenant]);
