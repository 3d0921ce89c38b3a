// Bundles the one entry point. Each part is a chunk of its own, so the sidecar loads only what it uses.
import { rm } from "node:fs/promises";
import { isBuiltin } from "node:module";
import { build } from "esbuild";

const outdir = process.argv[2] ?? "dist";

/**
 * To import a built-in module, Node reads every one of its exports, and so loads what they would load lazily: for
 * node:http, a whole WebSocket client. `require` reads none.
 */
const requireBuiltins = {
  name: "require-builtins",
  setup(bundler) {
    bundler.onResolve({ filter: /^(node:)?[\w/]+$/ }, ({ path, kind }) =>
      kind === "import-statement" && isBuiltin(path) ? { path, namespace: "builtin" } : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: "builtin" }, ({ path }) => ({
      contents: `module.exports = require(${JSON.stringify(path)});`,
    }));
  },
};

await rm(outdir, { recursive: true, force: true });
await build({
  entryPoints: { ctrlmesh: "src/cli/main.ts" },
  outdir,
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20.19",
  plugins: [requireBuiltins],
  // V8 keeps the source in memory. Names stay, for stack traces.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  // The CommonJS dependencies call require().
  banner: { js: 'import { createRequire as $require } from "node:module"; const require = $require(import.meta.url);' },
  logLevel: "warning",
});
