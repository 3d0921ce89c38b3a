// Starts vitest's workers in the sandbox's network, with its environment, so that tests can call pods and Services.
import { fork } from "node:child_process";
import { ForksPoolWorker } from "vitest/node";
import { firstPid, sandboxEnv } from "../../src/sandbox/enclosure.ts";

class SandboxWorker extends ForksPoolWorker {
  name = "sandbox";

  async start() {
    // Only the network: nsenter then becomes the worker, which vitest can signal.
    this._fork ??= fork(this.entrypoint, [], {
      execPath: "nsenter",
      execArgv: [`--target=${firstPid()}`, "--net", "--", process.execPath, ...this.execArgv],
      env: sandboxEnv(this.env),
      stdio: "pipe",
      serialization: "advanced",
    });
    await super.start();
  }
}

export const sandboxPool = { name: "sandbox", createPoolWorker: (options) => new SandboxWorker(options) };
