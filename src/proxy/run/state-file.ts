import { loadSealed, saveSealed } from "../sealed-file.ts";
import { lostRun, newRun, STATE_VERSION, type Now, type Stored } from "./state.ts";

export function saveState(path: string, stored: Stored): void {
  saveSealed(path, stored);
}

/** A file that cannot be trusted gives a run that is lost. Its number, 0, asks the manager for the true one. */
export function loadState(path: string, now: Now): Stored {
  const loaded = loadSealed<Stored>(path, STATE_VERSION);
  if (!loaded) return newRun(1);
  return "value" in loaded ? loaded.value : lostRun(0, loaded.fault, now);
}
