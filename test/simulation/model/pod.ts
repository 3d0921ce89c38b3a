// A pod as its kubelet runs it: probes, restarts with back-off, termination, and a status that lags.
import { Controller } from "./controller.ts";
import { Path } from "./network.ts";
import { Proxy } from "./proxy.ts";

const LIVENESS_FAILURES = 5;
const STARTUP_FAILURES = 30;
const PROBE_TIMEOUT_MS = 3_000;
const GRACE_MS = 30_000;

/** The first restart is immediate; then 10 s, doubling to 300 s, forgotten after 600 s. */
class BackOff {
  #delayMs = 0;
  #lastMs = -Infinity;

  next(nowMs) {
    if (nowMs - this.#lastMs > 600_000) this.#delayMs = 0;
    const delayMs = this.#delayMs;
    this.#delayMs = Math.min(300_000, Math.max(10_000, 2 * delayMs));
    this.#lastMs = nowMs + delayMs;
    return delayMs;
  }
}

export class Pod {
  volume = { stateFile: undefined, livenessFile: true, fullUntilMs: 0 };
  proxy;
  controller;
  stopping = false;
  ended = false;
  statusStalledUntilMs = 0;
  /** Containers that crash soon after they start. */
  crashesLeft = 0;
  #containers = 0;
  #container;
  #changedAtMs = 0;
  #backOffUntilMs;
  #backOff = new BackOff();
  #proxyBackOff = new BackOff();
  #statusDueMs = 0;
  #published = "";

  constructor(world, { name, labels, hasSidecar }) {
    const { clock, api, setup } = world;
    this.world = world;
    this.clock = clock;
    this.name = name;
    this.hasSidecar = hasSidecar;
    this.uid = api.newUid(name);
    this.random = world.stream(name);
    this.toApi = new Path(clock, world.stream(`${name} api`), setup.latencyMs);
    this.toManager = new Path(clock, world.stream(`${name} manager`), setup.latencyMs);
    api.addPod({
      name,
      uid: this.uid,
      labels,
      node: `node-${this.random.between(1, 3)}`,
      serviceAccount: "controller",
      createdAtMs: clock.wholeSecondMs,
      hasSidecar,
      held: false,
      terminating: false,
      finished: false,
      ready: false,
      controller: { running: false, changedAtMs: 0 },
      record: undefined,
    });
    clock.after(this.random.between(200, 1_500), () => {
      this.#startProxy();
      clock.after(this.random.between(100, 1_200), () => this.#startContainer());
    });
  }

  setLivenessFile(present) {
    if (present !== this.volume.livenessFile)
      this.world.note(`${this.name}: liveness file ${present ? "back" : "deleted"}`);
    this.volume.livenessFile = present;
    this.probeLiveness();
  }

  crashProxy() {
    if (!this.proxy?.alive) return;
    this.proxy.kill();
    this.probeLiveness();
    this.statusChanged();
    this.clock.after(this.#proxyBackOff.next(this.clock.ms) + this.random.between(300, 2_000), () =>
      this.#startProxy(),
    );
  }

  /** A new sandbox over the old volume. Init puts the liveness file back. */
  reboot() {
    this.crashProxy();
    this.containerExited(this.controller);
    this.volume.livenessFile = true;
  }

  /** A kubelet that has lost its state calls the startup probe of a container that has long been running. */
  restartKubelet() {
    const container = this.#container;
    if (!container?.started || container.killing) return;
    container.started = false;
    this.#probeStartup(container, 0);
  }

  containerExited(controller) {
    if (!controller?.alive) return;
    const { clock, world } = this;
    controller.kill();
    this.#container = undefined;
    this.#changedAtMs = clock.wholeSecondMs;
    world.moment("exited", this, controller.id);
    if (this.stopping) this.#stopProxy();
    else {
      const delayMs = this.#backOff.next(clock.ms);
      // A container that has outlived the delay starts again at once.
      const waitMs = Math.max(0, delayMs - (controller.killedByProbe ? clock.ms - controller.startedAtMs : 0));
      if (waitMs > 0) this.#backOffUntilMs = clock.wholeSecondMs + delayMs;
      clock.after(waitMs + this.random.between(100, 1_200), () => this.#startContainer());
    }
    this.statusChanged();
  }

  /** The kubelet has heard that the pod is deleted. */
  stop() {
    if (this.stopping) return;
    this.stopping = true;
    this.clock.after(GRACE_MS, () => this.#end());
    if (this.controller?.alive) this.controller.terminate();
    else this.#stopProxy();
  }

  statusChanged() {
    const { clock, world, controller } = this;
    const { readyOnlyAsLeader } = world.setup.controller;
    const container = this.#container;
    const ready =
      container?.ready === true && (this.proxy?.alive ?? true) && (!readyOnlyAsLeader || controller.leading);
    const status = {
      ready,
      finished: this.ended,
      controller: {
        running: container !== undefined,
        changedAtMs: this.#changedAtMs,
        backOffUntilMs: this.#backOffUntilMs,
      },
    };
    const text = JSON.stringify(status);
    if (text === this.#published) return;
    this.#published = text;
    const fromMs = Math.max(clock.ms, this.statusStalledUntilMs);
    this.#statusDueMs = Math.max(this.#statusDueMs, fromMs + this.random.between(20, world.setup.statusLagMs));
    clock.after(this.#statusDueMs - clock.ms, () => {
      world.api.patchPod(this.uid, status);
      world.oracle.readyChanged(this, controller, ready);
      if (status.finished) clock.after(this.random.between(5, 300), () => world.podRemoved(this));
    });
  }

  /** Once a second, but not while every probe would pass and change nothing. */
  probeLiveness() {
    const container = this.#container;
    if (!container?.started || container.probing || container.killing || !this.hasSidecar) return;
    const healthy = this.proxy?.alive && !this.proxy.backlog && this.volume.livenessFile;
    if (healthy && container.failures === 0 && this.proxy.state.stored.started) return;
    container.probing = true;
    this.clock.after(1_000 - ((this.clock.ms - container.startedAtMs) % 1_000), () => {
      if (container !== this.#container || this.stopping) return;
      const passed = this.volume.livenessFile;
      this.#probe({ kind: "liveness-probe", passed }, (answered) => {
        container.probing = false;
        container.failures = answered && passed ? 0 : container.failures + 1;
        if (container.failures >= LIVENESS_FAILURES) this.#killContainer(container);
        else this.probeLiveness();
      });
    });
  }

  /** A frozen proxy finds the call in its socket when it goes on. */
  #probe(event, done) {
    const { proxy } = this;
    if (!this.hasSidecar) return done(true);
    if (!proxy?.alive) return done(false);
    const frozen = proxy.backlog !== undefined;
    proxy.run(() => proxy.dispatch(event));
    if (frozen) this.clock.after(PROBE_TIMEOUT_MS, () => done(proxy.alive && !proxy.backlog));
    else done(true);
  }

  #probeStartup(container, failures) {
    this.clock.after(failures === 0 ? this.random.between(1, 1_000) : 1_000, () => {
      if (container !== this.#container || this.stopping) return;
      this.#probe({ kind: "startup-probe" }, (answered) => {
        if (container !== this.#container) return;
        container.started = answered && this.clock.ms - container.startedAtMs >= this.world.setup.controller.startupMs;
        if (container.started) this.#started(container);
        else if (failures + 1 < STARTUP_FAILURES) this.#probeStartup(container, failures + 1);
        else this.#killContainer(container);
      });
    });
  }

