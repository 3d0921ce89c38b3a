// Cgroups are in none of the sandbox's namespaces, so they need care of their own.
import { existsSync } from "node:fs";
import { mkdir, readdir, rmdir, writeFile } from "node:fs/promises";
import { STATE } from "./paths.ts";

const ROOT = "/sys/fs/cgroup";
/** Where containerd puts every container. */
const PODS = "k8s.io";
/** Under cgroup v1 only. The components, and the shims and runc that containerd starts. */
export const COMPONENTS_CGROUP = `${ROOT}/cpu/ctrlmesh-sandbox`;

/**
 * With cgroup v1, all pods together weigh as much as one busy program outside, and so do all that starts them. On a
 * busy machine a pod then takes minutes to start. This gives each of the two the weight of eight.
 */
export async function favourSandbox(): Promise<void> {
  if (!existsSync(`${ROOT}/cpu/cpu.shares`)) return;
  for (const cgroup of [`${ROOT}/cpu/${PODS}`, COMPONENTS_CGROUP]) {
    await mkdir(cgroup, { recursive: true });
    await writeFile(`${cgroup}/cpu.shares`, String(8 * 1024));
  }
}

/** Its own, and those of the containers that were killed with it. */
export async function removeCgroups(): Promise<void> {
  const containers = await namesIn(`${STATE}/containerd/io.containerd.runtime.v2.task/${PODS}`);
  for (const hierarchy of [".", ...(await namesIn(ROOT))]) {
    // Most do not exist, and the kernel refuses to remove one that is in use.
    for (const id of [...containers, ""]) await rmdir(`${ROOT}/${hierarchy}/${PODS}/${id}`).catch(() => {});
  }
  await rmdir(COMPONENTS_CGROUP).catch(() => {});
}

function namesIn(folder: string): Promise<string[]> {
  return readdir(folder).catch(() => []);
}
