import { Command, InvalidArgumentError, Option } from "commander";
import { BUGS } from "./bugs.ts";
import { load } from "./load.ts";

const BATCH = 2_000;

function wholeNumber(text) {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError("Use a whole number from 1 to 999999999.");
  return Number(text);
}

const { count, seed, replay, bug, keepGoing } = new Command("npm run test:simulation --")
  .description("Run the planner and the run state machine under drawn faults.")
  .option("--count <n>", "how many schedules to run", wholeNumber, 100_000)
  .option("--seed <n>", "the first schedule's seed; the others follow it", wholeNumber, 1)
  .option("--keep-going", "list every failing seed, instead of stopping at the first")
  .option("--replay <seed>", "print one schedule's whole trace, shrunk if it fails", wholeNumber)
  .addOption(new Option("--bug <name>", "seed this bug first").choices(BUGS.map(({ name }) => name)))
  .parse()
  .opts();
const { search, explain } = await load(BUGS.find(({ name }) => name === bug)?.edits);

function runAll() {
  const sums = {};
  const failed = [];
  for (let done = 0; done < count && (keepGoing || failed.length === 0); done += BATCH) {
    const maxFailures = keepGoing ? Infinity : 1;
    const { totals, failures } = search({ from: seed + done, count: Math.min(BATCH, count - done), maxFailures });
    for (const [name, value] of Object.entries(totals)) sums[name] = (sums[name] ?? 0) + value;
    for (const failure of failures) console.error(`✗ seed ${failure.seed} (${failure.promise}): ${failure.message}`);
    failed.push(...failures);
    console.error(`${sums.schedules} of ${count} schedules, ${failed.length} failed`);
  }
  if (failed.length > 0) console.log(explain(failed[0].seed));
  const { schedules, seconds, steps, plans, orders, writes, excused } = sums;
  console.log(
    `${failed.length > 0 ? "✗" : "✓"} ${failed.length} of ${schedules} schedules failed: ${Math.round(seconds / 3600)} simulated hours, ` +
      `${steps} steps, ${plans} plans, ${orders} ordered restarts, ${writes} writes (${excused} outside the assumptions), ` +
      `in ${Math.round(process.cpuUsage().user / 1e6)} s of CPU.`,
  );
  return failed;
}

if (replay) console.log(explain(replay, Infinity));
const failures = replay ? search({ from: replay, count: 1 }).failures : runAll();
process.exitCode = failures.length > 0 ? 1 : 0;
