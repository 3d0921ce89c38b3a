// Runs many schedules, and makes a failure small enough to read.
import { drawSchedule } from "./schedule.ts";
import { simulate } from "./simulate.ts";

const TRACE_LINES = 150;
const PLAIN_SETUP = { appAtMs: 0, statefulSet: false, evicts: false, latencyMs: 5, settleMs: 10, statusLagMs: 100 };
const PLAIN_CONTROLLER = { releases: false, readyOnlyAsLeader: false, ignoresSigterm: false, startupMs: 0, readyMs: 0 };

function* simpler(schedule) {
  const { setup, faults } = schedule;
  const withSetup = (change) => ({ ...schedule, setup: { ...setup, ...change } });
  for (const fault of faults) yield { ...schedule, faults: faults.filter((each) => each !== fault) };
  if (setup.tracks.length > 1) yield withSetup({ tracks: setup.tracks.slice(0, -1) });
  if (setup.teams.length > 1) yield withSetup({ teams: setup.teams.slice(0, -1) });
  for (const [key, value] of Object.entries(PLAIN_SETUP)) if (setup[key] !== value) yield withSetup({ [key]: value });
  for (const [key, value] of Object.entries(PLAIN_CONTROLLER)) {
    if (setup.controller[key] !== value) yield withSetup({ controller: { ...setup.controller, [key]: value } });
  }
}

/** Drops faults, pods and oddities for as long as the same promise is broken. */
export function shrink(schedule, promise) {
  for (const candidate of simpler(schedule)) {
    if (simulate(candidate).failure?.promise === promise) return shrink(candidate, promise);
  }
  return schedule;
}

/** The story of a schedule, shrunk first if it fails. */
export function explain(seed, lines = TRACE_LINES) {
  const drawn = drawSchedule(seed);
  const broken = simulate(drawn).failure?.promise;
  const schedule = broken === undefined ? drawn : shrink(drawn, broken);
  const trace = [];
  const { failure } = simulate(schedule, trace);
  const verdict = { end: "does not end", crash: "throws" }[broken] ?? `breaks promise ${broken}`;
  return [
    failure ? `Seed ${seed} ${verdict}: ${failure.message}` : `Seed ${seed} keeps every promise.`,
    `Replay it with "npm run test:simulation -- --replay ${seed}".`,
    `Cluster: ${JSON.stringify(schedule.setup)}`,
    `Faults (${schedule.faults.length} of ${drawn.faults.length}): ${schedule.faults.map(({ kind }) => kind).join(", ")}`,
    ...(trace.length > lines ? [`(${trace.length - lines} earlier lines)`] : []),
    ...trace.slice(-lines),
  ].join("\n");
}

/** Stops early at `maxFailures`. `totals` says how much happened, so that a run in which nothing did cannot pass. */
export function search({ from, count, maxFailures = 1 }) {
  const totals = { schedules: 0 };
  const failures = [];
  for (let seed = from; seed < from + count && failures.length < maxFailures; seed++) {
    const { failure, counts } = simulate(drawSchedule(seed));
    totals.schedules++;
    for (const [name, value] of Object.entries(counts)) totals[name] = (totals[name] ?? 0) + value;
    if (failure) failures.push({ seed, ...failure });
  }
  return { totals, failures };
}

export { drawSchedule, simulate };
