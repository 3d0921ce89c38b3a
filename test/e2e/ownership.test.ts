// Who owns what as labels, apps and rights change.
import { it } from "vitest";
import {
  api,
  APP,
  condition,
  names,
  owners,
  pathOf,
  restarted,
  scenario,
  steady,
  subsetsByGroup,
} from "../support/index.ts";
import { appWhere, entryOf, leaderOf } from "../support/mesh-faults.ts";
import { withCanary } from "../support/stories.ts";

const LEASES = "coordination.k8s.io/v1";
const CANARY = subsetsByGroup({ canary: "canary" });
const eventsOf = (s) => api.list(pathOf("v1", "Event", s.namespace));

it.concurrent(
  "restarts nothing for an edit that moves nothing, one pod for a relabelled pod, and rolls a deleted app back",
  async (context) => {
    const { expect } = context;
    const { s, pods } = await withCanary(context, "relabel");

    await s.applyApp({ ...CANARY, route: { subRules: [{ name: "canary", match: [{ namespaceRegex: "-b$" }] }] } });
    await s.rolledOut();
    await s.waitFor("an Event", async () => (await eventsOf(s)).some(({ reason }) => reason === "NothingMoved"));
    const rival = { ...s.appManifest(), metadata: { name: "younger", namespace: s.namespace } };
    await s.apply(rival);
    const rivalPath = s.appPath.replace(/rc$/, "younger");
    const contested = await s.waitFor("the younger app to say so", async () =>
      condition(await api.get(rivalPath), "Contested"),
    );
    expect(contested).toMatchObject({
      status: "True",
      message: expect.stringContaining(`VirtualApp ${APP}, which keeps it`),
    });
    await api.delete(rivalPath);
    expect((await s.judge()).restarts).toEqual([]);

    const leader = await leaderOf(s);
    const standby = names(pods).find((name) => name.startsWith("stable") && name !== leader);
    await api.patch(pathOf("v1", "Pod", s.namespace, standby), { metadata: { labels: { subset: "canary" } } });
    await appWhere(s, "the pod to change subset", (app) => entryOf(app, standby).run?.subset === "canary");
    await s.rolledOut();
    expect(restarted(await s.judge())).toEqual([standby]);

    await api.delete(s.appPath);
    const left = async (version, kind) => names(await api.list(pathOf(version, kind, s.namespace)));
    const mesh = "ctrlmesh.kruise.io/v1alpha1";
    await s.waitFor("the app to go", async () => (await left(mesh, "VirtualApp")).length === 0, { timeoutMs: 180_000 });
    await s.addTenant("later");
    expect(await owners(s)).toEqual({ a: APP, b: APP, later: APP });
    expect(await left(LEASES, "Lease")).toEqual([APP]);
    await s.waitFor("its tables to go", async () => (await left(mesh, "ViewTable")).length === 0);
    expect((await s.judge()).violations).toEqual([]);
  },
);

it.concurrent(
  "keeps a namespace from a subset whose lock RBAC forbids, and names the missing rule",
  async (context) => {
    const { expect } = context;
    const s = await scenario(context, "rbac");
    const allow = (...resourceNames) => {
      const leases = { apiGroups: ["coordination.k8s.io"], resources: ["leases"] };
      const rules = [
        { ...leases, verbs: ["create"] },
        { ...leases, verbs: ["get", "update"], resourceNames },
      ];
      return api.patch(pathOf("rbac.authorization.k8s.io/v1", "Role", s.namespace, s.namespace), { rules });
    };
    await allow(APP);
    await s.addTenant("a");
    await s.applyApp(CANARY);
    await s.deploy({ name: "stable", replicas: 1 });
    await s.deploy({ name: "canary", replicas: 1, labels: { subset: "canary" } });
    const [, stable] = names(await steady(s, 2));
    const told = await appWhere(s, "a finding", (app) => condition(app, "Misconfigured").status === "True");
    expect(condition(told, "Misconfigured").message).toContain(`get, update leases "${APP}---canary"`);

    await s.labelTenant("a", { group: "canary" });
    const blocked = await appWhere(
      s,
      "the roll to stop",
      (app) => condition(app, "Progressing").reason === "LockForbidden",
    );
    expect(entryOf(blocked, stable).blocker).toBe("LockForbidden");
    expect(await owners(s)).toEqual({ a: APP });

    await allow(APP, `${APP}---canary`);
    await s.rolledOut();
    expect(await owners(s)).toEqual({ a: `${APP}---canary` });
    expect((await s.judge()).violations).toEqual([]);
  },
);

it.concurrent("names the right lock when the app has the wrong one, and a subset that has no pod", async (context) => {
  const { expect } = context;
  const s = await scenario(context, "typo");
  await s.addTenant("a", { group: "canary" });
  await s.applyApp({ ...CANARY, configuration: { controller: { leaderElectionName: "typo" } } });
  await s.deploy({ replicas: 1 });

  const app = await appWhere(s, "a finding", (now) => condition(now, "Misconfigured")?.status === "True");
  expect(condition(app, "Ready")).toMatchObject({ status: "False", reason: "LockNameMismatch" });
  expect(condition(app, "Ready").message).toContain(`leaderElectionName to ${APP}`);
  expect(condition(app, "Leaderless").message).toMatch(
    /Subset canary \(1 namespaces\) has had no leader since 2\S+: it has no pod/,
  );
});

it.concurrent("leaves a terminating namespace with its owner", async (context) => {
  const { expect } = context;
  const { s } = await withCanary(context, "ending", { defaults: 1 });
  const work = pathOf("v1", "ReplicationController", s.tenant("b"), "work");
  // The controller's rights are in that namespace too.
  const rights = ["Role", "RoleBinding"].map((kind) =>
    pathOf("rbac.authorization.k8s.io/v1", kind, s.tenant("b"), s.namespace),
  );
  const keep = (finalizers) =>
    Promise.all([work, ...rights].map((path) => api.patch(path, { metadata: { finalizers } })));
  await keep(["example.com/keep"]);
  context.onTestFinished(() => keep(null));

  await api.delete(pathOf("v1", "Namespace", undefined, s.tenant("b")));
  await s.waitFor("the work item to be terminating", async () => (await api.get(work)).metadata.deletionTimestamp);

  expect(await owners(s)).toEqual({ a: APP, b: `${APP}---canary` });
  expect((await s.judge()).restarts).toEqual([]);
});
