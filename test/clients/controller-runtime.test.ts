import { beforeAll, expect, it } from "vitest";
import { api, pathOf, scenario } from "../support/index.ts";
import { BUILD_MS, loadClient } from "./images.ts";
import { inTurn, Roll, subsetOf } from "./roll.ts";

beforeAll(() => loadClient("go"), BUILD_MS);

function widgetDefinition(group: string) {
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `widgets.${group}` },
    spec: {
      group,
      scope: "Namespaced",
      names: { kind: "Widget", plural: "widgets" },
      versions: [{ name: "v1", served: true, storage: true, schema, subresources: { status: {} } }],
    },
  };
}

it("controller-runtime: releases its own Lease, and the new owner ends the old one's finalizer", async (context) => {
  const s = await scenario(context, "go");
  const group = `${s.namespace}.example.com`;
  const widgetsIn = (tenant?: string) => pathOf(`${group}/v1`, "Widget", tenant && s.tenant(tenant));
  await s.apply(widgetDefinition(group));
  await s.waitFor("Widgets to be served", () => api.list(widgetsIn()));
  // With the operator gone, a finalizer would keep its namespace for ever.
  context.onTestFinished(async () => {
    await api.delete(pathOf("rbac.authorization.k8s.io/v1", "ClusterRole", undefined, `${s.namespace}-client`));
    for (const { metadata } of await api.list(widgetsIn())) {
      await api.patch(pathOf(`${group}/v1`, "Widget", metadata.namespace, metadata.name), {
        metadata: { finalizers: null },
      });
    }
  });
  const probe = { httpGet: { path: "/healthz", port: 8081 }, timeoutSeconds: 5 };
  const roll = new Roll(s, {
    program: "go",
    rules: [
      { apiGroups: [group], resources: ["widgets", "widgets/status"], verbs: ["get", "list", "watch", "update"] },
    ],
    env: { GROUP: group },
    container: { livenessProbe: { ...probe, periodSeconds: 20 }, readinessProbe: { ...probe, periodSeconds: 1 } },
  });
  await roll.start();
  for (const tenant of ["kept", "moved", "own"]) {
    await api.post(widgetsIn(tenant), { apiVersion: `${group}/v1`, kind: "Widget", metadata: { name: "widget" } });
  }
  const signedBy = (subsets: string[]) =>
    s.waitFor(`Widgets with a finalizer and the status of ${subsets}`, async () => {
      const widgets = (await api.list(widgetsIn())).filter(({ metadata }) => metadata.finalizers);
      return String(widgets.map(({ status }) => subsetOf(status.pod))) === String(subsets);
    });
  await signedBy(["main", "main", "canary"]);
  await s.served();

  await roll.roll();
  await signedBy(["main", "canary", "canary"]);
  await api.delete(`${widgetsIn("moved")}/widget`);
  await s.waitFor("the finalizer to go", async () => (await api.list(widgetsIn("moved"))).length === 0);
  await s.served();

  await roll.expectOneOwner();
  await roll.expectViews("cachedWidget");
  await roll.expectForeignWritesRefused();
  expect((await s.judge()).violations).toEqual([]);
  const { release } = await roll.expectHandover("leases");
  expect(release).toMatchObject({ byProxy: false, verb: "update", body: { spec: { holderIdentity: "" } } });
  const { audit } = await s.evidence();
  const finalizing = audit.filter(
    ({ verb, objectRef: to }) =>
      verb === "update" && to.resource === "widgets" && !to.subresource && to.namespace === s.tenant("moved"),
  );
  const pods = finalizing.map(({ user }) => user.extra["authentication.kubernetes.io/pod-name"][0]);
  expect(inTurn(pods.map(subsetOf)), "who added the finalizer, and who removed it").toEqual(["main", "canary"]);
});
