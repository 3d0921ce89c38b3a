// The sandbox's API server, directly and through a proxy in this process.
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { afterAll, onTestFinished } from "vitest";
import { KUBECONFIG } from "../../../src/sandbox/paths.ts";
import { api, until } from "../../support/index.ts";
import { connect } from "./client.ts";
import { startProxy } from "./proxy.ts";

const { clusters, users } = JSON.parse(readFileSync(KUBECONFIG, "utf8"));
const { hostname, port } = new URL(clusters[0].cluster.server);
const ca = readFileSync(clusters[0].cluster["certificate-authority"]);
export const API_SERVER = { host: hostname, port: Number(port), ca, token: users[0].user.token };
export const direct = connect(API_SERVER);

/** In every name that a test file makes, since other files share the cluster. */
export const RUN = `wire${randomBytes(3).toString("hex")}`;

const made = [];
afterAll(async () => {
  for (const path of made.toReversed()) await api.delete(path);
  direct.close();
});

/** An object that is removed when the file ends. */
export async function create(collection, object) {
  const created = await api.post(collection, object);
  made.push(`${collection}/${object.metadata.name}`);
  return created;
}

export async function createNamespace(suffix, labels = {}) {
  const name = `${RUN}-${suffix}`;
  await create("/api/v1/namespaces", { metadata: { name, labels } });
  return name;
}

/** The first call for a custom resource starts its cache, and a watch gets 429 until that has filled. */
export function watchable(collection) {
  return until(`${collection} to be watchable`, async () => {
    const { status, close } = await direct.watch(`${collection}?watch=1`);
    close();
    return status === 200;
  });
}

export const GROUP = `${RUN}.example.com`;

export async function createKind(kind, scope) {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  await create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", {
    metadata: { name: `${plural}.${GROUP}` },
    spec: {
      group: GROUP,
      scope,
      names: { kind, plural },
      versions: [{ name: "v1", served: true, storage: true, schema }],
    },
  });
  await watchable(`/apis/${GROUP}/v1/${plural}`);
}

/** A token for a new service account with these rules in its namespace. */
export async function accountWith(namespace, name, rules) {
  const rbac = `/apis/rbac.authorization.k8s.io/v1/namespaces/${namespace}`;
  const metadata = { name };
  await api.post(`/api/v1/namespaces/${namespace}/serviceaccounts`, { metadata });
  await api.post(`${rbac}/roles`, { metadata, rules });
  await api.post(`${rbac}/rolebindings`, {
    metadata,
    roleRef: { kind: "Role", name },
    subjects: [{ kind: "ServiceAccount", name }],
  });
  const [{ apiGroups, resources, verbs, resourceNames }] = rules;
  const resourceAttributes = {
    namespace,
    group: apiGroups[0],
    resource: resources[0],
    verb: verbs[0],
    name: resourceNames?.[0],
  };
  const review = { spec: { user: `system:serviceaccount:${namespace}:${name}`, resourceAttributes } };
  await until(
    "the role to apply",
    async () => (await api.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", review)).status.allowed,
  );
  return (await api.post(`/api/v1/namespaces/${namespace}/serviceaccounts/${name}/token`, { spec: {} })).status.token;
}

/** A proxy that lasts as long as the test. */
export async function proxyWith({ token = API_SERVER.token, ...options }) {
  const proxy = await startProxy({ ...API_SERVER, token }, options);
  onTestFinished(proxy.close);
  return proxy;
}
