import pRetry from "p-retry";
import { hasCode, KubeError } from "./errors.ts";

const ATTEMPTS = 7;

/**
 * Does `attempt` again when it loses a race (409: Conflict or AlreadyExists), for 3 s or so in all.
 * An attempt must read, decide and write afresh: what it read last time is known to be out of date.
 */
export async function retryOnConflict<T>(what: string, attempt: (attemptNumber: number) => Promise<T>): Promise<T> {
  try {
    return await pRetry(attempt, {
      retries: ATTEMPTS - 1,
      minTimeout: 25,
      randomize: true,
      shouldRetry: ({ error }) => hasCode(error, 409),
    });
  } catch (error) {
    if (!hasCode(error, 409)) throw error;
    const message = `${what} was changed by someone else ${ATTEMPTS} times in a row: ${error.message}`;
    throw new KubeError(409, "Contended", message, { cause: error });
  }
}

/** The wait after so many failures in a row: it doubles up to `maxMs`, and is spread so that replicas drift apart. */
export function backoffMs(failures: number, maxMs: number): number {
  return Math.min(maxMs, 100 * 2 ** failures) * (0.5 + Math.random() / 2);
}
