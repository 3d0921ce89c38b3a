// Faults of the network, the volume and the pods themselves.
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
  subsetsByGroup,
  uids,
} from "../support/index.ts";
import {
  appWhere,
  cutOff,
  deletePod,
  entryOf,
  leaderOf,
  onStateVolume,
  proxyMetrics,
  resync,
  slotAt,
  unsafe,
} from "../support/mesh-faults.ts";
import { withCanary } from "../support/stories.ts";

const CANARY = `${APP}---canary`;
const MOVED = { a: CANARY, b: CANARY };
const move = (s) => s.labelTenant("a", { group: "canary" });

it.concurrent("frees the slot of a force-deleted pod only when its admission has ended", async (context) => {
  const { expect } = context;
  const { s } = await withCanary(context, "forced");
  await move(s);
  const { pod } = await slotAt(s, ({ step }) => step === "Stopping");
  const deletedAt = Date.now();
  await deletePod(s, pod, { gracePeriodSeconds: 0 });

  const waiting = await appWhere(s, "the pod to be missed", (app) => entryOf(app, pod)?.step === "Gone");
  expect(condition(waiting, "Ready").message).toContain(`Pod ${pod}: it vanished`);
  await s.rolledOut({ timeoutMs: 240_000 });

  expect(await owners(s)).toEqual(MOVED);
  const { violations, restarts } = await s.judge();
  expect(violations).toEqual([]);
  expect(restarts.find((restart) => restart.pod !== pod).downAt - deletedAt).toBeGreaterThan(120_000);
});

it.concurrent("rolls past a proxy that is cut off from the manager, which keeps its admission", async (context) => {
  const { expect } = context;
  const { s, pods } = await withCanary(context, "silent");
  const leader = await leaderOf(s);
  const [canary, ...stable] = names(pods);
  const heal = await cutOff(s, leader, "manager");

  await move(s);
  const app = await appWhere(s, "the roll to stop", (now) => condition(now, "Progressing").reason === "ProxySilent");
  expect(app.status.slot).toBeUndefined();
  expect(entryOf(app, canary).blocker).toBe("LastAdmitted");
  expect(await owners(s)).toEqual({ a: APP, b: CANARY });
  expect(restarted(await s.judge())).toEqual(stable.filter((pod) => pod !== leader));

  await heal();
  await s.rolledOut();
  expect(await owners(s)).toEqual(MOVED);
  expect((await s.judge()).violations).toEqual([]);
});

it.concurrent("fails over from a leader that is cut off from the API server, and rolls it", async (context) => {
  const { expect } = context;
  const { s } = await withCanary(context, "cut");
  const leader = await leaderOf(s);
  const heal = await cutOff(s, leader, "API server");
  await s.waitFor("the standby to take over", async () => (await leaderOf(s)) !== leader);
  await s.served();

  await move(s);
  await slotAt(s, ({ pod, step }) => pod === leader && step === "Stopping");
  await heal();
  await s.rolledOut();

  expect(await owners(s)).toEqual(MOVED);
  expect((await s.judge({ faulty: [leader] })).violations).toEqual([]);
});

it.concurrent.for([
  { fault: "full", spoil: "ln -s /dev/full state.json.next", mend: "rm state.json.next", why: "ENOSPC" },
  { fault: "unwritable", spoil: "chmod a-w .", mend: "chmod a+w .", why: "EACCES" },
])("fails closed and says why while the state volume is $fault", async ({ fault, spoil, mend, why }, context) => {
  const { expect } = context;
  const { s } = await withCanary(context, fault);
  const leader = await leaderOf(s);
  await onStateVolume(s, leader, spoil);

  // A new namespace changes the view, which has to be saved.
  await s.addTenant("c");
  await appWhere(s, "the cause", (app) => entryOf(app, leader).message?.includes(why));
  await s.waitFor("the standby to take over", async () => (await leaderOf(s)) !== leader);
  expect(await proxyMetrics(s, leader)).toMatch(/run_refusals_total\{reason="ProxyFault"\} [1-9]/);
  await s.served();

  await onStateVolume(s, leader, mend);
  await move(s);
  await appWhere(s, "the move to be seen", ({ status }) => status.subsets[1].namespaces === 2);
  await s.rolledOut();
  expect(await owners(s)).toEqual({ ...MOVED, c: APP });
  expect((await s.judge({ faulty: [leader] })).violations).toEqual([]);
});

