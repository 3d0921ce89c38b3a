// Cgroups are in none of the sandbox's namespaces, so they need care of their own.
import { existsSync } from "node:fs";
import { mkdir, readdir, rmdir, writeFile } from "node:fs/promises";
import { STATE } from "./paths.ts";

const ROOT = "/sys/fs/cgroup";
/** Where containerd puts every container. */
const PODS = "k8s.io";

/**
 * With cgroup v1, all pods together weigh as much as one thread outside, and a busy machine starves them until their
 * probes fail. This gives them the weight of sixteen.
 */
export async function favourPods(): Promise<void> {
  if (!existsSync(`${ROOT}/cpu/cpu.shares`)) return;
  await mkdir(`${ROOT}/cpu/${PODS}`, { recursive: true });
  await writeFile(`${ROOT}/cpu/${PODS}/cpu.shares`, String(16 * 1024));
}

/** Those of the containers that were killed with the sandbox. */
export async function removeCgroups(): Promise<void> {
  const containers = await namesIn(`${STATE}/containerd/io.containerd.runtime.v2.task/${PODS}`);
  for (const hierarchy of [".", ...(await namesIn(ROOT))]) {
    // Most do not exist, and the kernel refuses to remove one that is in use.
    for (const id of [...containers, ""]) await rmdir(`${ROOT}/${hierarchy}/${PODS}/${id}`).catch(() => {});
  }
}

function namesIn(folder: string): Promise<string[]> {
  return readdir(folder).catch(() => []);
}
