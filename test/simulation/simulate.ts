// Runs one schedule: the storm, a calm in which holds remain, and a calm in which nothing is in the way.
import { FAULTS, hold } from "./faults.ts";
import { World } from "./model/world.ts";
import { Violation } from "./oracle.ts";
import { heldUp, unfinished } from "./outcome.ts";
import { homesOf, namedSubsets } from "./shape.ts";

/** Room for several of the kubelet's longest delays. */
const PATIENCE_MS = 1_500_000;

function arm(world, { kind, atMs, on, delayMs, podIndex, managerIndex, ...drawn }, storm) {
  const { clock } = world;
  const strike = (pod = world.replicas[podIndex % world.replicas.length].pod) => {
    if (!pod) return;
    world.note(`! ${kind} ${JSON.stringify(drawn)} (${pod.name}, manager-${managerIndex})`);
    FAULTS[kind].apply({ world, pod, manager: world.managers[managerIndex], ...drawn });
    storm.endsAtMs = Math.max(storm.endsAtMs, clock.ms + (drawn.forMs ?? drawn.againAfterMs ?? 0));
  };
  storm.endsAtMs = Math.max(storm.endsAtMs, atMs + 1_500);
  if (!on) return clock.after(atMs, strike);
  let struck = false;
  world.armed.push((moment, pod) => {
    if (struck || moment !== on || clock.ms < atMs) return;
    struck = true;
    storm.endsAtMs = Math.max(storm.endsAtMs, clock.ms + delayMs);
    clock.after(delayMs, () => strike(pod));
  });
}

function waitFor(world, promise, obstacle) {
  const untilMs = world.clock.ms + PATIENCE_MS;
  for (let why = obstacle(); why; why = obstacle()) {
    if (world.clock.ms > untilMs) throw new Violation(promise, `${PATIENCE_MS / 1000} s after the last fault, ${why}`);
    world.clock.runFor(1_000);
  }
}

/** What an operator would do on reading the status: give every subset a pod. */
function fillSubsets(world) {
  const { api, shape, replicas } = world;
  for (const replica of replicas) replica.track = api.pod(replica.pod?.uid)?.labels.track ?? replica.track;
  for (const track of namedSubsets(shape)) if (!replicas.some((each) => each.track === track)) world.addReplica(track);
  while (replicas.filter((each) => homesOf(shape, each).includes("")).length < shape.shards) world.addReplica();
}

function play(world, faults) {
  const { clock, api } = world;
  const storm = { endsAtMs: world.setup.appAtMs };
  for (const fault of faults) arm(world, fault, storm);
  while (clock.ms <= storm.endsAtMs) clock.runFor(storm.endsAtMs - clock.ms + 1);
  // The roll that the last fault began is still open to faults that wait for one of its moments.
  for (const untilMs = clock.ms + 15_000; clock.ms < untilMs && api.app?.status?.slot;) clock.runFor(1_000);
  world.armed = [];
  while (clock.ms <= storm.endsAtMs) clock.runFor(storm.endsAtMs - clock.ms + 1);

  world.note("the faults stop");
  if (api.pods.some(({ held }) => held)) waitFor(world, 5, () => heldUp(world));
  for (const pod of world.pods) {
    hold(world, pod, false);
    if (!pod.hasSidecar) world.deletePod(pod);
  }
  fillSubsets(world);
  const calmAtMs = clock.ms;
  waitFor(world, "end", () => unfinished(world, calmAtMs));
}

/** `failure.promise` is a promise's number, "end" for a roll that does not end, or "crash". */
export function simulate(schedule, trace) {
  const world = new World(schedule, trace);
  let failure;
  try {
    play(world, schedule.faults);
  } catch (error) {
    failure =
      error instanceof Violation
        ? { promise: error.promise, message: error.message }
        : { promise: "crash", message: error.stack };
  }
  return { failure, counts: { ...world.counts, steps: world.clock.steps, seconds: world.clock.ms / 1000 } };
}
