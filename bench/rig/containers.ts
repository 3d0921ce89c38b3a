// Containers as containerd knows them. Its times are in nanoseconds, where the API's are whole seconds.
import { readFileSync } from "node:fs";
import { STATE } from "../../src/sandbox/paths.ts";
import type { Pod } from "../../src/sandbox/scenario/evidence.ts";

export type Container = { pid: number; createdAtMs: number; startedAtMs: number; finishedAtMs: number };
type Status = { Pid: number; CreatedAt: number; StartedAt: number; FinishedAt: number };

export function containerOf({ metadata, status }: Pod, name: string): Container {
  const statuses = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  const { containerID } = (statuses.find((it) => it.name === name) ?? {}) as { containerID?: string };
  if (!containerID) throw new Error(`container ${name} of pod ${metadata.name} has not started`);
  const file = `${STATE}/containerd/io.containerd.grpc.v1.cri/containers/${containerID.split("/").at(-1)}/status`;
  const { Pid, CreatedAt, StartedAt, FinishedAt } = JSON.parse(readFileSync(file, "utf8")) as Status;
  return { pid: Pid, createdAtMs: CreatedAt / 1e6, startedAtMs: StartedAt / 1e6, finishedAtMs: FinishedAt / 1e6 };
}
