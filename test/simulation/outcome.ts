// What must be true in the end, once faults have stopped. Each function says what is not so yet.
import { ELECTION, homesOf, ownerOf } from "./shape.ts";

const isServing = ({ api }) => api.app !== undefined && !api.app.metadata.deletionTimestamp;

/** Why the pod's controller needs a restart, if it does. */
function staleness(world, pod) {
  const { api, oracle, shape } = world;
  const { controller } = pod;
  const { subset, specHash } = oracle.of(controller);
  const homes = isServing(world) ? homesOf(shape, api.pod(pod.uid).labels) : [""];
  if (!homes.includes(subset)) return `${controller.id} serves "${subset}", and not one of [${homes}]`;
  if (isServing(world) && controller.calledAtMs < world.resyncAtMs && specHash !== "everything") {
    return `${controller.id} is older than the resync`;
  }
  for (const namespace of api.namespaces) {
    const owns = !isServing(world) || ownerOf(shape, namespace) === subset;
    if (controller.cache.has(namespace.uid) !== owns)
      return `${controller.id} ${owns ? "lacks" : "has"} ${namespace.uid}`;
    if (owns && controller.missed.has(namespace.uid)) return `${controller.id} has missed objects of ${namespace.uid}`;
  }
  return undefined;
}

/** While holds last: the slot is free, and no stale pod waits that has a peer on its lock to take over. */
export function heldUp(world) {
  const { api, oracle } = world;
  if (api.app?.status?.slot) return `${api.app.status.slot.pod} has the slot`;
  const pods = world.pods.filter(({ uid, hasSidecar }) => hasSidecar && api.pod(uid));
  for (const pod of pods) {
    if (!pod.controller?.alive || oracle.of(pod.controller).subset === undefined) return `${pod.name} is not running`;
    const { subset } = oracle.of(pod.controller);
    const leads = ({ controller }) => controller && oracle.of(controller).subset === subset && oracle.holds(controller);
    const why = !api.pod(pod.uid).held && pods.some((other) => other !== pod && leads(other)) && staleness(world, pod);
    if (why && !why.includes("lacks")) return `${why}, and is a standby that nothing blocks`;
  }
  return undefined;
}

export function unfinished(world, calmAtMs) {
  const { api, oracle, pods, shape } = world;
  const { app } = api;
  if (app?.metadata.deletionTimestamp) return "the deleted app has not gone";
  const ready = app?.status?.conditions.find(({ type }) => type === "Ready");
  if (app && (ready?.status !== "True" || ready.observedGeneration !== app.metadata.generation)) {
    return `the app is not Ready: ${ready?.message}`;
  }
  for (const pod of pods) {
    if (!pod.controller?.alive || pod.stopping || !api.pod(pod.uid)) return `${pod.name} is not running`;
    const why = staleness(world, pod);
    if (why) return why;
  }
  for (const owner of new Set(api.namespaces.map((namespace) => (app ? ownerOf(shape, namespace) : "")))) {
    const lock = world.setup.controller.elects ? [ELECTION, owner].filter(Boolean).join("---") : owner;
    const serves = ({ controller }) =>
      oracle.holds(controller) && oracle.of(controller).lock === lock && oracle.of(controller).wroteAtMs > calmAtMs;
    if (!pods.some(serves)) return `nobody writes for subset "${owner}"`;
  }
  return undefined;
}
