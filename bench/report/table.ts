import type { Spread } from "../stats.ts";
import { figure, isMet, type Row, type Target } from "./row.ts";

function spreadText({ median, min, max, samples }: Spread): string {
  return samples > 1 ? `${figure(median)} (${figure(min)} to ${figure(max)})` : figure(median);
}

function targetText({ limit, atLeast, always, basis }: Target): string {
  const bound = basis ?? figure(limit);
  return `${atLeast ? "≥" : "≤"} ${bound}${always ? ", each" : ""}`;
}

/** The series that a target is about comes first; the others are there to compare it with. */
export function cellsOf(rows: Row[]): string[][] {
  const lines = rows.map((row) => {
    const { name, unit, series, target } = row;
    const names = Object.keys(series);
    const main = target?.series ?? names.at(-1);
    const cell = (label: string): string =>
      `${names.length > 1 ? `${label} ` : ""}${spreadText(series[label] as Spread)}`;
    const others = names.filter((label) => label !== main).map(cell);
    const verdict = target ? [targetText(target), isMet(row, target) ? "met" : "MISSED"] : ["", ""];
    return [`${name}, ${unit}`, cell(main ?? ""), ...verdict, others.join("; ")];
  });
  return [["Measure", "Median (range)", "Target", "Verdict", "Compared with"], ...lines];
}

export function markdownOf(rows: Row[]): string {
  const [head = [], ...body] = cellsOf(rows);
  return [head, head.map(() => "-"), ...body].map((cells) => `| ${cells.join(" | ")} |\n`).join("");
}
