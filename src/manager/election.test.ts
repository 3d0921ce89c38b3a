import { expect, it } from "vitest";
import { claimed, type LeaseSpec, mayClaim } from "./election.ts";

const theirs = { holderIdentity: "other", leaseDurationSeconds: 15, renewTime: "2000-01-01T00:00:00.000000Z" };

it.each<[string, LeaseSpec, number, boolean]>([
  ["takes a free Lease at once", { leaseDurationSeconds: 15 }, 0, true],
  ["renews its own", { ...theirs, holderIdentity: "me" }, 0, true],
  ["waits out the holder's whole duration, however old its renewTime", theirs, 15_000, false],
  ["takes a Lease that has not changed for longer", theirs, 15_001, true],
])("%s", (_behaviour, spec, unchangedForMs, may) => expect(mayClaim(spec, "me", unchangedForMs)).toBe(may));

const NOW = "2030-01-01T00:00:00.123000Z";

it.each<[string, LeaseSpec, LeaseSpec]>([
  ["a first claim is no transition", {}, { acquireTime: NOW, leaseTransitions: 0 }],
  ["a takeover is one", { ...theirs, leaseTransitions: 2 }, { acquireTime: NOW, leaseTransitions: 3 }],
  ["a renewal moves only renewTime", { holderIdentity: "me", acquireTime: "then" }, { acquireTime: "then" }],
])("%s", (_behaviour, spec, rest) => {
  const expected = { holderIdentity: "me", leaseDurationSeconds: 4, renewTime: NOW, ...rest };
  expect(claimed(spec, "me", 4, new Date(NOW))).toEqual(expected);
});
