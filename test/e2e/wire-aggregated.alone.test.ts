// An aggregated API behind the real API server. While it comes and goes, discovery fails for every other client.
import { expect, it, onTestFinished } from "vitest";
import { api, until } from "../support/index.ts";
import { idOf, lineOf } from "./wire/client.ts";
import { createNamespace, GROUP, proxyWith } from "./wire/cluster.ts";
import { JSON_HEADERS, line, object, sendJson } from "./wire/loopback.ts";
import { listen, viewOf } from "./wire/proxy.ts";

const ROOT = `/apis/${GROUP}/v1`;
const items = [object("theirs", "a"), object("ours", "b")];

/** `strict` refuses selectors, and `lax` ignores them. Like many such servers, it has one format. */
function serve({ url }, response) {
  const { pathname, searchParams } = new URL(url, "https://127.0.0.1");
  if (pathname === ROOT)
    return sendJson(response, { kind: "APIResourceList", groupVersion: `${GROUP}/v1`, resources: [] });
  if (!pathname.startsWith(ROOT)) return sendJson(response, {}, 404);
  if (pathname.endsWith("strict") && searchParams.has("fieldSelector"))
    return sendJson(response, { kind: "Status" }, 400);
  if (!searchParams.has("watch")) return sendJson(response, { items, metadata: {} });
  response.writeHead(200, JSON_HEADERS).end(items.map((item) => line("ADDED", item)).join(""));
}

it("filters an aggregated API, whether it refuses selectors or ignores them", async () => {
  const server = await listen(serve);
  const namespace = await createNamespace("api");
  const { host, port } = server.address;
  await api.post(`/api/v1/namespaces/${namespace}/services`, {
    metadata: { name: "api" },
    spec: { type: "ExternalName", externalName: host },
  });
  const services = "/apis/apiregistration.k8s.io/v1/apiservices";
  await api.post(services, {
    metadata: { name: `v1.${GROUP}` },
    spec: {
      group: GROUP,
      version: "v1",
      service: { namespace, name: "api", port },
      insecureSkipTLSVerify: true,
      groupPriorityMinimum: 1,
      versionPriority: 1,
    },
  });
  onTestFinished(() => api.delete(`${services}/v1.${GROUP}`).finally(server.close));
  await until("the aggregated API", () => api.get(`${ROOT}/lax`));

  const proxy = await proxyWith({ view: viewOf({ ours: true, theirs: false }) });
  for (const resource of ["strict", "lax"]) {
    expect((await proxy.get(`${ROOT}/${resource}`)).json.items.map(idOf)).toEqual(["ours/b"]);
    expect((await (await proxy.watch(`${ROOT}/${resource}?watch=1`)).before()).map(lineOf)).toEqual(["ADDED ours/b"]);
  }
  expect((await proxy.call("DELETE", `${ROOT}/namespaces/theirs/lax/a`)).status).toBe(403);
});
