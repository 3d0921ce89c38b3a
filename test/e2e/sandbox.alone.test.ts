import { existsSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { expect, inject, it } from "vitest";
import { firstPid, isRunning } from "../../src/sandbox/enclosure.ts";
import { STATE } from "../../src/sandbox/paths.ts";
import { api, ctrlmesh, inside, meshReady, restartComponent, until } from "../support/index.ts";

it.for(["apiserver", "kubelet"])("restarts the %s alone", async (name) => {
  const pids = () =>
    Object.fromEntries(
      readdirSync(`${STATE}/components`).map((file) => [file, readFileSync(`${STATE}/components/${file}`, "utf8")]),
    );
  const before = pids();
  await restartComponent(name, async () => expect(pids()).not.toHaveProperty([`${name}.pid`]));
  const after = pids();
  expect(Object.keys(before).filter((file) => before[file] !== after[file])).toEqual([`${name}.pid`]);
  await meshReady();
});

function processesIn(pidNamespace) {
  return readdirSync("/proc").filter((pid) => {
    try {
      return readlinkSync(`/proc/${pid}/ns/pid`) === pidNamespace;
    } catch {
      return false;
    }
  });
}

/** As vitest's own process sees them, which is outside the sandbox. */
function mountsAndInterfaces() {
  const lines = (file) => readFileSync(`/proc/${process.ppid}/${file}`, "utf8").split("\n");
  return [...lines("mountinfo"), ...lines("net/dev").map((line) => line.split(":")[0])];
}

async function expectNothingLeftBy(end) {
  const pidNamespace = readlinkSync(`/proc/${firstPid()}/ns/pid`);
  expect(processesIn(pidNamespace).length).toBeGreaterThan(3);
  await end();
  expect(processesIn(pidNamespace)).toEqual([]);
  expect(await isRunning()).toBe(false);
  expect(mountsAndInterfaces().filter((line) => /\/var\/lib\/ctrlmesh|cni0/.test(line))).toEqual([]);
}

// A sandbox that was running before the tests is not theirs to end.
it.runIf(inject("ownsSandbox"))("leaves nothing after down, Ctrl-C or a kill, and comes up again", async () => {
  const containers = (await inside(["ctr", "tasks", "list", "--quiet"])).split("\n");
  const cgroups = () =>
    containers.filter((id) => ["", "memory/"].some((kind) => existsSync(`/sys/fs/cgroup/${kind}k8s.io/${id}`)));
  expect(cgroups()).not.toEqual([]);
  await expectNothingLeftBy(async () => expect(await ctrlmesh(["sandbox", "down"])).toMatchObject({ exitCode: 0 }));
  expect(cgroups()).toEqual([]);
  expect(existsSync(STATE)).toBe(false);
  expect(await ctrlmesh(["sandbox", "exec", "--", "true"])).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining("sandbox up"),
  });

  const interrupted = ctrlmesh(["sandbox", "up"]);
  await until("the API server", () => api.text("/livez"));
  await expectNothingLeftBy(async () => {
    interrupted.kill("SIGINT");
    expect(await interrupted).toMatchObject({ exitCode: 130 });
  });
  expect(existsSync(STATE)).toBe(false);

  const killed = ctrlmesh(["sandbox", "up"]);
  await until("the API server", () => api.text("/livez"));
  await expectNothingLeftBy(async () => {
    killed.kill("SIGKILL");
    await until("the sandbox to end", async () => !(await isRunning()));
  });

  expect(await ctrlmesh(["sandbox", "up"])).toMatchObject({ exitCode: 0 });
  await meshReady();
});
