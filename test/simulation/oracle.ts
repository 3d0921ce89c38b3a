// Promises 1 to 6, judged by what processes were shown, what they wrote, and whom the API server has as holder.
// docs/simulation.md explains each exception that is made here.
import { LEASE_SECONDS } from "./model/connection.ts";

const FENCE_MARGIN_MS = 2_000;
/** A proxy that has not been heard for this long is silent. */
const SILENT_MS = 10_000;

export class Violation extends Error {
  constructor(promise, message) {
    super(message);
    this.promise = promise;
  }
}

export class Oracle {
  #pods = new Map();
  #processes = new Map();
  /** By lock: the last process to have won it. */
  #winners = new Map();
  #slots = new Set();

  constructor(world) {
    this.world = world;
    this.clock = world.clock;
  }

  /** `lock` is the Lease that it won or, with no election, the subset that it wrote for. */
  of(controller) {
    if (!this.#processes.has(controller)) this.#processes.set(controller, { hidden: new Set() });
    return this.#processes.get(controller);
  }

  podMade(pod) {
    const { ms } = this.clock;
    this.#pods.set(pod, { blocked: new Map(), runSinceMs: ms, inAppSinceMs: pod.hasSidecar ? -Infinity : ms });
    this.blocked(pod, "without a sidecar", !pod.hasSidecar);
  }

  blocked(pod, why, is) {
    const { blocked } = this.#pods.get(pod);
    if (!is) blocked.delete(why);
    else if (!blocked.has(why)) blocked.set(why, this.clock.ms);
  }

  selected(pod, is) {
    const facts = this.#pods.get(pod);
    facts.inAppSinceMs = is ? this.clock.ms : Infinity;
    facts.left = true;
  }

  runEnded(pod) {
    this.#pods.get(pod).runSinceMs = this.clock.ms;
  }

  vanished(pod) {
    const listed = this.world.api.app?.status?.pods?.some(({ uid, run }) => uid === pod.uid && run?.admitted);
    if (!listed) this.#pods.get(pod).inAppSinceMs = Infinity;
  }

  readyChanged(pod, controller, ready) {
    this.#pods.get(pod).readySinceMs = ready ? this.clock.ms : undefined;
    if (ready) this.of(controller).wasReady = true;
  }

  // 1. No false leader.

  beganToLead(controller) {
    this.world.moment("leading", controller.pod, controller.id);
    if (this.of(controller).lock === undefined) throw new Violation(1, `${controller.id} leads, but has won no lock`);
  }

  reported(pod, report, election) {
    if (report.activity !== "Leading" || !election) return;
    if (!(this.clock.ms - this.#pods.get(pod).claimedAtMs <= LEASE_SECONDS * 1000)) {
      throw new Violation(1, `${pod.name} reports that it leads, but the API server has granted it no lease`);
    }
  }

  leaseWritten(name, before, holder, { controller, pod, gated }) {
    if (holder !== before) this.world.note(`lock ${name}: ${holder ?? `released by ${controller?.id ?? "the proxy"}`}`);
    if (holder === undefined) {
      const own = controller ? before === controller.id : before?.startsWith(`${pod.uid}/`);
      if (before !== undefined && !own && gated !== false) {
        throw new Violation(1, `${controller?.id ?? pod.name} released lock ${name}, which ${before} holds`);
      }
      return;
    }
    const process = this.of(controller);
    const last = this.#winners.get(name);
    if (last && last !== controller) this.of(last).deposed ??= before === undefined ? "release" : "expiry";
    this.#winners.set(name, controller);
    this.#pods.get(pod).claimedAtMs = this.clock.ms;
    if (gated) process.gatedAtMs ??= this.clock.ms;
    process.deposed = undefined;
    process.lock = name;
    if (holder !== before) this.#checkOwner(controller, controller.cache.values(), "holds");
  }

  // 2. One owner.

  holds(controller) {
    const { lock } = this.of(controller);
    if (!controller.alive || lock === undefined) return false;
    return !controller.profile.elects || this.world.api.leases.get(lock)?.holder === controller.id;
  }

  /** A pod that sees everything, and was not in the app when the other's run began, cannot have been allowed for. */
  #intrudes(controller, other) {
    const unfiltered = (this.of(controller).specHash ?? "everything") === "everything";
    return unfiltered && this.#pods.get(controller.pod).inAppSinceMs >= this.#pods.get(other.pod).runSinceMs;
  }

  #checkOwner(controller, namespaces, verb) {
    const { lock } = this.of(controller);
    const { api, pods } = this.world;
    const existing = [...namespaces].filter(({ uid }) => api.namespaces.some((namespace) => namespace.uid === uid));
    for (const { controller: other } of pods) {
      if (!other || this.of(other).lock === lock || !this.holds(other)) continue;
      const shared = existing.find(({ uid }) => other.cache.has(uid));
      if (!shared || this.#intrudes(controller, other) || this.#intrudes(other, controller)) continue;
      const rival = `${other.id} holds "${this.of(other).lock}" and has it too`;
      throw new Violation(2, `${controller.id} ${verb} namespace ${shared.uid} under "${lock}", while ${rival}`);
    }
  }

  // 3. No stale cache.

  served(controller, { subset, specHash }) {
    const process = this.of(controller);
    controller.calledAtMs ??= this.clock.ms;
    process.subset ??= subset;
    process.specHash ??= specHash;
    if (process.subset !== subset || process.specHash !== specHash) {
      throw new Violation(3, `${controller.id} was served view ${process.specHash}, and now ${specHash}`);
    }
  }

  filtered(controller, namespace, shown) {
    const { hidden } = this.of(controller);
    const { uid } = namespace;
    if ((shown ? controller.cache : hidden).has(uid)) return;
    if ((shown ? hidden : controller.cache).delete(uid) && !namespace.remade) {
      throw new Violation(
        3,
        `${controller.id} had namespace ${uid} ${shown ? "hidden, and is now shown it" : "in its cache, and it is now hidden"}`,
      );
    }
    if (!shown) return void hidden.add(uid);
    controller.cache.set(uid, namespace);
    if (this.holds(controller)) this.#checkOwner(controller, [namespace], "holds");
  }

  /** Until it is told of a deletion, a proxy takes a new namespace for the old one of that name. */
  disowned(controller, { uid, remade }) {
    if (remade) controller.cache.delete(uid);
  }

  // 4. One at a time.

  #isBack(pod, { atMs, mustBeReady }) {
    const inApi = this.world.api.pod(pod.uid);
    if (!inApi || pod.ended) return true;
    const { left } = this.#pods.get(pod);
    const later = [...this.#processes].filter(([each]) => each.pod === pod && each.startedAtMs >= atMs);
    const asked = later.some(([each]) => (each.profile.elects ? each.askedAtMs : each.calledAtMs) !== undefined);
    if (left || this.appChangedAtMs > atMs) return later.length > 0 || pod.controller?.startedAtMs >= atMs;
    return asked && (!mustBeReady || later.some(([, process]) => process.wasReady));
  }

  ordered(pod, run) {
    const facts = this.#pods.get(pod);
    this.world.counts.orders++;
    if (!this.#slots.has(`${pod.uid} ${run}`))
      throw new Violation(4, `${pod.name} is ordered, but has never had the slot`);
    if (!this.world.api.pod(pod.uid)) return;
    for (const [other, { order }] of this.#pods) {
      if (other === pod || !order || this.#isBack(other, order)) continue;
      throw new Violation(4, `${pod.name} is ordered to restart, but ${other.name} is not back`);
    }
    // A second order for a pod that keeps the slot may be met by a container that the first one started.
    if (!facts.order || this.#isBack(pod, facts.order))
      facts.order = { atMs: this.clock.ms, mustBeReady: facts.mustBeReady };
  }

  // 5. A blocked pod holds nothing.

  statusWritten(app, { slot, pods }, sinceMs) {
    const { world } = this;
    if (world.trace) {
      const line = (list) =>
        list
          ?.map(
            ({ name, run, step, blocker }) =>
              `${name} ${run?.number ?? "-"}${run?.admitted ? "+" : ""} ${blocker ?? step}`,
          )
          .join(", ");
      if (line(pods) !== line(app.status?.pods)) world.note(`status: ${line(pods)}`);
    }
    if (!slot) return;
    this.#slots.add(`${slot.uid} ${slot.run}`);
    const pod = world.pods.find(({ uid }) => uid === slot.uid);
    if (!pod || slot.uid === app.status?.slot?.uid) return;
    const facts = this.#pods.get(pod);
    const { toManager, controller } = pod;
    const why =
      (app.spec.rollout.paused && "in a paused roll") ||
      (toManager.isCut && toManager.cutSinceMs < sinceMs - SILENT_MS && "silent") ||
      [...facts.blocked].find(([, blockedAtMs]) => blockedAtMs < sinceMs)?.[0];
    if (why) throw new Violation(5, `${pod.name} took the slot while it was ${why}`);
    const standby = facts.claimedAtMs === undefined && controller?.askedAtMs < sinceMs - SILENT_MS;
    facts.mustBeReady = standby && this.of(controller).specHash !== "everything" && facts.readySinceMs < sinceMs;
    world.moment("slot", pod);
  }

  // 6. A deposed leader cannot write.

  written({ controller, namespace, proxy, subset, sentAtMs }) {
    const { world } = this;
    const process = this.of(controller);
    world.counts.writes++;
    // Nobody can wait for a write whose proxy has died.
    if (proxy?.alive === false) return void world.counts.excused++;
    if (!controller.profile.elects) process.lock = subset;
    else if (process.deposed && process.gatedAtMs < sentAtMs) {
      if (process.deposed === "expiry" && this.clock.ms - sentAtMs > FENCE_MARGIN_MS)
        return void world.counts.excused++;
      const successor = this.#winners.get(process.lock).id;
      throw new Violation(
        6,
        `${controller.id} wrote, but ${successor} has won lock ${process.lock} after its ${process.deposed}`,
      );
    }
    process.wroteAtMs = this.clock.ms;
    this.#checkOwner(controller, [namespace], "writes");
  }
}
