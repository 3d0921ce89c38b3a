// One cluster: the API server, two manager replicas, and a workload whose pods are replaced when they go.
import { Oracle } from "../oracle.ts";
import { Random } from "../random.ts";
import { specOf } from "../shape.ts";
import { ApiServer } from "./api-server.ts";
import { Clock } from "./clock.ts";
import { Manager } from "./manager.ts";
import { Pod } from "./pod.ts";

export class World {
  clock = new Clock();
  api = new ApiServer(this);
  /** Every pod whose processes may be running, in the API server or not. */
  pods = [];
  /** The workload's pods. */
  replicas = [];
  /** Faults that wait for a moment in some pod's restart. */
  armed = [];
  counts = { plans: 0, orders: 0, writes: 0, excused: 0 };
  #streams = new Map();
  #made = 0;
  #firstUids = new Map();

  /** `trace` is a list to tell the story in, if it is wanted. */
  constructor({ seed, setup }, trace) {
    this.seed = seed;
    this.setup = setup;
    this.trace = trace;
    this.shapes = [setup.shape];
    this.oracle = new Oracle(this);
    this.managers = [new Manager(this, "manager-0"), new Manager(this, "manager-1")];
    this.managers[0].decide(true);
    for (const [index, team] of setup.teams.entries()) this.putNamespace(`n${index}`, team);
    for (const track of setup.tracks) this.addReplica(track);
    this.clock.after(setup.appAtMs, () => this.createApp());
  }

  get shape() {
    return this.shapes.at(-1);
  }

  stream(name) {
    const count = this.#streams.get(name) ?? 0;
    this.#streams.set(name, count + 1);
    return new Random(this.seed, `${name} ${count}`);
  }

  note(text) {
    this.trace?.push(`${(this.clock.ms / 1000).toFixed(3).padStart(9)}  ${text}`);
  }

  moment(kind, pod, who = pod.name) {
    this.note(`${who}: ${kind}`);
    for (const trigger of this.armed) trigger(kind, pod);
  }

  createApp() {
    const { api, clock } = this;
    if (api.app) return;
    this.note(`the app is made: ${JSON.stringify(this.shape)}`);
    const creationTimestamp = new Date(clock.wholeSecondMs).toISOString();
    const metadata = { name: "app", namespace: "system", uid: api.newUid("app"), generation: 1, creationTimestamp };
    api.putApp({ metadata, spec: specOf(this.shape, this.setup) });
  }

  editApp(change) {
    const shape = { ...this.shape, ...change };
    const { app } = this.api;
    this.shapes.push(shape);
    if (!app) return;
    const metadata = { ...app.metadata, generation: app.metadata.generation + 1 };
    this.api.putApp({ ...app, metadata, spec: specOf(shape, this.setup) });
  }

  deleteApp() {
    const { app } = this.api;
    if (!app || app.metadata.deletionTimestamp) return;
    const deletionTimestamp = new Date(this.clock.wholeSecondMs).toISOString();
    this.api.putApp({
      ...app,
      metadata: { ...app.metadata, deletionTimestamp, generation: app.metadata.generation + 1 },
    });
  }

  /** Makes or relabels it; with no team, deletes it. */
  putNamespace(name, team) {
    const { api } = this;
    const others = api.namespaces.filter((namespace) => namespace.name !== name);
    const uid = api.namespaces.find((namespace) => namespace.name === name)?.uid ?? api.newUid(name);
    if (team && !this.#firstUids.has(name)) this.#firstUids.set(name, uid);
    const remade = uid !== this.#firstUids.get(name);
    api.publish("namespaces", team ? [...others, { name, uid, labels: { team }, remade }] : others);
    for (const { controller, proxy, toApi } of this.pods) {
      if (controller?.alive) (proxy ?? controller).after(toApi.delayMs(), () => controller.connection?.filter());
    }
  }

  addPod(name, track, hasSidecar = true) {
    const pod = new Pod(this, { name, labels: { app: "controller", ...(track && { track }) }, hasSidecar });
    this.pods.push(pod);
    this.oracle.podMade(pod);
    return pod;
  }

  addReplica(track) {
    const replica = { name: `pod-${this.replicas.length}`, track };
    replica.pod = this.addPod(replica.name, track);
    this.replicas.push(replica);
  }

  deletePod(pod) {
    if (this.api.pod(pod.uid)?.terminating !== false) return;
    this.api.patchPod(pod.uid, { terminating: true });
    this.oracle.blocked(pod, "terminating", true);
    this.clock.after(pod.random.between(20, 1_000), () => pod.stop());
    if (!this.setup.statefulSet) this.#replace(pod);
  }

  /** Its kubelet hears of it only after `unheardMs`. */
  forceDeletePod(pod, unheardMs) {
    if (!this.api.pod(pod.uid)) return;
    this.oracle.vanished(pod);
    this.api.removePod(pod.uid);
    this.clock.after(unheardMs, () => pod.stop());
    this.#replace(pod);
  }

  evict(uid) {
    const pod = this.pods.find((each) => each.uid === uid);
    this.note(`${uid}: evicted`);
    if (pod) this.deletePod(pod);
  }

  podRemoved(pod) {
    this.note(`${pod.uid}: ended`);
    this.api.removePod(pod.uid);
    this.pods = this.pods.filter((each) => each !== pod);
    this.#replace(pod);
  }

  #replace(pod) {
    const replica = this.replicas.find((each) => each.pod === pod);
    if (!replica) return;
    replica.pod = undefined;
    const name = this.setup.statefulSet ? replica.name : `${replica.name}.${++this.#made}`;
    this.clock.after(pod.random.between(20, 500), () => (replica.pod = this.addPod(name, replica.track)));
  }
}
