import { closeSync, fsyncSync, openSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { digestOf } from "../../api/canonical.ts";
import { messageOf } from "../../api/errors.ts";
import { lostRun, newRun, STATE_VERSION, type Now, type Stored } from "./state.ts";

/** Synchronous, so that nothing can act on a state that is not yet on disk. It outlives a crash of the node. */
export function saveState(path: string, stored: Stored): void {
  writeFileSync(`${path}.next`, JSON.stringify({ ...stored, digest: digestOf(stored) }), { mode: 0o600, flush: true });
  renameSync(`${path}.next`, path);
  const directory = openSync(dirname(path), "r");
  try {
    fsyncSync(directory);
  } finally {
    closeSync(directory);
  }
}

/** A file that cannot be trusted gives a run that is lost. Its number, 0, asks the manager for the true one. */
export function loadState(path: string, now: Now): Stored {
  try {
    const { digest, ...stored } = JSON.parse(readFileSync(path, "utf8")) as Stored & { digest: string };
    if (stored.version !== STATE_VERSION) return lostRun(0, `its state file is not of version ${STATE_VERSION}`, now);
    return digest === digestOf(stored) ? stored : lostRun(0, "its state file is corrupt", now);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return newRun(1);
    return lostRun(0, error instanceof SyntaxError ? "its state file is corrupt" : messageOf(error), now);
  }
}
