import type { ReleaseLock } from "../contract.ts";
import type { Upstream } from "../wire/upstream.ts";

export type ReleaserOptions = { upstream: Upstream; readToken: () => string | Promise<string> };

export function createReleaser(_options: ReleaserOptions): ReleaseLock {
  return () => Promise.resolve(false);
}
