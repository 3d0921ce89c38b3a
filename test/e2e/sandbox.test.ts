import { mkdtemp, readlink, realpath, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { afterAll, expect, it } from "vitest";
import {
  api,
  APP,
  ctrlmesh,
  inside,
  PAUSE_IMAGE,
  pathOf,
  scenario,
  signalContainer,
  CONTAINER,
} from "../support/index.ts";

const folder = await realpath(await mkdtemp(`${tmpdir()}/sandbox test `));
afterAll(() => rm(folder, { recursive: true }));

// As from a user's shell, which has none of the sandbox's variables.
const plain = { cwd: folder, extendEnv: false, env: { PATH: "/usr/bin:/bin" } };
const shell = (script, options = {}) =>
  ctrlmesh(["sandbox", "exec", "--", "sh", "-c", script], { ...plain, ...options });

it.for([
  ["returns the command's exit status", "exit 7", { exitCode: 7 }],
  ["returns 128 and the signal that ended it", "kill -TERM $$", { exitCode: 143 }],
  ["runs in the caller's directory", "pwd -P", { stdout: folder }],
  ["has kubectl and a kubeconfig", "kubectl get nodes -o name", { stdout: "node/node1" }],
  ["names the audit log", 'test -f "$AUDIT_LOG"', { exitCode: 0 }],
  ["sees the cluster's processes", "grep -qx kubelet /proc/[0-9]*/comm", { exitCode: 0 }],
  ["has no route out", "ip route show default", { exitCode: 0, stdout: "" }],
])("exec %s", async ([, script, expected]) => {
  expect(await shell(script)).toMatchObject(expected);
});

it("exec passes standard input on", async () => {
  expect(await shell("cat", { input: "hello" })).toMatchObject({ stdout: "hello" });
});

it("runs the tests in the sandbox's network", async () => {
  expect(await readlink("/proc/self/ns/net")).toBe(await inside(["readlink", "/proc/1/ns/net"]));
});

it("refuses a second sandbox, and leaves the first alone", async () => {
  expect(await ctrlmesh(["sandbox", "up"])).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining("already running"),
  });
  expect(await api.text("/readyz")).toBe("ok");
});

it("loads an image archive", async () => {
  const name = `localhost/loaded:${process.pid}`;
  await inside(["ctr", "images", "tag", PAUSE_IMAGE, name]);
  await inside(["ctr", "images", "export", `${folder}/image.tar`, name]);
  await inside(["ctr", "images", "remove", name]);
  expect(await ctrlmesh(["sandbox", "load", "image.tar"], plain)).toMatchObject({ exitCode: 0 });
  expect((await inside(["ctr", "images", "list", "--quiet"])).split("\n")).toContain(name);
  await inside(["ctr", "images", "remove", name]);
});

it.for([
  ["is missing", "absent.tar", "does not exist"],
  ["is no archive", "notes.txt", "could not be imported"],
])("says so when the file to load %s", async ([, file, cause]) => {
  await writeFile(`${folder}/notes.txt`, "not an image");
  const { exitCode, stderr } = await ctrlmesh(["sandbox", "load", file], plain);
  expect(exitCode).toBe(1);
  expect(stderr).toContain(`${file} ${cause}`);
});

it("has a judge that rejects two real leaders with no mesh between them, and two crashes at once", async (context) => {
  const s = await scenario(context, "unmeshed", { "ctrlmesh.kruise.io/injection": "disabled" });
  await s.addTenant("shared");
  await s.deploy({ name: "one", replicas: 1 });
  await s.deploy({ name: "two", replicas: 1, args: [`--leader-elect-resource-name=${APP}---two`] });
  const pods = await s.podsReady(2);
  s.startWork();
  const found = (rule) => async () => (await s.judge()).violations.some((it) => it.rule === rule);
  await s.waitFor("the judge to find two writers", found("TwoWriters"));

  // The second crash of a container is followed by a wait of 10 s, so these outages are sure to overlap.
  for (const restarts of [0, 1]) {
    for (const { metadata } of pods) {
      const pod = await s.waitFor("the controller to run", async () => {
        const now = await api.get(pathOf("v1", "Pod", s.namespace, metadata.name));
        const [{ restartCount, state }] = now.status.containerStatuses;
        return restartCount === restarts && state.running && now;
      });
      await signalContainer(pod, CONTAINER, "KILL");
    }
  }
  await s.waitFor("the judge to find two pods down", found("TwoDown"));
});
