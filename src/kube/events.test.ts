import { randomUUID } from "node:crypto";
import { afterEach, beforeEach, expect, it, vi } from "vitest";
import { type EventNote, recordEvent } from "./events.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const pod = () => ({ apiVersion: "v1", kind: "Pod", metadata: { namespace: "ns", name: "p", uid: randomUUID() } });
const note = (type: EventNote["type"], message = "m"): EventNote => ({ type, reason: "R", message });
const kube: any = { create: async () => ({}) };

it.each<[string, EventNote[], boolean[]]>([
  ["records a step each time it happens", [note("Normal"), note("Normal")], [true, true]],
  ["records a repeated warning once", [note("Warning"), note("Warning"), note("Warning", "n")], [true, false, true]],
])("%s", async (_behaviour, notes, stored) => {
  const object = pod();
  expect(await Promise.all(notes.map((one) => recordEvent(kube, object, one)))).toEqual(stored);
});

it("bounds one object's Events, spares the others, and recovers", async () => {
  const noisy = pod();
  const stored = await Promise.all(Array.from({ length: 500 }, () => recordEvent(kube, noisy, note("Normal"))));
  expect(stored.filter(Boolean)).toHaveLength(200);
  expect(await recordEvent(kube, pod(), note("Normal"))).toBe(true);
  vi.advanceTimersByTime(1000);
  expect(await recordEvent(kube, noisy, note("Normal"))).toBe(true);
});

it("does not throw when the API server refuses", async () => {
  const refusing: any = { create: () => Promise.reject(new Error("forbidden")) };
  expect(await recordEvent(refusing, pod(), note("Normal"))).toBe(false);
});
