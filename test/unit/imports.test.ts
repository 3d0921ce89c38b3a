// The shape of the import graph, read from the bundler.
import { build } from "esbuild";
import { expect, it } from "vitest";

const { metafile } = await build({
  entryPoints: ["src/cli/main.ts"],
  bundle: true,
  write: false,
  metafile: true,
  format: "esm",
  platform: "node",
  packages: "external",
});

const MAY_IMPORT = {
  api: [],
  pki: ["api"],
  kube: ["api"],
  proxy: ["api"],
  init: ["api", "pki"],
  webhook: ["api"],
  manager: ["api", "kube", "pki", "webhook"],
};

it.each(Object.entries(MAY_IMPORT))("%s imports only %j", (folder, allowed) => {
  const files = Object.entries(metafile.inputs).filter(([path]) => path.startsWith(`src/${folder}/`));
  const imported = files.flatMap(([, { imports }]) =>
    imports.flatMap(({ path }) => /^src\/(\w+)/.exec(path)?.[1] ?? []),
  );
  expect(files.length).toBeGreaterThan(0);
  expect(imported.filter((name) => name !== folder && !allowed.includes(name))).toEqual([]);
});

it("keeps heavy packages out of the sidecar", () => {
  const reached = new Set(["src/proxy/main.ts"]);
  for (const path of reached) for (const next of metafile.inputs[path]?.imports ?? []) reached.add(next.path);
  const packages = [...reached].filter((path) => !/^(src\/|node:|package\.json)/.test(path));
  expect(packages).toContain("http-proxy");
  expect(packages.filter((name) => !/^(http-proxy|pino|prom-client|lru-cache)($|\/)/.test(name))).toEqual([]);
});
