import { expect, it } from "vitest";
import { MANAGER, SYSTEM_NAMESPACE } from "../../src/api/names.ts";
import { watchCache } from "../../src/kube/cache.ts";
import { connect } from "../../src/kube/client.ts";
import { api, meshReady, pathOf, restartComponent, scenario, until } from "../support/index.ts";

async function managerContainers() {
  const pods = await api.list<any>(pathOf("v1", "Pod", SYSTEM_NAMESPACE));
  return pods.map(({ status }) => status.containerStatuses[0].containerID);
}

it("a cache and the manager go on after the API server restarts", async (context) => {
  const { namespace } = await scenario(context, "restart");
  const secrets = pathOf("v1", "Secret", namespace);
  await api.post(secrets, { metadata: { name: "before" } });
  const seen = [];
  const errors = [];
  const cache = watchCache<any>(connect(), secrets, {
    onChange: ({ metadata }, type) => void seen.push(`${type} ${metadata.name}`),
    onError: (error) => errors.push(error),
  });
  context.onTestFinished(cache.stop);
  await cache.synced;
  const containers = await managerContainers();

  await restartComponent("apiserver", () => until("the cache to find it gone", () => errors.length > 1));

  await api.delete(`${secrets}/before`);
  await api.post(secrets, { metadata: { name: "after" } });
  await until("the cache to catch up", () => cache.get(namespace, "after"));
  expect(seen).toEqual(["set before", "deleted before", "set after"]);

  const lease = () => api.get<any>(pathOf("coordination.k8s.io/v1", "Lease", SYSTEM_NAMESPACE, MANAGER));
  const { renewTime } = (await lease()).spec;
  await until("a renewal", async () => (await lease()).spec.renewTime !== renewTime);
  const configMap = pathOf("v1", "ConfigMap", SYSTEM_NAMESPACE, MANAGER);
  await api.delete(configMap);
  await until("the manager to make its ConfigMap again", () => api.get(configMap));
  await meshReady();
  expect(await managerContainers()).toEqual(containers);
});
