// A controller's connection to its proxy, and the calls on it: src/proxy/run/{port,live-view}.ts and the data path.
import { lockName } from "../../../src/api/names.ts";
import { leads } from "../../../src/proxy/run/fence.ts";
import { lockVerdict, writeVerdict } from "../../../src/proxy/run/verdicts.ts";
import { ELECTION } from "../shape.ts";
import { OK } from "./api-server.ts";

export const LEASE_SECONDS = 15;
export const LOCK_TIMEOUT_MS = 5_000;
const ANSWER_MS = 65_000;
const SLOW_WRITE_MS = 7_000;
const NAMESPACE_WAIT_MS = 5_000;
const REFUSED = { code: 503 };

export const accessIn = ({ view }, name) => view.groups.find(({ namespaces }) => namespaces.includes(name))?.access;

export class Connection {
  isOpen = false;
  isClosed = false;
  /** The run whose watch is open. */
  #watching;
  /** Namespaces whose objects are held back, and since when. */
  #held = new Map();

  constructor(controller, proxy) {
    this.controller = controller;
    this.proxy = proxy;
    this.world = proxy.world;
    proxy.run(() => proxy.accept(this));
  }

  taken() {
    if (this.isClosed) return this.proxy.after(1, () => this.proxy.close(this));
    this.isOpen = true;
    this.controller.after(1, () => this.controller.connectionChanged());
  }

  closed() {
    this.isOpen = false;
    this.isClosed = true;
    this.controller.after(1, () => this.controller.connectionChanged());
  }

  /** By either end. */
  drop() {
    this.closed();
    this.proxy.after(1, () => this.proxy.close(this));
  }

