import { setTimeout as sleep } from "node:timers/promises";
import type { Kube, Query } from "./client.ts";
import { hasCode } from "./errors.ts";
import { backoffMs } from "./retry.ts";
import { watchOnce } from "./watch.ts";

type Identity = { namespace?: string; name?: string; uid?: string; resourceVersion?: string };
export type KubeObject = { metadata?: Identity };

export type CacheOptions<T> = {
  query?: Query;
  metadataOnly?: boolean;
  /** Keeps only what is needed of an object, before it is stored or reported. */
  trim?: (object: T) => T;
  /**
   * Called once the cache shows the change, for the first list too. "deleted" carries the object's last state, or,
   * if it went while the watch was down, the last state seen. A name that comes back with a new UID is two calls.
   */
  onChange?: (object: T, type: "set" | "deleted", previous: T | undefined) => void;
  /** A list, a watch or `onChange` has failed. The cache goes on. */
  onError?: (error: unknown) => void;
  /** The shortest life of one watch. A link that has gone silent is noticed within 2.5 times this. */
  watchSeconds?: number;
};

export type Cache<T> = {
  /** Resolves after the first list, however many tries that takes. */
  synced: Promise<void>;
  get(namespace: string | undefined, name: string): T | undefined;
  list(namespace?: string): T[];
  stop(): void;
};

type Entry<T> = { identity: Identity; object: T };

const MAX_BACKOFF_MS = 5000;
/** A watch that lasted this long was sound, whatever ended it. */
const SOUND_WATCH_MS = 1000;

export function watchCache<T extends KubeObject>(kube: Kube, path: string, options: CacheOptions<T> = {}): Cache<T> {
  const { query, metadataOnly, trim = (object) => object, onChange, onError, watchSeconds = 20 } = options;
  const abort = new AbortController();
  const { signal } = abort;
  let entries = new Map<string, Entry<T>>();

  function entryOf(object: T): Entry<T> {
    const { namespace, name, uid, resourceVersion } = object.metadata ?? {};
    return { identity: { namespace, name, uid, resourceVersion }, object: trim(object) };
  }

  function report(object: T, type: "set" | "deleted", previous: T | undefined): void {
    if (signal.aborted) return;
    try {
      // An async handler fits the type as well.
      Promise.resolve(onChange?.(object, type, previous)).catch((error: unknown) => onError?.(error));
    } catch (error) {
      onError?.(error);
    }
  }

  async function relist(): Promise<string> {
    const { items, resourceVersion } = await kube.snapshot<T>(path, query, { metadataOnly, signal });
    const before = entries;
    entries = new Map(items.map(entryOf).map((entry) => [keyOf(entry.identity), entry]));
    for (const [key, old] of before) {
      if (entries.get(key)?.identity.uid === old.identity.uid) continue;
      before.delete(key);
      report(old.object, "deleted", old.object);
    }
    for (const [key, { identity, object }] of entries) {
      const old = before.get(key);
      if (!old || old.identity.resourceVersion !== identity.resourceVersion) report(object, "set", old?.object);
    }
    return resourceVersion;
  }

  function store(object: T, deleted: boolean): void {
    const entry = entryOf(object);
    const key = keyOf(entry.identity);
    const previous = entries.get(key)?.object;
    if (deleted) entries.delete(key);
    else entries.set(key, entry);
    report(entry.object, deleted ? "deleted" : "set", previous);
  }

  async function follow(onSynced: () => void): Promise<void> {
    let resourceVersion: string | undefined;
    for (let failures = 0; !signal.aborted;) {
      let watchedAtMs = Infinity;
      try {
        resourceVersion ??= await relist();
        onSynced();
        watchedAtMs = performance.now();
        const seconds = Math.round(watchSeconds * (1 + Math.random()));
        await watchOnce<T>(kube, path, { query, metadataOnly, resourceVersion, seconds, signal }, (event) => {
          if (event.type !== "BOOKMARK") store(event.object, event.type === "DELETED");
          resourceVersion = event.object.metadata?.resourceVersion;
        });
      } catch (error) {
        // 410: the server has forgotten our version. 504: it has never heard of it, as after a restore.
        if (hasCode(error, 410, 504)) resourceVersion = undefined;
        if (!signal.aborted && !hasCode(error, 410)) onError?.(error);
      }
      failures = performance.now() - watchedAtMs >= SOUND_WATCH_MS ? 0 : failures + 1;
      await sleep(backoffMs(failures, MAX_BACKOFF_MS), undefined, { signal }).catch(() => {});
    }
  }

  return {
    synced: new Promise((resolve) => void follow(resolve)),
    get: (namespace, name) => entries.get(keyOf({ namespace, name }))?.object,
    list: (namespace) =>
      [...entries.values()]
        .filter(({ identity }) => namespace === undefined || identity.namespace === namespace)
        .map(({ object }) => object),
    stop: () => abort.abort(),
  };
}

function keyOf({ namespace, name }: Identity): string {
  return `${namespace ?? ""}/${name}`;
}
