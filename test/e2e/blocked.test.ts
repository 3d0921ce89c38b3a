import { it } from "vitest";
import {
  api,
  condition,
  CONTAINER,
  names,
  pathOf,
  restarted,
  scenario,
  signalContainer,
  steady,
} from "../support/index.ts";

const HOLD = "ctrlmesh.kruise.io/hold";

it.concurrent(
  "stalls on a pod that does not come back, touches no other, and goes on once it does",
  async (context) => {
    const { expect } = context;
    const s = await scenario(context, "stall");
    // A container reads its variables as it starts, so a bad value breaks only those that restart.
    const setLevel = (level) =>
      s.apply({
        apiVersion: "v1",
        kind: "ConfigMap",
        metadata: { name: "flags", namespace: s.namespace },
        data: { level },
      });
    const env = [{ name: "LEVEL", valueFrom: { configMapKeyRef: { name: "flags", key: "level" } } }];
    await setLevel("0");
    await s.addTenant("a");
    await s.applyApp();
    await s.deploy({ replicas: 3, args: ["--v=$(LEVEL)"], container: { env } });
    const pods = await steady(s, 3);

    await setLevel("not-a-number");
    await s.applyApp({ rollout: { resync: "1", progressDeadlineSeconds: 15 } });
    await s.waitFor("the pod to crash after its restart", async () => (await s.judge()).restarts.length >= 2);
    const app = await s.waitFor("the roll to stall", async () => {
      const now = await s.app();
      return condition(now, "Stalled").status === "True" && now;
    });
    await s.served();
    const victim = app.status.slot.pod;
    expect(condition(app, "Stalled").message).toContain(victim);
    expect(condition(app, "Ready").status).toBe("False");
    const stalled = await s.judge();
    expect(new Set(restarted(stalled))).toEqual(new Set([victim]));
    expect(stalled.terms, "the leader went on leading").toHaveLength(1);

    await setLevel("0");
    await s.rolledOut();
    await s.served();
    const { violations, restarts } = await s.judge();
    expect(violations).toEqual([]);
    const backAt = restarts.findLast(({ pod }) => pod === victim).upAt;
    const others = restarts.filter(({ pod }) => pod !== victim);
    expect(restarted({ restarts: others })).toEqual(names(pods).filter((name) => name !== victim));
    expect(others[0].downAt).toBeGreaterThan(backAt);
  },
);

it.concurrent("rolls the others past a held pod, which takes no slot", async (context) => {
  const { expect } = context;
  const s = await scenario(context, "held");
  await s.addTenant("a");
  await s.applyApp();
  await s.deploy({ kind: "StatefulSet", replicas: 3 });
  const pods = await steady(s, 3);
  // A standby, which would otherwise go before the leader.
  const [{ pod: leader }] = (await s.judge()).terms;
  const held = names(pods).find((name) => name !== leader);
  const hold = (value) =>
    api.patch(pathOf("v1", "Pod", s.namespace, held), { metadata: { annotations: { [HOLD]: value } } });

  await hold("true");
  await s.applyApp({ rollout: { resync: "1" } });
  const slots = new Set();
  const app = await s.waitFor("the others to roll", async () => {
    const now = await s.app();
    slots.add(now.status.slot?.pod);
    return condition(now, "Progressing").reason === "Held" && now;
  });
  await s.served();
  expect(restarted(await s.judge())).toEqual(names(pods).filter((name) => name !== held));
  expect(slots).not.toContain(held);
  expect(app.status.slot).toBeUndefined();
  expect(condition(app, "Ready").status).toBe("False");

  await hold(null);
  await s.rolledOut();
  await s.served();
  const verdict = await s.judge();
  expect(verdict.violations).toEqual([]);
  expect(restarted(verdict)).toEqual(names(pods));
});

it.concurrent("lets the controller's own liveness probe kill it when it hangs", async (context) => {
  const { expect } = context;
  const s = await scenario(context, "hang");
  await s.addTenant("a");
  await s.applyApp();
  const httpGet = { path: "/healthz", port: "health", scheme: "HTTPS" };
  const livenessProbe = { httpGet, initialDelaySeconds: 10, periodSeconds: 3, timeoutSeconds: 3, failureThreshold: 3 };
  // A stopped process cannot answer SIGTERM.
  const pod = { terminationGracePeriodSeconds: 2 };
  await s.deploy({ name: "probed", replicas: 1, container: { livenessProbe }, pod });
  await s.deploy({ name: "unprobed", replicas: 1, container: { livenessProbe: undefined }, pod });
  const [probed, unprobed] = await steady(s, 2);
  expect((await s.judge()).restarts).toEqual([]);

  // The pod with no probe of its own shows that nothing else kills a controller that hangs.
  await signalContainer(unprobed, CONTAINER, "STOP");
  await signalContainer(probed, CONTAINER, "STOP");
  await s.waitFor("the kubelet to restart the hung controller", async () =>
    (await s.judge()).restarts.some(({ upAt }) => upAt < Infinity),
  );
  await s.served();

  const verdict = await s.judge();
  expect(verdict.violations).toEqual([]);
  expect(restarted(verdict)).toEqual(names([probed]));
  expect(verdict.writes.at(-1).pod).toBe(probed.metadata.name);
});
