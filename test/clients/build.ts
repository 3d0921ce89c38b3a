// Toolchains and layers, each made once and kept in the sandbox's cache.
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { cp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { dirname, relative } from "node:path";
import { execa } from "execa";
import { makeLayer } from "../../src/sandbox/images.ts";
import { CACHE, TOOLS } from "../../src/sandbox/paths.ts";
import { outside, ROOT } from "../support/commands.ts";

/** Raise it when a layer is to be made in another way from the same inputs. */
const RECIPES = 1;

export const CLIENTS_CACHE = `${CACHE}/clients`;
export const PROGRAMS = `${ROOT}/test/clients/programs`;

/** With a way out to the registries, and yielding to the cluster, whose probes and Leases need the processor. */
export function run(command: string[], options = {}) {
  return outside(["nice", "-n", "19", ...command], { stdin: "ignore", ...options });
}

/** The folder in which these conda-forge packages are installed. */
export async function conda(packages: string[]) {
  const prefix = `${CLIENTS_CACHE}/${packages.join("_").replaceAll("=", "-")}`;
  const complete = `${prefix}/.complete`;
  if (existsSync(complete)) return prefix;
  await rm(prefix, { recursive: true, force: true });
  const where = ["--root-prefix", `${CACHE}/mamba`, "--prefix", prefix];
  await run(["micromamba", "create", "--yes", ...where, "--override-channels", "-c", "conda-forge", ...packages]);
  await writeFile(complete, "");
  return prefix;
}

/** Every file of one program, as an input of `cachedLayer`. */
export async function sourcesOf(program: string) {
  const files = (await readdir(`${PROGRAMS}/${program}`)).sort();
  return Promise.all(files.map((file) => readFile(`${PROGRAMS}/${program}/${file}`, "utf8")));
}

/** Made again only when `inputs` change. */
export async function cachedLayer(name: string, inputs: string[], fill: (root: string) => Promise<unknown>) {
  const key = createHash("sha256").update(JSON.stringify([RECIPES, inputs]));
  // Beside the sandbox's own layers, which containerd does not import twice.
  const tar = `${TOOLS}/layers/${name}-${key.digest("hex").slice(0, 12)}.tar`;
  if (!existsSync(`${tar}.json`)) {
    console.warn(`Building ${name}, which is then kept in ${CACHE}.`);
    await writeFile(`${tar}.json`, JSON.stringify(await makeLayer(tar, fill)));
  }
  return JSON.parse(await readFile(`${tar}.json`, "utf8"));
}

/** Copies the paths in `from` that `wanted` matches and `unwanted` does not. A folder must match for its files to. */
export function copyPart(from: string, to: string, wanted: RegExp, unwanted: RegExp) {
  const filter = (path: string) => path === from || (wanted.test(relative(from, path)) && !unwanted.test(path));
  return cp(from, to, { recursive: true, verbatimSymlinks: true, filter });
}

/** conda-forge's programs take the C library from the system. They load parts of it late, where ldd does not look. */
export function glibcLayer() {
  return cachedLayer("glibc", [], async (root) => {
    const linked = (await execa("ldd", ["/bin/sh"])).stdout.match(/\/\S+/g);
    const folder = dirname(linked.find((path) => path.endsWith("/libc.so.6")));
    const parts = ["libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1", "libutil.so.1"];
    for (const path of [...linked, ...parts.map((part) => `${folder}/${part}`)]) {
      await cp(path, root + path, { dereference: true });
    }
  });
}