  /** Calls `serve` once the run knows what it is. */
  #request(done, serve) {
    const { proxy, controller } = this;
    const reply = (answer) => controller.after(1, () => done(this.isClosed ? REFUSED : answer));
    proxy.run(() => {
      const number = proxy.state.stored.run;
      proxy.until(() => {
        const { run, lost, assignment, activity } = proxy.state.stored;
        const hopeless = !assignment && (proxy.state.live.unsaved || this.isClosed);
        if (lost || hopeless || run !== number) reply(REFUSED);
        else if (!assignment) return false;
        else {
          if (activity === "Idle") proxy.dispatch({ kind: "called" });
          this.world.oracle.served(controller, assignment);
          serve(number, reply);
        }
        return true;
      });
    });
  }

  /** A list, or after a lost connection the watch that goes on from it. */
  watch(done) {
    this.#request(done, (number, reply) => {
      this.#watching = number;
      this.filter();
      reply(OK);
    });
  }

  /** Objects change all the time in every namespace, so each change of view or of namespaces shows at once. */
  filter() {
    const { proxy, controller, world } = this;
    if (!this.isOpen || this.#watching !== proxy.state.stored.run) return;
    const { toApi } = proxy.pod;
    if (toApi.isCut) return proxy.after(toApi.cutUntilMs - world.clock.ms, () => this.filter());
    for (const namespace of world.api.namespaces) {
      const { view, hidden } = proxy.state.stored;
      const shown = view ? accessIn(view, namespace.name)?.lists : true;
      const sinceMs = this.#held.get(namespace.uid);
      if (shown !== undefined) {
        this.#held.delete(namespace.uid);
        world.oracle.filtered(controller, namespace, shown);
      } else if (sinceMs === Infinity) continue;
      else if (hidden.includes(namespace.name) || world.clock.ms - sinceMs >= NAMESPACE_WAIT_MS) {
        this.#held.set(namespace.uid, Infinity);
        controller.missed.add(namespace.uid);
        world.note(`${controller.id}: objects of ${namespace.uid} are hidden, since the view does not know it`);
        proxy.dispatch({ kind: "hid", namespace: namespace.name });
      } else if (sinceMs === undefined) {
        this.#held.set(namespace.uid, world.clock.ms);
        proxy.after(NAMESPACE_WAIT_MS, () => this.filter());
      }
    }
  }

  write(namespace) {
    const { proxy, controller, world } = this;
    this.#request(
      () => {},
      (number) => {
        const { view, assignment } = proxy.state.stored;
        if (view && !accessIn(view, namespace.name)?.writes) return;
        proxy.until((waitedMs) => {
          const { kind } = writeVerdict(proxy.state, number, waitedMs, proxy.now());
          if (kind !== "forward") return kind === "refuse";
          proxy.dispatch({ kind: "write-sent" });
          const write = { controller, namespace, proxy, subset: assignment.subset, sentAtMs: world.clock.ms };
          const answered = () => proxy.dispatch({ kind: "write-answered" });
          const send = () => proxy.pod.toApi.call(proxy, ANSWER_MS, () => world.oracle.written(write), answered);
          if (world.clock.ms < proxy.pod.slowWritesUntilMs) world.clock.after(SLOW_WRITE_MS, send);
          else send();
          return true;
        });
      },
    );
  }

  /** A GET, or with `lease` a write. */
  callLock(lease, done) {
    const { proxy, controller, world } = this;
    this.#request(done, (number, reply) => {
      const { election, assignment } = proxy.state.stored;
      const name = election ? lockName(election.name, assignment.subset) : ELECTION;
      const by = { controller, pod: proxy.pod, gated: election !== undefined };
      const forward = (answered) =>
        proxy.pod.toApi.call(proxy, ANSWER_MS, () => world.api.callLease(name, { lease }, by), answered);
      controller.askedAtMs ??= world.clock.ms;
      if (election) this.#permitLock(number, lease, forward, reply);
      else if (!lease) forward(reply);
      else this.#permitPlainWrite(number, forward, reply);
    });
  }

  /** A run that has not heard of the election takes the lock for any other object. */
  #permitPlainWrite(number, forward, reply) {
    const { proxy } = this;
    if (writeVerdict(proxy.state, number, Infinity, proxy.now()).kind !== "forward") return reply(REFUSED);
    proxy.dispatch({ kind: "write-sent" });
    forward((answer) => {
      proxy.dispatch({ kind: "write-answered" });
      reply(answer);
    });
  }

  #permitLock(number, lease, forward, reply) {
    const { proxy } = this;
    const call = {
      resource: "leases",
      namespace: "system",
      intent: lease ? (lease.holder ? "claim" : "release") : "read",
      verb: lease ? (lease.version ? "update" : "create") : "get",
      conditional: lease?.version !== undefined,
      timeoutMs: LOCK_TIMEOUT_MS,
      led: leads(proxy.state.live.lead, proxy.clock.ms),
    };
    proxy.dispatch({ kind: "lock-asked", call });
    proxy.until((waitedMs) => {
      const sent = proxy.now();
      const { kind } = lockVerdict(proxy.state, number, call, waitedMs, sent);
      if (kind === "refuse") reply(REFUSED);
      if (kind !== "forward") return kind === "refuse";
      if (lease) proxy.dispatch({ kind: "write-sent" });
      forward((answer) => {
        const lock = { holder: answer.lease?.holder, durationSeconds: LEASE_SECONDS };
        const outcome = answer.lease ? { kind: "seen", lock, claimed: call.intent === "claim" } : { kind: "unknown" };
        if (proxy.state.stored.run === number) {
          proxy.dispatch({ kind: "lock-answered", call, sentAtMs: sent.monotonicMs, outcome });
        }
        if (lease) proxy.dispatch({ kind: "write-answered" });
        reply(answer);
      });
      return true;
    });
  }
}

/** What a controller with no sidecar has instead. */
export class DirectConnection {
  isOpen = true;
  isClosed = false;

  constructor(controller) {
    this.controller = controller;
    this.world = controller.world;
  }

  drop() {}

  watch(done) {
    this.filter();
    this.controller.after(1, () => done(OK));
  }

  filter() {
    for (const namespace of this.world.api.namespaces) this.world.oracle.filtered(this.controller, namespace, true);
  }

  write(namespace) {
    const { controller, world } = this;
    world.oracle.written({ controller, namespace, subset: "", sentAtMs: world.clock.ms });
  }

  callLock(lease, done) {
    const { controller, world } = this;
    const by = { controller, pod: controller.pod, gated: false };
    controller.pod.toApi.call(controller, LOCK_TIMEOUT_MS, () => world.api.callLease(ELECTION, { lease }, by), done);
  }
}
