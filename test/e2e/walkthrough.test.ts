import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { execa } from "execa";
import { expect, it } from "vitest";
import { kubectl, ROOT } from "../support/index.ts";

it("runs every command of the canary walk-through, and gets the output that it shows", async (context) => {
  const page = await readFile(`${ROOT}/docs/canary.md`, "utf8");
  const blocks = [...page.matchAll(/^```(sh|text)\n(.*?)^```$/gms)].map(([, kind, body]) => ({ kind, body }));
  const cleanUp = blocks.pop().body;
  const cwd = await mkdtemp(`${tmpdir()}/ctrlmesh-canary-`);
  const env = { NODE: process.execPath, CLI: `${ROOT}/dist/ctrlmesh.js` };
  const shell = (script: string, options = {}) =>
    execa("bash", ["-euc", `ctrlmesh() { "$NODE" "$CLI" "$@"; }\n${script}`], { cwd, env, ...options });
  let cleaned = false;
  context.onTestFinished(async () => {
    if (!cleaned) await shell(`set +e\n${cleanUp}`, { reject: false });
    await rm(cwd, { recursive: true });
  }, 60_000);
  // An earlier run's namespaces may still be going.
  await kubectl(["wait", "--for=delete", "--timeout=2m", "ns/canary-demo", "ns/shop-1", "ns/shop-2", "ns/shop-3"]);

  let printed = "";
  for (const { kind, body } of blocks) {
    if (kind === "sh") printed = (await shell(body)).stdout;
    else expect(printed.split("\n")).toEqual(expect.arrayContaining(body.trimEnd().split("\n")));
  }
  const holder = await kubectl([
    "-n",
    "canary-demo",
    "get",
    "lease",
    "rc---canary",
    "-o=jsonpath={.spec.holderIdentity}",
  ]);
  expect(holder).toMatch(/^rc-canary-/);
  await shell(cleanUp);
  cleaned = true;
});
