// The API server. Objects and lists are never edited in place, so one that was read is a snapshot.

export const OK = { code: 200 };
export const NOT_FOUND = { code: 404 };
export const CONFLICT = { code: 409 };

export class ApiServer {
  /** The VirtualApp, if there is one. */
  apps = [];
  /** As the planner's `PodFacts`, with a `version`. */
  pods = [];
  namespaces = [];
  tables = new Map();
  leases = new Map();
  watchers = new Set();
  #version = 0;

  constructor(world) {
    this.world = world;
  }

  get app() {
    return this.apps[0];
  }

  newUid(prefix) {
    return `${prefix}#${++this.#version}`;
  }

  publish(collection, list) {
    this[collection] = list;
    for (const watcher of this.watchers) watcher(collection, list);
  }

  putApp({ metadata, spec, status }) {
    const gone = metadata.deletionTimestamp && !metadata.finalizers?.length;
    if (gone) {
      this.world.note("the app is gone");
      this.tables.clear();
    }
    this.publish("apps", gone ? [] : [{ metadata: { ...metadata, resourceVersion: ++this.#version }, spec, status }]);
  }

  isLatest(app) {
    return this.app?.metadata.resourceVersion === app.metadata.resourceVersion;
  }

  /** `sinceMs` is when the manager began to read, for the oracle. */
  replaceStatus(app, status, sinceMs) {
    if (!this.isLatest(app)) return CONFLICT;
    this.world.oracle.statusWritten(this.app, status, sinceMs);
    this.putApp({ ...this.app, status });
    return OK;
  }

  setFinalizers(app, finalizers) {
    if (!this.isLatest(app)) return CONFLICT;
    this.putApp({ ...app, metadata: { ...app.metadata, finalizers } });
    return OK;
  }

  pod(uid) {
    return this.pods.find((pod) => pod.uid === uid);
  }

  addPod(pod) {
    this.publish("pods", [...this.pods, { ...pod, version: ++this.#version }]);
  }

  patchPod(uid, change, version) {
    const pod = this.pod(uid);
    if (!pod) return NOT_FOUND;
    if (version !== undefined && version !== pod.version) return CONFLICT;
    this.publish("pods", this.pods.with(this.pods.indexOf(pod), { ...pod, ...change, version: ++this.#version }));
    return OK;
  }

  removePod(uid) {
    const rest = this.pods.filter((pod) => pod.uid !== uid);
    if (rest.length < this.pods.length) this.publish("pods", rest);
  }

  /** A GET, or with `call.lease` a create or an update. `by` is the process that the call is made for. */
  callLease(name, call, by) {
    const stored = this.leases.get(name);
    if (!call.lease) return stored ? { code: 200, lease: stored } : NOT_FOUND;
    if (call.lease.version !== stored?.version) return stored ? CONFLICT : NOT_FOUND;
    const lease = { holder: call.lease.holder, version: ++this.#version };
    this.leases.set(name, lease);
    this.world.oracle.leaseWritten(name, stored?.holder, lease.holder, by);
    return { code: 200, lease };
  }
}
