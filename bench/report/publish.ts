// Puts one measure's rows into the JSON, and draws the page's table and chart again from all of it.
import { existsSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { cpus, totalmem } from "node:os";
import { format, resolveConfig } from "prettier";
import { CONDA_PACKAGES } from "../../src/sandbox/paths.ts";
import { chartOf } from "./chart.ts";
import type { Row } from "./row.ts";
import { markdownOf } from "./table.ts";

type Results = Record<string, { machine: string; rows: Row[] } | undefined>;

const [DATA, CHART, PAGE] = ["docs/benchmarks.json", "docs/benchmarks.svg", "docs/benchmarks.md"];
const GENERATED = /(?<=<!-- results -->\n)[^]*(?=<!-- end of results -->)/;

function machine(): string {
  const versions = CONDA_PACKAGES.join(", ").replaceAll("=", " ");
  return `${cpus().length} cores of ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB; ${versions}`;
}

export async function publish(measure: string, rows: Row[], order: string[]): Promise<void> {
  const known = existsSync(DATA) ? (JSON.parse(await readFile(DATA, "utf8")) as Results) : {};
  known[measure] = { machine: machine(), rows };
  const results: Results = Object.fromEntries(order.map((name) => [name, known[name]]));
  const rounded = (_key: string, value: unknown): unknown =>
    typeof value === "number" ? Number(value.toPrecision(6)) : value;
  await writeFile(DATA, `${JSON.stringify(results, rounded, 2)}\n`);

  const all = Object.values(results).flatMap((result) => result?.rows ?? []);
  await writeFile(CHART, chartOf(all));
  const machines = new Set(Object.values(results).flatMap((result) => result?.machine ?? []));
  const section = `\n${markdownOf(all)}\nMeasured on ${[...machines].join(", and on ")}.\n\n`;
  const page = (await readFile(PAGE, "utf8")).replace(GENERATED, () => section);
  await writeFile(PAGE, await format(page, { ...(await resolveConfig(PAGE)), filepath: PAGE }));
}
