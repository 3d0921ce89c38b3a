// The package as users get it, installed outside the checkout.
import { existsSync } from "node:fs";
import { cp, mkdir, mkdtemp, rm, symlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { installMissing } from "../../src/sandbox/host.ts";
import { TOOLS_PATH } from "../../src/sandbox/paths.ts";
import { ROOT } from "../support/commands.ts";

const MINUTES = 60_000;
const folder = await mkdtemp(`${tmpdir()}/ctrlmesh-package-`);
const repository = `${folder}/repository`;

// A repository of the files as they are now, committed or not.
beforeAll(async () => {
  const { stdout } = await execa({ cwd: ROOT })`git ls-files -z --cached --others --exclude-standard`;
  for (const file of stdout.split("\0")) {
    if (file && existsSync(`${ROOT}/${file}`)) await cp(`${ROOT}/${file}`, `${repository}/${file}`);
  }
  const inRepository = execa({ cwd: repository });
  await inRepository`git init`;
  await inRepository`git add --all`;
  await inRepository`git -c user.name=test -c user.email=test@example.com commit --message=test`;
  await installMissing(console.error);
});
afterAll(() => rm(folder, { recursive: true }));

async function packed() {
  await symlink(`${ROOT}/node_modules`, `${repository}/node_modules`);
  await execa({ cwd: repository })`npm pack --pack-destination ${folder}`;
  return `${folder}/ctrlmesh-${manifest.version}.tgz`;
}

describe.each([
  ["npm pack", packed],
  ["a git URL", async () => `git+file://${repository}`],
])("from %s", (source, specifier) => {
  const cwd = `${folder}/from ${source}`;
  const run = execa({ cwd, env: { PATH: `${cwd}/node_modules/.bin:${TOOLS_PATH}:${process.env.PATH}` } });

  beforeAll(async () => {
    await mkdir(cwd);
    await run`npm install --prefix ${cwd} --no-audit --no-fund ${await specifier()}`;
  }, 10 * MINUTES);

  it.each([["ctrlmesh"], ["kubectl", "ctrlmesh"]])("%s runs it", async (program, ...args) => {
    expect((await run(program, [...args, "--version"])).stdout).toBe(manifest.version);
  });

  it("has the manifests and the chart", async () => {
    const { stdout } = await run`ctrlmesh install --print --image registry.example.com/mesh:1`;
    expect(stdout).toContain("image: registry.example.com/mesh:1");
    expect(existsSync(`${cwd}/node_modules/ctrlmesh/deploy/chart/templates/_helpers.tpl`)).toBe(true);
  });

  it("runs the demo", { timeout: 10 * MINUTES }, async () => {
    const { exitCode, all } = await run({ reject: false, all: true })`ctrlmesh demo`;
    expect(exitCode, all).toBe(0);
  });
});
