import { describe, expect, it } from "vitest";
import { BUGS } from "./bugs.ts";
import { load } from "./load.ts";

const SCHEDULES = 2_000;
const { search, explain, simulate, drawSchedule } = await load();

describe("the simulation", () => {
  it(`keeps promises 1 to 6, and ends every roll, in ${SCHEDULES} schedules`, () => {
    const { totals, failures } = search({ from: 1, count: SCHEDULES });
    if (failures.length > 0) expect.fail(explain(failures[0].seed));
    expect(totals.orders).toBeGreaterThan(SCHEDULES);
    expect(totals.writes).toBeGreaterThan(20 * SCHEDULES);
    expect(totals.excused).toBeLessThan(totals.writes / 100);
  });

  it("tells the same story each time for one seed", () => {
    const [first, second] = [[], []];
    simulate(drawSchedule(7), first);
    simulate(drawSchedule(7), second);
    expect(first.length).toBeGreaterThan(10);
    expect(second).toEqual(first);
  });

  it.each(BUGS.filter(({ seed }) => seed))("catches $name", async ({ edits, promises, seed }) => {
    const { failures } = (await load(edits)).search({ from: seed, count: 10_000 });
    expect(failures).toHaveLength(1);
    expect(promises).toContain(failures[0].promise);
    expect(simulate(drawSchedule(failures[0].seed)).failure).toBeUndefined();
  });

  it("prints a failure's seed, and a trace with fewer faults", async () => {
    const buggy = await load(BUGS[0].edits);
    const [{ seed }] = buggy.search({ from: BUGS[0].seed, count: 1_000 }).failures;
    const text = buggy.explain(seed);
    const [, kept, drawn] = /Faults \((\d+) of (\d+)\)/.exec(text);
    expect(text).toContain(`Seed ${seed} breaks promise 2`);
    expect(text).toMatch(/lock controller.*: pod-/);
    expect(Number(kept)).toBeLessThan(Number(drawn));
  });

  it("refuses to seed a bug whose line has changed", async () => {
    const edit = { file: "src/proxy/run/fence.ts", from: "no such line", to: "" };
    await expect(load([edit])).rejects.toThrow('does not have exactly one "no such line"');
  });
});
