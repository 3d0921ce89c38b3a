// The short set of faults in one pod. test/chaos has the rest.
import { it } from "vitest";
import { api, APP, CONTAINER, names, pathOf, restarted, scenario, signalContainer, steady } from "../support/index.ts";
import { inside } from "../../src/sandbox/enclosure.ts";
import {
  appWhere,
  entryOf,
  firstSight,
  killProxy,
  leaderOf,
  onStateVolume,
  podNamed,
  PROXY,
  proxyMetrics,
  restartsOf,
  resync,
  slotAt,
} from "../support/mesh-faults.ts";

async function plain(context, name, options) {
  const s = await scenario(context, name);
  await s.addTenant("a");
  await s.applyApp();
  await s.deploy(options);
  const pods = names(await steady(s, options.replicas));
  const leader = await leaderOf(s);
  return { s, pods, leader, standbys: pods.filter((pod) => pod !== leader) };
}

it.concurrent("refuses the writes of a leader that was frozen past its lease", async (context) => {
  const { expect } = context;
  // It goes on believing that it leads for the whole renew deadline.
  const { s, leader, standbys } = await plain(context, "freeze", {
    replicas: 2,
    container: { livenessProbe: undefined },
  });

  // Between two renewals. Frozen inside one, it would wake past that deadline and exit before it wrote.
  const pod = await podNamed(s, leader);
  const lease = pathOf("coordination.k8s.io/v1", "Lease", s.namespace, APP);
  const { renewTime } = (await api.get(lease)).spec;
  await firstSight(lease, ({ spec }) => spec.renewTime > renewTime);
  await signalContainer(pod, CONTAINER, "STOP");
  await s.waitFor("the standby to take over", async () => (await leaderOf(s)) === standbys[0]);
  await s.served();
  const thawedAt = Date.now();
  await signalContainer(await podNamed(s, leader), CONTAINER, "CONT");
  await s.waitFor("the old leader to give up", async () => (await s.judge()).restarts.length > 0);

  expect(await proxyMetrics(s, leader), "it tried to write").toMatch(
    /run_refusals_total\{reason="(LeaseLapsed|LockLost)"\} [1-9]/,
  );
  const { violations, writes } = await s.judge();
  expect(violations).toEqual([]);
  expect(writes.filter(({ pod, at }) => pod === leader && at > thawedAt)).toEqual([]);
});

it.concurrent("finishes a roll when proxies die before the order, after it, and after the restart", async (context) => {
  const { expect } = context;
  const { s, pods, leader, standbys } = await plain(context, "proxies", { replicas: 3 });
  await killProxy(s, standbys[0]);
  await s.podsReady(3);

  const since = Date.now();
  await resync(s);
  await slotAt(s, ({ pod, step }) => pod === standbys[1] && step === "Stopping");
  await killProxy(s, standbys[1]);
  await firstSight(pathOf("v1", "Pod", s.namespace, leader), (pod) => restartsOf(pod, CONTAINER) > 0);
  await killProxy(s, leader);
  const app = await s.rolledOut();
  await s.served();

  const verdict = await s.judge({ since });
  expect(verdict.violations).toEqual([]);
  expect([...new Set(restarted(verdict))]).toEqual(pods);
  expect(app.status.pods.map(({ run }) => run.number)).toEqual([2, 2, 2]);
});

it.concurrent(
  "restarts a controller whose proxy finds its state corrupt, and turns a second proxy away",
  async (context) => {
    const { expect } = context;
    const { s, leader } = await plain(context, "corrupt", { replicas: 2 });

    const told = firstSight(s.appPath, (app) => entryOf(app, leader).message?.includes("its state file is corrupt"));
    await signalContainer(await podNamed(s, leader), PROXY, "STOP");
    await onStateVolume(s, leader, "echo garbage >state.json");
    await killProxy(s, leader);
    await told;
    await appWhere(s, "a new run", (app) => entryOf(app, leader).run?.number === 2);
    await s.rolledOut();
    await s.served();
    const verdict = await s.judge();
    expect(verdict.violations).toEqual([]);
    expect(new Set(restarted(verdict))).toEqual(new Set([leader]));

    const pod = await podNamed(s, leader);
    const id = pod.status.initContainerStatuses.find(({ name }) => name === PROXY).containerID.split("//")[1];
    const { args } = JSON.parse(await inside(["ctr", "containers", "info", id])).Spec.process;
    await expect(inside(["kubectl", "-n", s.namespace, "exec", leader, "-c", PROXY, "--", ...args])).rejects.toThrow(
      "another proxy is active",
    );
    await s.waitFor("an Event", async () =>
      (await api.list(pathOf("v1", "Event", s.namespace))).some(
        ({ reason, involvedObject }) => reason === "DuplicateProxy" && involvedObject.name === leader,
      ),
    );
    expect(restartsOf(await podNamed(s, leader), PROXY)).toBe(restartsOf(pod, PROXY));
  },
);
