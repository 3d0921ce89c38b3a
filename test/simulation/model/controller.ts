// One process of a controller, with client-go's elector (tools/leaderelection, v0.34).
import { Actor } from "./clock.ts";
import { Connection, DirectConnection, LEASE_SECONDS, LOCK_TIMEOUT_MS } from "./connection.ts";
import { NO_ANSWER } from "./network.ts";

const RENEW_DEADLINE_MS = 10_000;
const RETRY_MS = 2_000;

export class Controller extends Actor {
  /** By namespace UID: the namespaces whose objects it has been shown, and those of which it has missed some. */
  cache = new Map();
  missed = new Set();
  /** What it believes. */
  leading = false;
  connection;
  askedAtMs;
  calledAtMs;
  #stopping = false;
  #observed;
  #observedAtMs = 0;
  #awaitingConnection = [];

  constructor(pod, id) {
    super(pod.clock);
    this.pod = pod;
    this.id = id;
    this.world = pod.world;
    this.random = pod.random;
    this.profile = pod.world.setup.controller;
    this.startedAtMs = this.clock.ms;
    this.after(this.random.between(20, this.profile.bootMs), () => {
      this.spawn(this.#watch());
      this.spawn(this.profile.elects ? this.#elect() : this.#work());
    });
  }

  /** SIGTERM. A leader works on until it has shut down. */
  terminate() {
    if (this.profile.ignoresSigterm) return;
    this.after(this.random.between(10, this.profile.shutdownMs), () => this.spawn(this.#exit()));
  }

  kill() {
    this.alive = false;
    this.connection?.drop();
  }

  connectionChanged() {
    for (const resume of this.#awaitingConnection.splice(0)) resume();
  }

  nextChange = (resume) => this.#awaitingConnection.push(resume);

  *#watch() {
    for (; ; yield this.random.between(300, 1_500)) {
      const { proxy, hasSidecar } = this.pod;
      if (hasSidecar && !proxy?.alive) continue;
      const connection = (this.connection = hasSidecar ? new Connection(this, proxy) : new DirectConnection(this));
      while (!connection.isOpen && !connection.isClosed) yield this.nextChange;
      while (
        connection.isOpen &&
        (yield (done) => this.#within(30_000, done, (end) => connection.watch(end))).code !== 200
      ) {
        yield 1_500;
      }
      while (connection.isOpen) yield this.nextChange;
    }
  }

  #within(timeoutMs, done, start) {
    let over = false;
    const end = (answer = NO_ANSWER) => {
      if (over) return;
      over = true;
      done(answer);
    };
    this.after(timeoutMs, end);
    start(end);
  }

  #callLock(lease) {
    return (done) =>
      this.#within(LOCK_TIMEOUT_MS, done, (end) => {
        const untilMs = this.clock.ms + LOCK_TIMEOUT_MS;
        const send = () => {
          if (this.clock.ms >= untilMs) return;
          if (this.connection?.isOpen) this.connection.callLock(lease, end);
          else this.#awaitingConnection.push(send);
        };
        send();
      });
  }

  #observe(lease) {
    if (lease.version !== this.#observed?.version) this.#observedAtMs = this.clock.ms;
    this.#observed = lease;
  }

  *#claim(version) {
    const { lease } = yield this.#callLock({ holder: this.id, version });
    if (lease) this.#observe(lease);
    return lease !== undefined;
  }

  *#tryAcquireOrRenew() {
    const valid = () => this.clock.ms - this.#observedAtMs < LEASE_SECONDS * 1000;
    if (this.#observed?.holder === this.id && valid() && (yield* this.#claim(this.#observed.version))) return true;
    const { code, lease } = yield this.#callLock();
    if (this.#stopping) return false;
    if (!lease) return code === 404 && (yield* this.#claim(undefined));
    this.#observe(lease);
    return (!lease.holder || lease.holder === this.id || !valid()) && (yield* this.#claim(lease.version));
  }

  *#elect() {
    while (!(yield* this.#tryAcquireOrRenew())) {
      yield this.random.between(RETRY_MS, RETRY_MS * 2.2);
      if (this.#stopping) return;
    }
    this.leading = true;
    this.world.oracle.beganToLead(this);
    this.pod.statusChanged();
    this.spawn(this.#work());
    for (yield RETRY_MS; !this.#stopping; yield RETRY_MS) {
      // It leads for the whole deadline, even after it has seen another holder.
      const deadlineMs = this.clock.ms + RENEW_DEADLINE_MS;
      while (!(yield* this.#tryAcquireOrRenew())) {
        yield RETRY_MS;
        if (this.#stopping) return;
        if (this.clock.ms >= deadlineMs) return yield* this.#exit();
      }
    }
  }

  *#work() {
    for (; !this.#stopping; yield this.random.between(100, 3_000)) {
      const namespace = this.random.pick(this.world.api.namespaces.filter(({ uid }) => this.cache.has(uid)));
      if (namespace && this.connection.isOpen) this.connection.write(namespace);
    }
  }

  *#exit() {
    if (this.#stopping) return;
    this.#stopping = true;
    if (this.profile.releases && this.#observed?.holder === this.id) {
      // It ignores the holder that it reads, so it would blank a successor.
      const { lease } = yield this.#callLock();
      if (lease) yield this.#callLock({ version: lease.version });
    }
    this.pod.containerExited(this);
  }
}
