// Runs "npm ci" unless node_modules is what the lock file describes, so that a fresh clone needs no other step.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";

const packagesIn = (file) => (existsSync(file) ? JSON.parse(readFileSync(file, "utf8")).packages : {});

// npm keeps a lock file of its own for what it installed.
const installed = packagesIn("node_modules/.package-lock.json");
const outOfDate = Object.entries(packagesIn("package-lock.json")).some(([path, wanted]) => {
  if (path === "") return false;
  return path in installed ? installed[path].version !== wanted.version : !wanted.optional;
});

if (outOfDate) {
  console.error("Installing the npm dependencies");
  // Under "npm run -s", npm would inherit the silence and fail without a word.
  const flags = ["--include=dev", "--no-audit", "--no-fund", "--loglevel=error"];
  process.exitCode = spawnSync("npm", ["ci", ...flags], { stdio: "inherit" }).status ?? 1;
}
