// Each kind of lock and each verb, against a real API server.
import { beforeAll, describe, expect, it } from "vitest";
import { createReleaser } from "../../src/proxy/lock/release.ts";
import { api } from "../support/index.ts";
import { APPLY, MERGE, PROTOBUF } from "./wire/client.ts";
import { accountWith, createNamespace, direct, proxyWith } from "./wire/cluster.ts";
import { decodeList, decodeObject, encodeLease, envelope, objectFields } from "./wire/protobuf.ts";
import { viewOf } from "./wire/proxy.ts";

const ANNOTATION = "control-plane.alpha.kubernetes.io/leader";
const IN_PROTOBUF = { accept: PROTOBUF, "content-type": PROTOBUF };
let home, away;

beforeAll(async () => {
  [home, away] = await Promise.all([createNamespace("home"), createNamespace("away")]);
});

const annotated = (kind) => ({
  root: "/api/v1",
  build: (metadata, record) => ({
    apiVersion: "v1",
    kind,
    metadata: { ...metadata, annotations: { [ANNOTATION]: JSON.stringify(record) } },
  }),
  encode: (object) => envelope(kind, objectFields(object)),
  recordOf: ({ metadata }) => JSON.parse(metadata.annotations[ANNOTATION]),
});
const KINDS = {
  leases: {
    root: "/apis/coordination.k8s.io/v1",
    build: (metadata, spec) => ({ apiVersion: "coordination.k8s.io/v1", kind: "Lease", metadata, spec }),
    encode: encodeLease,
    recordOf: ({ spec }) => spec,
  },
  configmaps: annotated("ConfigMap"),
  endpoints: annotated("Endpoints"),
};
const record = (holderIdentity, leaseDurationSeconds = 15) => ({ holderIdentity, leaseDurationSeconds });
// The view holds neither namespace: the lock is exempt from it.
const start = (name, options = {}) =>
  proxyWith({ view: viewOf({ [home]: false, [away]: false }), election: { name }, podNamespace: home, ...options });

