import { constants } from "node:os";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/** A shell's exit status for a process that a signal ended. */
export function statusOf(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal];
}

/** Turns Ctrl-C into an abort, gives `work` the time to clean up, and then exits as the signal would have. */
export async function interruptible(work: (signal: AbortSignal) => Promise<void>): Promise<void> {
  const controller = new AbortController();
  const abort = (name: NodeJS.Signals): void => controller.abort(name);
  for (const name of SIGNALS) process.on(name, abort);
  try {
    await work(controller.signal);
  } finally {
    if (controller.signal.aborted) process.exit(statusOf(controller.signal.reason as NodeJS.Signals));
    for (const name of SIGNALS) process.off(name, abort);
  }
}
