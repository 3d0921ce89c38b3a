// What can happen to a cluster. Each entry has its weight in the draw, what is drawn for it, and what it does.
import { Manager } from "./model/manager.ts";
import { TEAMS, TRACKS } from "./shape.ts";

/** With the 30 s that it is given to stop, a force-deleted pod is dead before its admission ends at 120 s. */
const MAX_UNHEARD_MS = 85_000;
const MANAGER_LEASE_MS = 15_000;

/** A moment, about as long as a restart, or longer than a lease. */
const DURATIONS_MS = [
  [300, 4_000],
  [4_000, 16_000],
  [16_000, 28_000],
];

const lasting = (random) => ({ forMs: random.between(...random.pick(DURATIONS_MS)) });
const slowly = (random) => ({ ...lasting(random), byMs: random.pick([500, 2_000, 8_000]) });
const aNamespace = (random) => ({ name: `n${random.between(0, 5)}`, team: random.pick(TEAMS) });
export const drawTakes = (random) => (random.chance(0.3) ? random.pick([0, 30, 60, 100]) : random.pick(TEAMS));

function slow(path, { forMs, byMs }) {
  path.slowUntilMs = path.clock.ms + forMs;
  path.slowMs = byMs;
}

function relabel(world, pod, change) {
  const labels = world.api.pod(pod.uid)?.labels;
  if (labels) world.api.patchPod(pod.uid, { labels: { ...labels, ...change } });
}

export function hold(world, pod, held) {
  if (world.api.pod(pod.uid)?.held !== !held) return;
  world.api.patchPod(pod.uid, { held });
  world.oracle.blocked(pod, "held", held);
}

/** The Lease passes to the other replica, or to this one's successor, when it runs out. */
export function electManager(world) {
  if (world.managers.some(({ alive, deciding, backlog }) => alive && deciding && !backlog)) return;
  const next = world.managers.find(({ alive, backlog }) => alive && !backlog);
  for (const manager of next ? world.managers : []) manager.decide(manager === next);
}

function crashManager(world, manager, forMs) {
  if (!manager.alive) return;
  manager.kill();
  world.clock.after(Math.min(forMs, MANAGER_LEASE_MS), () => electManager(world));
  world.clock.after(forMs, () => {
    world.managers[world.managers.indexOf(manager)] = new Manager(world, manager.name);
    electManager(world);
  });
}

const fault = (weight, draw, apply) => ({ weight, draw: draw ?? (() => ({})), apply });

export const EDITS = {
  route: fault(
    5,
    (random) => ({ track: random.pick(["canary", ...TRACKS]), takes: drawTakes(random) }),
    ({ world, track, takes }) => world.editApp({ [track]: takes }),
  ),
  "drop-subset": fault(
    1,
    (random) => ({ track: random.pick(TRACKS) }),
    ({ world, track }) => world.editApp({ [track]: undefined }),
  ),
  swap: fault(2, undefined, ({ world }) =>
    world.editApp({
      canary: world.shape.beta ?? "b",
      beta: world.shape.beta === undefined ? undefined : world.shape.canary,
    }),
  ),
  undo: fault(3, undefined, ({ world }) => {
    const { canary, beta, shards } = world.shapes.at(-2) ?? world.shape;
    world.editApp({ canary, beta, shards });
  }),
  shards: fault(
    3,
    (random) => ({ shards: random.between(1, 3) }),
    ({ world, shards }) => world.editApp({ shards }),
  ),
  resync: fault(1, undefined, ({ world }) => {
    world.resyncAtMs = world.api.app?.status ? world.clock.ms : undefined;
    world.editApp({ resync: `${world.clock.ms}` });
  }),
  "put-namespace": fault(4, aNamespace, ({ world, name, team }) => world.putNamespace(name, team)),
};