describe.each(Object.entries(KINDS))("a lock in %s", (resource, { root, build, encode, recordOf }) => {
  const collection = (namespace = home) => `${root}/namespaces/${namespace}/${resource}`;

  it.each(["json", "protobuf"])("is renamed and tracked by every verb, in %s", async (encoding) => {
    // The lock and its namespace have one name.
    const name = encoding === "json" ? home : "gizmo";
    const proxy = await start(name);
    const path = `${collection()}/${name}`;
    const send = async (method, target, object = undefined, headers = {}) => {
      const binary = encoding === "protobuf";
      const body = object && binary && method !== "PATCH" ? encode(object) : object;
      const reply = await proxy.call(method, target, { body, headers: { ...(binary && IN_PROTOBUF), ...headers } });
      return { ...(binary ? decodeObject(reply.body) : reply.json), status: reply.status };
    };
    const last = () => proxy.seen.locks.at(-1);
    const won = (seconds) => [{ kind: "seen", lock: { holder: "me", durationSeconds: seconds }, claimed: true }];

    expect(await send("GET", path)).toMatchObject({ status: 404, details: { name } });
    expect(await send("POST", `${collection()}?dryRun=All`, build({ name }, record("me")))).toMatchObject({
      status: 201,
    });
    expect(last()).toMatchObject({ intent: "read", done: [{ kind: "unknown" }] });

    const created = await send("POST", collection(), build({ name }, record("me")));
    expect([created.status, created.metadata.name, last().done]).toEqual([201, name, won(15)]);
    const { resourceVersion } = created.metadata;
    const accept = encoding === "json" ? "application/json" : PROTOBUF;
    const watches = await Promise.all(
      [
        `${collection()}?watch=1&fieldSelector=metadata.name%3D${name}&`,
        `${root}/watch/namespaces/${home}/${resource}/${name}?`,
      ].map((target) => proxy.watch(`${target}resourceVersion=${resourceVersion}`, { accept })),
    );

    const renewal = build({ name, resourceVersion }, record("me", 16));
    expect([(await send("PUT", path, renewal)).metadata.name, last()]).toMatchObject([
      name,
      { conditional: true, done: won(16) },
    ]);
    expect([(await send("PUT", path, renewal)).status, last().done]).toEqual([409, [{ kind: "unknown" }]]);
    await send("PATCH", path, build({ name }, record("me", 17)), MERGE);
    expect(last()).toMatchObject({ verb: "patch", conditional: false, done: won(17) });
    await send("PATCH", `${path}?fieldManager=test&force=true`, build({ name }, record("me", 18)), APPLY);
    expect(last().done).toEqual(won(18));

    expect(recordOf(await api.get(`${path}---blue`))).toEqual(record("me", 18));
    expect((await direct.get(path)).status).toBe(404);
    const list = await proxy.get(`${collection()}?fieldSelector=metadata.name%3D${name}`, { accept });
    expect((list.json ?? decodeList(list.body)).items).toMatchObject([{ metadata: { name } }]);
    const table = await proxy.get(path, { accept: "application/json;as=Table;g=meta.k8s.io;v=v1" });
    expect([table.json.rows[0].cells[0], table.json.rows[0].object.metadata.name]).toEqual([name, name]);

    await send(
      "PUT",
      path,
      build(
        {
          name,
          resourceVersion:
            list.json?.items[0].metadata.resourceVersion ?? decodeList(list.body).items[0].metadata.resourceVersion,
        },
        record("", 1),
      ),
    );
    expect(last()).toMatchObject({
      intent: "release",
      done: [{ kind: "seen", lock: { holder: undefined }, claimed: false }],
    });
    expect([(await send("DELETE", path)).status, last().intent]).toEqual([200, "release"]);
    for (const watch of watches) {
      const events = await watch.before(({ type }) => type === "DELETED");
      expect(events.map(({ type, object }) => `${type} ${object.metadata.name}`)).toEqual(
        Array(4).fill(`MODIFIED ${name}`),
      );
    }
    expect(proxy.seen.writes).toEqual([]);
  });

  it("may be in another namespace than the pod's", async () => {
    const proxy = await start("far");
    const headers = { "user-agent": "manager/v0.0.0 leader-election" };
    expect(
      (await proxy.call("POST", collection(away), { body: build({ name: "far" }, record("me")), headers })).status,
    ).toBe(201);
    expect(recordOf(await api.get(`${collection(away)}/far---blue`))).toEqual(record("me"));
  });

  it.each(["update", "patch"])("is released by %s, with no other right, and only for its holder", async (verb) => {
    const name = `held-by-${verb}`;
    const apiGroups = [resource === "leases" ? "coordination.k8s.io" : ""];
    const token = await accountWith(home, `${resource}-${verb}`, [
      { apiGroups, resources: [resource], verbs: ["get", verb] },
    ]);
    await api.post(collection(), build({ name }, record("me")));
    const release = createReleaser({ upstream: (await start("x")).upstream, readToken: () => token });
    const lock = { resource, namespace: home, name, verb };
    expect([await release({ ...lock, holder: "you" }), await release({ ...lock, holder: "me" })]).toEqual([
      false,
      true,
    ]);
    expect(recordOf(await api.get(`${collection()}/${name}`))).toEqual({ leaseDurationSeconds: 15 });
  });
});

it("passes on the 403 of a Role that allows only the plain name", async () => {
  const rule = { apiGroups: ["coordination.k8s.io"], resources: ["leases"], verbs: ["get"], resourceNames: ["narrow"] };
  const proxy = await start("narrow", { token: await accountWith(home, "narrow", [rule]) });
  const { json } = await proxy.get(`${KINDS.leases.root}/namespaces/${home}/leases/narrow`);
  expect(json).toMatchObject({ code: 403, message: expect.stringContaining("narrow---blue") });
});

it("routes another Lease as an ordinary object", async () => {
  const proxy = await proxyWith({ view: viewOf({ [home]: true, [away]: false }), election: { name: "gizmo" } });
  const body = encodeLease({ metadata: { name: "heartbeat" }, spec: record("gizmo") });
  const create = async (namespace) =>
    (await proxy.call("POST", `${KINDS.leases.root}/namespaces/${namespace}/leases`, { body, headers: IN_PROTOBUF }))
      .status;
  expect([await create(home), await create(away), proxy.seen.locks]).toEqual([201, 403, []]);
  expect((await api.get(`${KINDS.leases.root}/namespaces/${home}/leases/heartbeat`)).spec).toEqual(record("gizmo"));
});
