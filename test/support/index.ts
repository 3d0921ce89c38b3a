// What a cluster test imports.
import { Scenario } from "../../src/sandbox/scenario/scenario.ts";

export { api, pathOf } from "../../src/sandbox/api.ts";
export { inside } from "../../src/sandbox/enclosure.ts";
export { loadMesh, meshReady } from "../../src/sandbox/mesh.ts";
export { CONTROLLER_IMAGE, MESH_IMAGE, PAUSE_IMAGE } from "../../src/sandbox/paths.ts";
export { APP, CONTAINER } from "../../src/sandbox/scenario/controller.ts";
export { until } from "../../src/sandbox/until.ts";
export * from "./commands.ts";
export * from "./faults.ts";
export * from "./outcomes.ts";

/** A scenario that is removed when the test ends, and described first if it failed. `context` is the test's own. */
export async function scenario(context, name: string, namespaceLabels = {}) {
  const made = new Scenario(name);
  context.onTestFinished(async ({ task }) => {
    const unexplained = task.result?.errors?.some(({ message }) => !message.startsWith("Waited"));
    if (unexplained) console.error(await made.describe());
    await made.remove();
  }, 60_000);
  await made.setUp(namespaceLabels);
  return made;
}

/** The part of a spec that gives the pods labelled `subset=NAME` the namespaces labelled `group=GROUP`. */
export function subsetsByGroup(groups: Record<string, string>) {
  const entries = Object.entries(groups);
  return {
    route: {
      subRules: entries.map(([name, group]) => ({ name, match: [{ namespaceSelector: { matchLabels: { group } } }] })),
    },
    subsets: entries.map(([name]) => ({ name, labels: { subset: name }, routeRules: [name] })),
  };
}
