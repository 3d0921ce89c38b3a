// Takes the place of the cluster tests on a machine that cannot run them.
import { it } from "vitest";
import { unmetNeed } from "../../src/sandbox/host.ts";

it("has a sandbox for the cluster tests", ({ skip }) => {
  const reason = `The sandbox needs ${unmetNeed()}.`;
  if (process.env.CI === "true") throw new Error(`${reason} With CI=true, the cluster tests may not be skipped.`);
  console.warn(`\n! THE CLUSTER TESTS WERE SKIPPED. ${reason}\n`);
  skip(reason);
});
