// What the kernel says of a process.
import { readFileSync } from "node:fs";

const TICK_MS = 10;

/** `VmRSS` counts the program's own file, which pods on one node share. `RssAnon` does not. `VmHWM` is the peak. */
export function memoryMiB(pid: number, field: "VmRSS" | "RssAnon" | "VmHWM" = "VmRSS"): number {
  return Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) / 1024;
}

/** User and system time, of every thread. */
export function cpuMs(pid: number): number {
  const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return (Number(fields[11]) + Number(fields[12])) * TICK_MS;
}
