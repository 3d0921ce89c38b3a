// Judges a run of the mesh from outside: by the API server's audit log and the kubelet's pod status alone.
// It knows only Lease locks, and takes every Lease that a recorded pod writes for one.
import { type AuditEvent, isLeaseWrite, writesOf } from "./calls.ts";
import { downTogether, type Outage, outagesOf, type PodRecord, SECOND } from "./lives.ts";
import { type Handover, handoversOf, type Term, termsOf } from "./terms.ts";
import type { Violation } from "./violation.ts";
import { type LedWrite, type Stint, stintsOf, twoWriters, underTerms, type Unit } from "./writers.ts";

export type Evidence = { audit: AuditEvent[]; pods: PodRecord[] };

export type JudgeOptions = {
  /** What may have only one writer. The default is a namespace. */
  by?: Unit;
  /** Restarts and handovers before this time are left out. Writes are always judged. */
  since?: number;
  /** Pods that the test itself brings down, which may therefore be down beside another. */
  faulty?: string[];
};

export type Restart = Outage & { wasLeader: boolean };

export type Verdict = {
  violations: Violation[];
  terms: Term[];
  /** Those made under a Lease, without the writes of the Lease itself. */
  writes: LedWrite[];
  stints: Stint[];
  /** Oldest first. */
  restarts: Restart[];
  handovers: Handover[];
};

export function judge({ audit, pods }: Evidence, options: JudgeOptions = {}): Verdict {
  const { by = "namespace", since = 0, faulty = [] } = options;
  const attempts = writesOf(audit, new Map(pods.map(({ uid, name }) => [uid, name])));
  const outages = outagesOf(pods);
  const { terms, violations: ofLeases } = termsOf(attempts, outages);
  const work = attempts.filter((write) => !isLeaseWrite(write));
  const { led, violations: ofWrites } = underTerms(work, terms, outages);
  const stints = stintsOf(led, by);
  const recent = outages.filter(({ downAt }) => downAt >= since - (since % 1000));
  return {
    violations: [
      ...gapsInEvidence(pods, led),
      ...ofLeases,
      ...ofWrites,
      ...twoWriters(stints, outages, by),
      ...downTogether(recent.filter(({ pod }) => !faulty.includes(pod))),
    ],
    terms,
    writes: led,
    stints,
    restarts: recent.map((outage) => ({ ...outage, wasLeader: terms.some((term) => wonIn(outage, term)) })),
    handovers: handoversOf(terms).filter(({ at }) => at >= since),
  };
}

function wonIn({ uid, livedFrom, downAt }: Outage, term: Term): boolean {
  return term.uid === uid && term.renewals.some((at) => livedFrom + SECOND <= at && at < downAt);
}

/** An empty log breaks no rule, and must not pass for that. */
function gapsInEvidence(pods: PodRecord[], writes: LedWrite[]): Violation[] {
  const gaps = pods
    .filter(({ lives, restartCount }) => restartCount > 0 && lives.length <= restartCount)
    .map(
      ({ name, lives, restartCount }) =>
        `${name} restarted ${restartCount} times, but has ${lives.length} lives on record`,
    );
  if (!pods.some(({ lives }) => lives.length > 0)) gaps.push("no controller container was seen to run");
  if (!writes.some(({ succeeded }) => succeeded)) gaps.push("the audit log shows no write by a leader");
  return gaps.map((message) => ({ rule: "NoEvidence", message }));
}
