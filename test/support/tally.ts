/** A reporter that ends the run with one plain line. A file that fails outside its tests counts as a failure. */
export class Tally {
  onTestRunEnd(modules, errors, reason) {
    const states = modules.flatMap((module) => [...module.children.allTests()].map((test) => test.result().state));
    const count = (state) => states.filter((it) => it === state).length;
    const suites = modules.flatMap((module) => [module, ...module.children.allSuites()]);
    const broken = suites.filter((suite) => suite.errors().length > 0).length + errors.length;
    const failed = Math.max(count("failed") + broken, reason === "passed" ? 0 : 1);
    // At exit, so that it follows the other reporters and the sandbox's removal.
    process.once("exit", (code) => {
      if (count("skipped") > 0) console.log(`${count("skipped")} skipped`);
      console.log(`${count("passed")} passed, ${Math.max(failed, code === 0 ? 0 : 1)} failed`);
    });
  }
}
