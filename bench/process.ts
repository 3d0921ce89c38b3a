// What the kernel says of a process.
import { readdirSync, readFileSync } from "node:fs";
import { sum } from "./stats.ts";

/** `VmRSS` counts the program's own file, which pods on one node share. `RssAnon` does not. `VmHWM` is the peak. */
export function memoryMiB(pid: number, field: "VmRSS" | "RssAnon" | "VmHWM" = "VmRSS"): number {
  return Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) / 1024;
}

/** User and system time, of every thread. `stat` has it only in steps of 10 ms. */
export function cpuMs(pid: number): number {
  const nanoseconds = (thread: string): number =>
    parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, "utf8"));
  return sum(readdirSync(`/proc/${pid}/task`).map(nanoseconds)) / 1e6;
}
