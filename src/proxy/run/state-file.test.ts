import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, it } from "vitest";
import { loadState, saveState } from "./state-file.ts";
import { newRun } from "./state.ts";

const folder = mkdtempSync(join(tmpdir(), "state-"));
const path = join(folder, "state.json");
const NOW = { wallMs: 5, monotonicMs: 0 };
const stored = { ...newRun(7), admitted: true, order: undefined, assignment: { subset: "x", specHash: "h" } };
afterAll(() => rmSync(folder, { recursive: true }));

it("starts run 1 when there is no file, and goes on from one that it saved", () => {
  expect(loadState(join(folder, "none"), NOW)).toEqual(newRun(1));
  saveState(path, stored);
  expect(loadState(path, NOW)).toEqual(stored);
});

it("does not take a file that has gone missing for a new pod", () => {
  saveState(path, stored);
  rmSync(path);
  expect(loadState(path, NOW)).toMatchObject({ run: 0, lost: "its state file is missing" });
});

it.each([
  ["cut short", (text) => text.slice(0, 40), "corrupt"],
  ["empty", () => "", "corrupt"],
  ["changed, but still JSON", (text) => text.replace('"run":7', '"run":6'), "corrupt"],
  ["of a later version", (text) => text.replace('"version":1', '"version":2'), "version"],
])("orders a restart, and says why, for a file that is %s", (_case, spoil, why) => {
  saveState(path, stored);
  writeFileSync(path, spoil(readFileSync(path, "utf8")));
  expect(loadState(path, NOW)).toMatchObject({
    run: 0,
    admitted: false,
    order: { atMs: 5 },
    lost: expect.stringContaining(why),
  });
});
