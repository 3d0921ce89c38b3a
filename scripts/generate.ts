import { writeFile } from "node:fs/promises";
import { GENERATED } from "./chart.ts";

for (const { path, make } of GENERATED) await writeFile(path, await make());