it.concurrent("keeps a StatefulSet's pods apart from the earlier ones of the same names", async (context) => {
  const { expect } = context;
  const { s, pods } = await withCanary(context, "names", { kind: "StatefulSet" });
  await move(s);
  const { pod } = await slotAt(s, ({ step }) => step === "Stopping");
  await deletePod(s, pod);
  await deletePod(s, "canary-0");
  await s.waitFor(
    "both names to come back",
    async () => uids(await s.pods()).filter((uid) => !uids(pods).includes(uid)).length === 2,
  );
  await s.rolledOut();

  expect(await owners(s)).toEqual(MOVED);
  const { violations, restarts } = await s.judge();
  expect(violations).toEqual([]);
  expect(
    restarts.filter(({ uid }) => !uids(pods).includes(uid)),
    "no order reached a namesake",
  ).toEqual([]);
});

it.concurrent("finishes a roll during a Deployment's rollout", async (context) => {
  const { expect } = context;
  const { s, pods } = await withCanary(context, "rollout");
  await move(s);
  await slotAt(s);
  await s.deploy({ name: "stable", replicas: 2, annotations: { revision: "2" } });
  await s.waitFor(
    "only the canary to be left",
    async () => uids(await s.pods()).filter((uid) => uids(pods).includes(uid)).length === 1,
  );
  await s.rolledOut();

  expect(await owners(s)).toEqual(MOVED);
  expect((await s.judge()).violations).toEqual([]);
});

it.concurrent("admits no other lock beside a selected pod that has no sidecar", async (context) => {
  const { expect } = context;
  const s = await scenario(context, "bare");
  await s.addTenant("b", { group: "canary" });
  await s.deploy({ name: "bare", replicas: 1, labels: { "ctrlmesh.kruise.io/inject": "false" } });
  const [bare] = names(await s.podsReady(1));
  await s.applyApp(subsetsByGroup({ canary: "canary" }));
  await s.deploy({ name: "canary", replicas: 1, labels: { subset: "canary" } });
  const [, canary] = names(await s.podsReady(2));
  s.startWork();

  await s.waitFor("the canary to be refused its lock", async () =>
    (await proxyMetrics(s, canary)).includes('reason="NotAdmitted"'),
  );
  expect(condition(await s.app(), "Ready")).toMatchObject({
    reason: "NoSidecar",
    message: expect.stringContaining(bare),
  });
  expect(await owners(s)).toEqual({ b: APP });

  await s.deploy({ name: "bare", replicas: 1 });
  await s.rolledOut();
  expect(await owners(s)).toEqual({ b: CANARY });
  expect((await s.judge()).violations).toEqual([]);
});

it.concurrent("resyncs every pod when the app's ViewTable is deleted", async (context) => {
  const { expect } = context;
  const { s, pods } = await withCanary(context, "table", { defaults: 1 });
  await api.delete(pathOf("ctrlmesh.kruise.io/v1alpha1", "ViewTable", s.namespace));
  await move(s);
  await slotAt(s);
  await s.rolledOut();

  expect(await owners(s)).toEqual(MOVED);
  const verdict = await s.judge();
  expect(unsafe(verdict)).toEqual([]);
  expect([...new Set(restarted(verdict))]).toEqual(names(pods));
});

it.concurrent("evicts a pod whose restart the kubelet would delay past the deadline", async (context) => {
  const { expect } = context;
  const s = await scenario(context, "evict");
  await s.addTenant("a");
  await s.applyApp({ rollout: { evictOnBackoff: true, progressDeadlineSeconds: 15 } });
  await s.deploy({ replicas: 1 });
  const [first] = uids(await s.podsReady(1));
  await s.rolledOut();

  // The number of restarts varies: the kubelet skips a step of its back-off if it has removed the last dead container.
  const containers = [];
  for (let [pod] = await s.pods(); pod.metadata.uid === first; [pod] = await s.pods()) {
    const [{ containerID, state, lastState }] = pod.status.containerStatuses;
    expect(containers, "each resync restarts the controller").not.toContain(containerID);
    expect(state, "Ready means that it is back").toHaveProperty("running");
    const { startedAt } = state.running;
    const downMs = Date.parse(startedAt) - Date.parse(lastState.terminated?.finishedAt ?? startedAt);
    expect(downMs, "no back-off of 40 s is sat out").toBeLessThan(40_000);
    containers.push(containerID);
    await resync(s);
    await s.rolledOut();
  }

  expect((await api.list(pathOf("v1", "Event", s.namespace))).map(({ reason }) => reason)).toContain("Evicted");
  await s.served();
  expect((await s.judge()).violations).toEqual([]);
});
