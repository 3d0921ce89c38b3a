import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { API_VERSION } from "../../src/api/names.ts";
import { workItem, workPath } from "../../src/sandbox/scenario/work.ts";
import {
  api,
  APP,
  condition,
  CONTAINER,
  ctrlmesh,
  inPodNetwork,
  kubectl,
  pathOf,
  scenario,
  signalContainer,
  steady,
} from "../support/index.ts";
import { cutOff, killProxy, leaderOf, podNamed, proxyMetrics } from "../support/mesh-faults.ts";

const rule = (verbs, resources) => ({ verbs, apiGroups: ["*"], resources, namespaces: ["*"], clusterScope: true });
const rules = (verbs, resources) => ({ resourceRules: [rule(verbs, resources)] });
const EVERY_CALL = { ...rules(["*"], ["*"]), nonResourceRules: [{ verbs: ["*"], nonResourceURLs: ["*"] }] };

const manifest = (namespace, spec) => ({
  apiVersion: API_VERSION,
  kind: "TrafficPolicy",
  metadata: { name: "guard", namespace },
  spec,
});
const policyPath = (s) => pathOf(API_VERSION, "TrafficPolicy", s.namespace, "guard");

/** Returns once the status says that both pods have it. */
async function enforce(s, spec) {
  const { metadata } = await api.apply(manifest(s.namespace, { targetVirtualApps: [{ name: APP }], ...spec }));
  const appliedAt = Date.now();
  const inForce = async () => {
    const { status } = await api.get(policyPath(s));
    return status?.observedGeneration === metadata.generation && status.enforced === "2/2" && status;
  };
  const status = await s.waitFor("both pods to enforce the policy", inForce, { everyMs: 50 });
  console.log(`Generation ${metadata.generation} was enforced and reported after ${Date.now() - appliedAt} ms.`);
  expect(status.generations).toEqual([{ generation: metadata.generation, pods: 2 }]);
  return Date.now();
}

/** What reached the API server from the controller, its lock aside. */
async function calls(s, from, to = Infinity) {
  return (await s.evidence()).audit.filter(({ stage, userAgent, objectRef, requestReceivedTimestamp }) => {
    const at = Date.parse(requestReceivedTimestamp);
    const own = !userAgent.startsWith("ctrlmesh-proxy") && objectRef?.resource !== "leases";
    return own && stage === "ResponseComplete" && at >= from && at < to;
  });
}

/** Calls a pod's proxy as its controller would, with no credentials. */
async function callProxy(s, name, method, path, times = 1) {
  const pod = await podNamed(s, name);
  const port = pod.spec.containers[0].env.find((it) => it.name === "KUBERNETES_SERVICE_PORT").value;
  const script = `process.env.NODE_TLS_REJECT_UNAUTHORIZED = "0";
    const ask = async (reply) => ({ ...(await reply.json()), retryAfter: reply.headers.get("retry-after") });
    const one = () => fetch("https://127.0.0.1:${port}${path}", { method: "${method}" }).then(ask);
    console.log(JSON.stringify(await Promise.all(Array.from({ length: ${times} }, one))));`;
  return JSON.parse(await inPodNetwork(pod, [process.execPath, "--input-type=module", "--no-warnings", "-e", script]));
}

async function twoReplicas(context, name) {
  const s = await scenario(context, name);
  await s.addTenant("a");
  await s.applyApp();
  await s.deploy();
  await steady(s, 2);
  return s;
}

it.concurrent("limits every call but the lock's, and ends a fault on time", async (context) => {
  const { expect } = context;
  const s = await twoReplicas(context, "limit");
  for (const name of ["b", "c", "d", "e"]) await s.addWork("a", name);
  const leader = await leaderOf(s);
  const rateLimiting = { ratePolicies: [{ rules: EVERY_CALL, bucket: { qps: 2, burst: 2 } }] };

  const dryFrom = await enforce(s, { rateLimiting, dryRun: true });
  await s.waitFor(
    "more calls than the limit allows",
    async () => (await calls(s, Math.max(dryFrom, Date.now() - 3000))).length > 2 + 2 * 3 + 2,
  );
  expect(await proxyMetrics(s, leader)).toMatch(
    /policy_actions_total{policy="guard",action="bucket",dry_run="true"} [1-9]/,
  );

  // Longer than the lease, so a leader whose renewals were limited would have lost it.
  const seconds = 16;
  const from = await enforce(s, { rateLimiting });
  await sleep(seconds * 1000);
  const refusals = (await callProxy(s, leader, "GET", "/version", 5)).filter(({ code }) => code === 429);
  expect(refusals[0]).toMatchObject({
    kind: "Status",
    retryAfter: "1",
    message: expect.stringContaining(`${s.namespace}/guard`),
  });
  const admitted = (await calls(s, from, from + seconds * 1000)).length;
  console.log(`A limit of 2 calls a second admitted ${admitted} in ${seconds} s.`);
  // The burst, and two more for calls that were on their way as the window began.
  expect(admitted).toBeLessThanOrEqual(2 * seconds + 2 + 2);
  expect(admitted, "refused callers wait a second, so a few tokens go unused").toBeGreaterThan(1.5 * seconds);

  const endsAt = Date.now() + 8000;
  const fault = { rules: EVERY_CALL, abort: { code: 503 }, endTime: new Date(endsAt).toISOString() };
  const faultyFrom = await enforce(s, { faultInjection: { faults: [fault] } });
  await s.served();
  expect(faultyFrom).toBeLessThan(endsAt - 2000);
  expect(await calls(s, faultyFrom + 1000, endsAt), "nothing passes while the fault lasts").toEqual([]);
  expect(await calls(s, endsAt, endsAt + 3000), "calls pass again at its end").not.toEqual([]);

  const { violations, restarts, terms } = await s.judge({ since: dryFrom });
  expect({ violations, restarts }).toEqual({ violations: [], restarts: [] });
  expect(terms.map(({ pod }) => pod)).toEqual([leader]);
});

