// Readings of a verdict that many tests share.

/** Waits until every tenant is served, and returns the name of the Lease under which each was last written. */
export async function owners(s) {
  await s.served();
  const prefix = s.tenant("");
  const writes = (await s.judge()).writes.filter(
    ({ succeeded, namespace }) => succeeded && namespace.startsWith(prefix),
  );
  return Object.fromEntries(
    writes.map(({ namespace, term }) => [namespace.slice(prefix.length), term.lock.split("/")[1]]),
  );
}

/** Waits for `count` pods, a Ready app and a served tenant, with the controllers writing from then on. */
export async function steady(s, count: number) {
  const pods = await s.podsReady(count);
  await s.rolledOut();
  await s.served();
  s.startWork();
  return pods;
}

export const names = (pods) => pods.map(({ metadata }) => metadata.name).sort();
export const uids = (pods) => pods.map(({ metadata }) => metadata.uid).sort();
/** A pod is named once for each of its restarts. */
export const restarted = ({ restarts }) => restarts.map(({ pod }) => pod).sort();
export const condition = (app, type: string) => app.status?.conditions?.find((it) => it.type === type);
