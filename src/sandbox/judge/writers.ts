// Who wrote where, and under which term.
import type { Write } from "./calls.ts";
import { type Outage, SECOND } from "./lives.ts";
import { lastRenewal, type Term } from "./terms.ts";
import { clock, type Violation } from "./violation.ts";

export type Unit = "namespace" | "object";
export type LedWrite = Write & { term: Term };

/** An unbroken series of writes in one namespace, or to one object, under one term. */
export type Stint = { scope: string; term: Term; first: number; last: number; writes: number };

export function underTerms(
  writes: Write[],
  terms: Term[],
  outages: Outage[],
): { led: LedWrite[]; violations: Violation[] } {
  const led: LedWrite[] = [];
  const strays = new Map<string, Write[]>();
  for (const write of writes) {
    const { uid, at } = write;
    // A new container cannot lead on what the last one won.
    const bornAt = outages.findLast((outage) => outage.uid === uid && outage.upAt + SECOND <= at)?.upAt ?? 0;
    const term = terms.findLast(
      (it) => it.uid === uid && at < it.until && it.renewals.some((renewal) => bornAt <= renewal && renewal <= at),
    );
    if (term) led.push({ ...write, term });
    else strays.set(uid, [...(strays.get(uid) ?? []), write]);
  }
  const violations = [...strays.values()].flatMap((all) =>
    all.slice(0, 1).map(({ pod, verb, resource, namespace, name, at }): Violation => ({
      rule: "WriteWithoutLease",
      message: `${pod} held no Lease for ${all.length} of its writes, first ${verb} ${resource} ${namespace}/${name} at ${clock(at)}`,
    })),
  );
  return { led, violations };
}

export function stintsOf(writes: LedWrite[], unit: Unit): Stint[] {
  const stints: Stint[] = [];
  const open = new Map<string, Stint>();
  for (const { namespace, group, resource, name, term, at } of writes) {
    const byObject = unit === "object" || namespace === "";
    // The log has no name for a create that failed before the server made one up.
    if (byObject && name === "") continue;
    const scope = byObject ? [group, resource, namespace, name].filter(Boolean).join("/") : namespace;
    let stint = open.get(scope);
    if (stint?.term !== term) {
      stint = { scope, term, first: at, last: at, writes: 0 };
      open.set(scope, stint);
      stints.push(stint);
    }
    stint.last = at;
    stint.writes += 1;
  }
  return stints;
}

/** At most one violation for each scope. */
export function twoWriters(stints: Stint[], outages: Outage[], unit: Unit): Violation[] {
  return [...new Set(stints.map(({ scope }) => scope))].flatMap((scope): Violation[] => {
    const here = stints.filter((stint) => stint.scope === scope);
    // Labels can move an object between two live leaders. A namespace moves only by restarts.
    const cause = cameBack(here, outages) ?? (unit === "namespace" ? ledTogether(here) : undefined);
    return cause === undefined ? [] : [{ rule: "TwoWriters", message: `${scope} had two writers: ${cause}` }];
  });
}

/** A wrote, then a holder of another lock, then A again, in the same term or with no restart in between. */
function cameBack(stints: Stint[], outages: Outage[]): string | undefined {
  for (const [index, again] of stints.entries()) {
    const earlier = stints.slice(0, index);
    const before = earlier.findLast(({ term }) => term.uid === again.term.uid);
    if (before === undefined) continue;
    const other = earlier.slice(earlier.indexOf(before) + 1).find(({ term }) => term.lock !== before.term.lock);
    const restarted = outages.some(
      ({ uid, downAt }) => uid === again.term.uid && before.last < downAt + SECOND && downAt <= again.first,
    );
    if (other && (before.term === again.term || !restarted)) {
      return `${told(again.term)} wrote at ${clock(before.last)} and ${clock(again.first)}, and ${told(other.term)} at ${clock(other.first)}`;
    }
  }
  return undefined;
}

/** A run's view is fixed, so two leaders that ever wrote here both saw it for as long as they were active. */
function ledTogether(stints: Stint[]): string | undefined {
  for (const [index, a] of stints.entries()) {
    for (const b of stints.slice(index + 1)) {
      const from = Math.max(a.term.from, b.term.from);
      const until = Math.min(activeUntil(a), activeUntil(b));
      if (a.term.lock !== b.term.lock && from < until) {
        return `${told(a.term)} and ${told(b.term)} both wrote there, and both led from ${clock(from)} to ${clock(until)}`;
      }
    }
  }
  return undefined;
}

/** Not the end of the term: a Lease outlasts a holder that died. */
function activeUntil({ term, last }: Stint): number {
  return Math.max(last, lastRenewal(term));
}

function told({ pod, lock }: Term): string {
  return `${pod} (${lock})`;
}