it.concurrent(
  "stops a runaway deleter at its limit, through crashes and a partition, until a reset",
  async (context) => {
    const { expect } = context;
    const s = await twoReplicas(context, "breaker");
    const tenant = s.tenant("a");
    const herd = workItem(tenant, "herd");
    herd.spec.replicas = 12;
    herd.spec.template.spec.schedulingGates = [{ name: "example.com/never" }];
    await s.apply(herd);
    const left = async () => (await api.list(pathOf("v1", "Pod", tenant))).length;
    await s.waitFor("twelve pods", async () => (await left()) === 12);
    const breakers = [{ name: "deletes", rules: rules(["delete"], ["pods"]), maxCalls: 5, windowSeconds: 600 }];
    const from = await enforce(s, { circuitBreaking: { breakers } });
    const deletes = async () => (await calls(s, from)).filter(({ verb }) => verb === "delete").length;
    const refused = async (pod) => /action="breaker",dry_run="false"} [1-9]/.test(await proxyMetrics(s, pod));
    const first = await leaderOf(s);

    await api.patch(workPath(tenant, "herd"), { spec: { replicas: 0 } });
    const event = await s.waitFor("an Event", async () =>
      (await api.list(pathOf("v1", "Event", s.namespace))).find(({ reason }) => reason === "BreakerOpened"),
    );
    expect(event.message).toContain(`pod ${first}`);
    expect(condition(await api.get(policyPath(s)), "Tripped").status).toBe("True");
    expect(await proxyMetrics(s, first)).toContain('breaker_open{policy="guard",breaker="deletes",dry_run="false"} 1');
    await s.served();

    // The standby has made no call of its own, and from here on the old leader has only its file to go by.
    const second = (await s.pods()).map(({ metadata }) => metadata.name).find((name) => name !== first);
    await s.waitFor("the standby to hear", async () => /breaker_open{.*} 1/.test(await proxyMetrics(s, second)));
    const reconnect = await cutOff(s, first, "manager");
    await killProxy(s, first);
    const [answer] = await callProxy(s, first, "DELETE", pathOf("v1", "Pod", tenant, "any"));
    expect(answer).toMatchObject({
      code: 417,
      retryAfter: null,
      message: expect.stringContaining("ctrlmesh breaker reset"),
    });
    await signalContainer(await podNamed(s, first), CONTAINER, "STOP");
    await s.waitFor("the next leader to be refused", () => refused(second));
    expect({ deletes: await deletes(), left: await left() }).toEqual({ deletes: 5, left: 7 });

    const reset = (...more) => ctrlmesh(["breaker", "reset", "-n", s.namespace, "guard", ...more]);
    expect(await reset("nope")).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("Name one of: deletes") });
    await api.patch(workPath(tenant, "herd"), { spec: { replicas: 7 } });
    await s.waitFor("the controller to be content", async () => {
      const { metadata, status } = await api.get(workPath(tenant, "herd"));
      return status.observedGeneration === metadata.generation;
    });
    expect(await reset("--timeout=1s")).toMatchObject({
      exitCode: 1,
      stderr: expect.stringContaining("has not confirmed"),
    });
    await reconnect();
    expect(await reset("deletes")).toMatchObject({ exitCode: 0, stderr: expect.stringContaining("counts from zero") });
    expect(condition(await api.get(policyPath(s)), "Tripped").status).toBe("False");
    await api.patch(workPath(tenant, "herd"), { spec: { replicas: 4 } });
    await s.waitFor("deletes to pass again", async () => (await left()) === 4);
  },
);

it.each([
  ["no spec to speak of", { foo: "bar" }, /unknown field "spec.foo"|spec.targetVirtualApps: Required/],
  [
    "a fault with no end",
    { targetVirtualApps: [{ name: APP }], faultInjection: { faults: [{ rules: EVERY_CALL }] } },
    /faults\[0\].endTime: Required/,
  ],
  [
    "a verb that does not exist",
    { targetVirtualApps: [{ name: APP }], circuitBreaking: { apiServer: rules(["remove"], ["pods"]) } },
    /spec.circuitBreaking.apiServer.resourceRules\[0\].verbs: "remove" can never match. Use get, list/,
  ],
])("refuses a policy with %s", async (_what, spec, message) => {
  const input = JSON.stringify(manifest("default", spec));
  await expect(kubectl(["apply", "--dry-run=server", "-f", "-"], { input })).rejects.toThrow(message);
});
