// Who held which Lease when, from the Lease writes that the API server accepted.
import { isLeaseWrite, type Write } from "./calls.ts";
import { type Outage, SECOND } from "./lives.ts";
import { clock, type Violation } from "./violation.ts";

export type Term = {
  /** `namespace/name` */
  lock: string;
  pod: string;
  uid: string;
  holder: string;
  durationMs: number;
  from: number;
  /** Every accepted write, the first one included. */
  renewals: number[];
  /** A release, another holder, or expiry. */
  until: number;
};

export type Handover = { lock: string; from: string; to: string; at: number; gapMs: number };

type LeaseSpec = { holderIdentity?: string | null; leaseDurationSeconds?: number };
type PatchOperation = { op: string; path: string; value?: unknown };

export function termsOf(writes: Write[], outages: Outage[]): { terms: Term[]; violations: Violation[] } {
  const terms: Term[] = [];
  const violations: Violation[] = [];
  for (const write of writes.filter((it) => isLeaseWrite(it) && it.succeeded)) {
    const { at, pod, uid } = write;
    const lock = `${write.namespace}/${write.name}`;
    const last = terms.findLast((term) => term.lock === lock);
    const current = last && at < last.until ? last : undefined;
    const spec = specOf(write);
    // A patch that leaves the holder alone renews for the holder, and means nothing from anyone else.
    if (spec.holderIdentity === undefined && last?.uid !== uid) continue;
    const holder = spec.holderIdentity === undefined ? last?.holder : spec.holderIdentity;
    const durationMs = spec.leaseDurationSeconds ? spec.leaseDurationSeconds * SECOND : (last?.durationMs ?? 0);

    if (holder && write.byProxy) {
      violations.push({
        rule: "ProxyTookLease",
        message: `the proxy of ${pod} wrote a holder into ${lock} at ${clock(at)}`,
      });
    }
    if (!holder && current && current.uid !== uid) {
      violations.push({
        rule: "ForeignRelease",
        message: `${pod} released ${lock} at ${clock(at)}, which ${current.pod} held`,
      });
    }
    // Some electors keep their identity over a restart. The new container's term is a new one all the same.
    // Within the second of the restart, a write may still be the old container's.
    const restarted = outages.some(
      (it) => it.uid === uid && (current?.from ?? at) < it.downAt && it.upAt + SECOND <= at,
    );
    if (current?.uid === uid && current.holder === holder && !restarted) {
      current.renewals.push(at);
      current.until = at + durationMs;
      continue;
    }
    if (current) current.until = at;
    if (holder) terms.push({ lock, pod, uid, holder, durationMs, from: at, renewals: [at], until: at + durationMs });
  }
  return { terms, violations };
}

/** A null holder is a release, and an undefined one is left as it was. */
function specOf({ verb, body }: Write): LeaseSpec {
  if (verb === "delete") return { holderIdentity: null };
  if (Array.isArray(body)) {
    const changes = (body as PatchOperation[]).filter(({ op }) => op !== "test");
    return changes.reduce<LeaseSpec>((spec, { path, value = null }) => {
      if (path === "/spec") return { holderIdentity: null, ...(value as LeaseSpec) };
      return path.startsWith("/spec/") ? { ...spec, [path.slice("/spec/".length)]: value } : spec;
    }, {});
  }
  const spec = (body as { spec?: LeaseSpec } | undefined)?.spec;
  return verb === "patch" ? { ...spec } : { holderIdentity: null, ...spec };
}

export function lastRenewal(term: Term): number {
  return term.renewals.at(-1) ?? term.from;
}

/** From each leader's last renewal to its successor's first. */
export function handoversOf(terms: Term[]): Handover[] {
  return terms.flatMap((next, index) => {
    const { lock, from: at } = next;
    const last = terms.slice(0, index).findLast((term) => term.lock === lock);
    return last ? [{ lock, from: last.pod, to: next.pod, at, gapMs: at - lastRenewal(last) }] : [];
  });
}
