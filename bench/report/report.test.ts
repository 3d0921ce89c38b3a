import { expect, it } from "vitest";
import { interleave, quantile } from "../stats.ts";
import { chartOf } from "./chart.ts";
import { isMet, row } from "./row.ts";
import { cellsOf } from "./table.ts";

it.each([
  ["meets a ceiling by its median", { limit: 2 }, true],
  ["misses a ceiling below its median", { limit: 1.9 }, false],
  ["misses a ceiling for every sample by its largest", { limit: 8, always: true }, false],
  ["meets a floor by its median", { limit: 2, atLeast: true }, true],
  ["misses a floor for every sample by its smallest", { limit: 2, atLeast: true, always: true }, false],
  ["misses a target on a series that it lacks", { limit: 100, series: "other" }, false],
  ["misses a target that could not be measured", { limit: NaN }, false],
])("a row %s", (_behaviour, bound, met) => {
  const target = { series: "sidecar", ...bound };
  expect(isMet(row("x", "ms", { sidecar: [9, 1, 2] }), target)).toBe(met);
});

it("shows a miss in the table and the chart", () => {
  const missed = row("a < b", "ms", { nginx: [1], sidecar: [3, 4, 8] }, { series: "sidecar", limit: 2 });
  expect(cellsOf([missed])[1]).toEqual(["a < b, ms", "sidecar 4 (3 to 8)", "≤ 2", "MISSED", "nginx 1"]);
  expect(chartOf([missed])).toContain("a &lt; b, ms: missed");
});

it("interpolates a quantile, and refuses to make one up", () => {
  expect(quantile([40, 10, 30, 20], 0.5)).toBe(25);
  expect(() => quantile([], 0.5)).toThrow("nothing was measured");
});

it("drops the warm-up round, and starts each round with the next contender", async () => {
  let turn = 0;
  expect(await interleave([{ name: "a" }, { name: "b" }], 2, async () => turn++)).toEqual({ a: [3, 4], b: [2, 5] });
});
