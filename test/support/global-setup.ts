// Gives the tests a sandbox with this build's mesh. One that was running already is borrowed, and left as it is.
import { isRunning } from "../../src/sandbox/enclosure.ts";
import { down, up } from "../../src/sandbox/lifecycle.ts";
import { meshIsCurrent } from "../../src/sandbox/mesh.ts";
import { ROOT } from "./commands.ts";

// Each project runs this file afresh, in one process.
const OWNED = Symbol.for("ctrlmesh.ownsSandbox");

export default async function setup(project) {
  if (await isRunning()) {
    project.provide("ownsSandbox", globalThis[OWNED] === true);
    if (await meshIsCurrent(ROOT).catch(() => false)) return undefined;
    const stale = "The running sandbox does not have the mesh that is in dist/ and deploy/.";
    if (!process.env.CTRLMESH_ALLOW_STALE) {
      throw new Error(`${stale} Run "node dist/ctrlmesh.js sandbox reload", or "sandbox down".`);
    }
    console.warn(`! ${stale} Testing the one that it has, since CTRLMESH_ALLOW_STALE is set.`);
    return undefined;
  }
  // Not detached, so it ends with this process, however that ends.
  await up({ meshFrom: ROOT, say: console.error });
  globalThis[OWNED] = true;
  project.provide("ownsSandbox", true);
  return down;
}
