// Bundles the models with the product's source. A bug is seeded on the way, so the product needs no switch for it.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { relative } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** Gives the exports of search.ts. Each edit replaces the one place in `file` that reads `from`. */
export async function load(edits = []) {
  const left = new Set(edits);
  const seedBugs = ({ path }) => {
    let contents = readFileSync(path, "utf8");
    for (const edit of edits.filter(({ file }) => file === relative(ROOT, path))) {
      const parts = contents.split(edit.from);
      if (parts.length === 2) left.delete(edit);
      contents = parts.join(edit.to);
    }
    return { contents, loader: "ts" };
  };
  const { outputFiles } = await build({
    entryPoints: [`${ROOT}test/simulation/search.ts`],
    bundle: true,
    write: false,
    format: "cjs",
    platform: "node",
    packages: "external",
    plugins: [{ name: "seed-bugs", setup: (bundler) => bundler.onLoad({ filter: /\.ts$/ }, seedBugs) }],
  });
  for (const { file, from } of left) {
    throw new Error(`${file} does not have exactly one "${from}". Bring test/simulation/bugs.ts up to date.`);
  }
  const module = {};
  new Function("module", "require", outputFiles[0].text)(module, createRequire(import.meta.url));
  return module.exports;
}