export const FAULTS = {
  ...EDITS,
  pause: fault(1, lasting, ({ world, forMs }) => {
    world.editApp({ paused: true });
    world.clock.after(forMs, () => world.editApp({ paused: false }));
  }),
  "delete-app": fault(
    1,
    (random) => ({ againAfterMs: random.pick([undefined, random.between(1_000, 40_000)]) }),
    ({ world, againAfterMs }) => {
      world.deleteApp();
      world.oracle.appChangedAtMs = Infinity;
      if (againAfterMs) world.clock.after(againAfterMs, () => world.createApp());
    },
  ),
  "delete-namespace": fault(1, aNamespace, ({ world, name }) => world.putNamespace(name, undefined)),
  "remake-namespace": fault(
    2,
    (random) => ({ ...aNamespace(random), forMs: random.between(1, 5_000) }),
    ({ world, name, team, forMs }) => {
      world.putNamespace(name, undefined);
      world.clock.after(forMs, () => world.putNamespace(name, team));
    },
  ),

  "relabel-pod": fault(
    2,
    (random) => ({ track: random.pick(["stable", ...TRACKS]) }),
    ({ world, pod, track }) => relabel(world, pod, { track }),
  ),
  "unselect-pod": fault(1, lasting, ({ world, pod, forMs }) => {
    const select = (is) => {
      if (!world.api.pod(pod.uid)) return;
      relabel(world, pod, { app: is ? "controller" : "other" });
      world.oracle.selected(pod, is);
    };
    select(false);
    world.clock.after(forMs, () => select(true));
  }),
  hold: fault(2, undefined, ({ world, pod }) => hold(world, pod, true)),
  "delete-pod": fault(2, undefined, ({ world, pod }) => world.deletePod(pod)),
  "force-delete-pod": fault(
    1,
    (random) => ({ unheardMs: random.between(50, random.pick([2_000, MAX_UNHEARD_MS])) }),
    ({ world, pod, unheardMs }) => world.forceDeletePod(pod, unheardMs),
  ),
  "add-pod": fault(
    1,
    (random) => ({ track: random.pick([undefined, ...TRACKS]) }),
    ({ world, track }) => world.addReplica(track),
  ),
  "add-pod-without-sidecar": fault(0.5, undefined, ({ world }) =>
    world.addPod(`bare-${world.clock.ms}`, undefined, false),
  ),

  "crash-controller": fault(
    3,
    (random) => ({ again: random.pick([0, 0, 0, 1, 2]) }),
    ({ pod, again }) => {
      pod.crashesLeft = again;
      pod.containerExited(pod.controller);
    },
  ),
  "freeze-controller": fault(3, lasting, ({ pod, forMs }) => pod.controller?.freeze(forMs)),
  "crash-proxy": fault(4, undefined, ({ pod }) => pod.crashProxy()),
  "freeze-proxy": fault(1, lasting, ({ pod, forMs }) => {
    pod.proxy?.freeze(forMs);
    pod.probeLiveness();
  }),
  "lose-state": fault(1.5, undefined, ({ pod }) => {
    pod.crashProxy();
    pod.volume.stateFile = "corrupt";
  }),
  "fill-volume": fault(2, lasting, ({ pod, forMs }) => (pod.volume.fullUntilMs = pod.clock.ms + forMs)),
  reboot: fault(1, undefined, ({ pod }) => pod.reboot()),
  "restart-kubelet": fault(1, undefined, ({ pod }) => pod.restartKubelet()),
  "stall-status": fault(1, lasting, ({ pod, forMs }) => (pod.statusStalledUntilMs = pod.clock.ms + forMs)),

  "cut-from-api": fault(2, lasting, ({ pod, forMs }) => pod.toApi.cut(forMs)),
  "cut-from-manager": fault(2, lasting, ({ pod, forMs }) => pod.toManager.cut(forMs)),
  "slow-to-api": fault(3, slowly, ({ pod, ...how }) => slow(pod.toApi, how)),
  // As behind a slow admission webhook: the lock is quick, and work is not.
  "slow-writes": fault(0, undefined, ({ pod, forMs }) => (pod.slowWritesUntilMs = pod.clock.ms + forMs)),
  "slow-to-manager": fault(2, slowly, ({ pod, ...how }) => slow(pod.toManager, how)),
  "lose-replies": fault(2, lasting, ({ world, pod, manager, forMs }) => {
    for (const path of [pod.toApi, pod.toManager, manager.path]) path.lossyUntilMs = world.clock.ms + forMs;
  }),
  "stop-api": fault(1, lasting, ({ world, forMs }) => {
    for (const path of [...world.pods.map(({ toApi }) => toApi), ...world.managers.map((each) => each.path)])
      path.cut(forMs);
    for (const pod of world.pods) pod.statusStalledUntilMs = world.clock.ms + forMs;
  }),

  "crash-manager": fault(2, lasting, ({ world, manager, forMs }) => crashManager(world, manager, forMs)),
  "crash-managers": fault(1, lasting, ({ world, forMs }) =>
    world.managers.forEach((each) => crashManager(world, each, forMs)),
  ),
  "freeze-manager": fault(1, lasting, ({ world, manager, forMs }) => {
    manager.freeze(forMs);
    world.clock.after(MANAGER_LEASE_MS, () => electManager(world));
    world.clock.after(forMs, () => electManager(world));
  }),
  "cut-manager": fault(1, lasting, ({ manager, forMs }) => manager.path.cut(forMs)),
  "slow-manager": fault(2, slowly, ({ manager, ...how }) => slow(manager.path, how)),
  "stall-cache": fault(
    3,
    (random) => ({ ...lasting(random), of: random.pick(["apps", "pods", "namespaces"]) }),
    ({ world, manager, of, forMs }) => (manager.stalledUntilMs[of] = world.clock.ms + forMs),
  ),
  "both-decide": fault(2, lasting, ({ world, manager, forMs }) => {
    for (const each of world.managers) each.decide(true);
    world.clock.after(forMs, () => {
      manager.decide(false);
      electManager(world);
    });
  }),
};
