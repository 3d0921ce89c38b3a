import { it } from "vitest";
import { APP, kubectl, names, owners, restarted, scenario, steady, subsetsByGroup, uids } from "../support/index.ts";

const SPEC = subsetsByGroup({ canary: "early" });
const OWNERS = { early: `${APP}---canary`, late: APP };

async function twoTenants(context, name) {
  const s = await scenario(context, name);
  for (const tenant of ["early", "late"]) await s.addTenant(tenant, { group: tenant });
  return s;
}

async function deployBoth(s) {
  await s.deploy({ name: "stable", replicas: 1 });
  await s.deploy({ name: "canary", replicas: 1, labels: { subset: "canary" } });
}

it.concurrent.for([
  ["before its pods, with no restart", true],
  ["after its pods, with one restart each", false],
])("ends in the same state when the VirtualApp is made %s", async ([, appFirst], context) => {
  const { expect } = context;
  const s = await twoTenants(context, "order");
  if (appFirst) await s.applyApp(SPEC);
  await deployBoth(s);
  const pods = await s.podsReady(2);
  s.startWork();
  if (!appFirst) {
    expect(await owners(s), "with no app, the proxy passes everything").toEqual({ early: APP, late: APP });
    await s.applyApp(SPEC);
  }

  const { status } = await s.rolledOut();
  expect(await owners(s)).toEqual(OWNERS);
  const subset = { namespaces: 1, pods: 1, current: 1, admitted: 1 };
  expect(Object.fromEntries(status.subsets.map((it) => [it.lock, it]))).toMatchObject({
    [APP]: { ...subset, leader: expect.stringMatching(/^stable-/) },
    [`${APP}---canary`]: { ...subset, leader: expect.stringMatching(/^canary-/) },
  });
  const verdict = await s.judge();
  expect(verdict.violations).toEqual([]);
  expect(restarted(verdict)).toEqual(appFirst ? [] : names(pods));
  expect(uids(await s.pods())).toEqual(uids(pods));
});

it("serves a new namespace within 3 s, from its own subset, with no restart", async (context) => {
  const { expect } = context;
  const s = await twoTenants(context, "newcomer");
  await s.applyApp(SPEC);
  await deployBoth(s);
  await steady(s, 2);
  const hashes = async () => (await s.rolledOut()).status.subsets.map(({ specHash }) => specHash);
  const before = await hashes();

  for (const group of ["early", "late"]) {
    const createdAt = Date.now();
    const tenant = await s.addTenant(`new-${group}`, { group });
    await s.served(`new-${group}`);
    const { at } = (await s.judge()).writes.find(({ namespace, succeeded }) => namespace === tenant && succeeded);
    console.log(`A new namespace was served in ${((at - createdAt) / 1000).toFixed(1)} s.`);
    expect(at - createdAt).toBeLessThan(3000);
  }

  expect(await owners(s)).toEqual({ ...OWNERS, "new-early": OWNERS.early, "new-late": OWNERS.late });
  expect(await hashes()).toEqual(before);
  expect(await s.judge()).toMatchObject({ violations: [], restarts: [] });
});

const [canary] = SPEC.subsets;
const BAD_SPECS = [
  [
    { route: { subRules: [{ name: "canary", match: [{ namespaceRegex: "team-(" }] }] } },
    "spec.route.subRules[0].match[0].namespaceRegex",
    "RE2 syntax",
  ],
  [{ subsets: [{ ...canary, routeRules: ["canry"] }] }, "spec.subsets[0].routeRules[0]", "correct the name"],
  [{ selector: {} }, "spec.selector", "Add a label"],
  [{ subsets: [{ ...canary, name: "Canary_1" }] }, "spec.subsets[0].name", "Use lower-case letters"],
];

it("refuses a bad VirtualApp with the field and the fix, and goes on with the running one", async (context) => {
  const { expect } = context;
  const s = await twoTenants(context, "refusal");
  const apply = (manifest) => kubectl(["apply", "-f", "-"], { input: JSON.stringify(manifest) });
  await apply(s.appManifest(SPEC));
  await deployBoth(s);
  await steady(s, 2);
  const before = await s.app();

  for (const [change, field, fix] of BAD_SPECS) {
    const edit = s.appManifest({ ...SPEC, ...change });
    for (const manifest of [edit, { ...edit, metadata: { ...edit.metadata, name: "another" } }]) {
      const { stderr } = await apply(manifest).then(
        () => ({ stderr: "it was accepted" }),
        (error) => error,
      );
      expect.soft(stderr).toContain(`${field}: `);
      expect.soft(stderr).toContain(fix);
    }
  }

  const after = await s.rolledOut();
  expect(after.spec).toEqual(before.spec);
  expect(after.metadata.generation).toBe(before.metadata.generation);
  expect(await owners(s)).toEqual(OWNERS);
  expect(await s.judge()).toMatchObject({ violations: [], restarts: [] });
});