  #started(container) {
    this.probeLiveness();
    this.clock.after(this.random.between(0, this.world.setup.controller.readyMs), () => {
      container.ready = true;
      this.statusChanged();
    });
  }

  #killContainer(container) {
    const { controller } = this;
    if (container !== this.#container) return;
    container.killing = controller.killedByProbe = true;
    this.world.moment("killed", this);
    controller.terminate();
    this.clock.after(GRACE_MS, () => this.containerExited(controller));
  }

  #startProxy() {
    if (this.stopping || !this.hasSidecar) return;
    this.world.note(`${this.name}: proxy started`);
    this.proxy = new Proxy(this);
    this.statusChanged();
  }

  #startContainer() {
    if (this.stopping) return;
    const { clock } = this;
    const controller = (this.controller = new Controller(this, `${this.uid}/${++this.#containers}`));
    this.#container = {
      startedAtMs: clock.ms,
      started: false,
      ready: false,
      failures: 0,
      probing: false,
      killing: false,
    };
    this.#changedAtMs = clock.wholeSecondMs;
    this.#backOffUntilMs = undefined;
    this.world.moment("started", this, controller.id);
    this.#probeStartup(this.#container, 0);
    this.statusChanged();
    if (this.crashesLeft-- > 0) clock.after(this.random.between(50, 3_000), () => this.containerExited(controller));
  }

  /** A sidecar is stopped after the controller, and exits once its writes are answered. */
  #stopProxy() {
    const { proxy, clock } = this;
    if (!proxy?.alive) return this.#end();
    const drained = () => proxy.state.live.writes === 0 && (clock.after(0, () => this.#end()), true);
    proxy.after(this.random.between(5, 500), () => proxy.until(drained));
  }

  #end() {
    if (this.ended) return;
    this.ended = true;
    this.proxy?.kill();
    this.containerExited(this.controller);
    this.statusChanged();
  }
}
