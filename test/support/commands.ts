import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { sandboxEnv } from "../../src/sandbox/enclosure.ts";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url)).replace(/\/$/, "");

/** Returns what kubectl printed. A failure throws, with `stderr` and `exitCode`. */
export async function kubectl(args: string[], options = {}) {
  return (await execa("kubectl", args, { env: sandboxEnv(), ...options })).stdout;
}

/** Runs the built command. Returns `exitCode`, `stdout` and `stderr`, also when it fails. */
export function ctrlmesh(args: string[], options = {}) {
  return execa(process.execPath, [`${ROOT}/dist/ctrlmesh.js`, ...args], { reject: false, ...options });
}

/** Runs a command in the network that vitest was started in, to install packages. A worker's own has no way out. */
export function outside(command: string[], options = {}) {
  const inSandbox = process.env.AUDIT_LOG !== undefined;
  const [program, ...args] = inSandbox ? ["nsenter", `--target=${process.ppid}`, "--net", "--", ...command] : command;
  return execa(program, args, options);
}
