// Reads a long list on a thread of its own, so that the renewals beside it are timed on an idle event loop.
import { parentPort } from "node:worker_threads";
import { Client, type Contender } from "./client.ts";

parentPort?.on("message", async ({ contender, path }: { contender: Contender; path: string }) => {
  const client = new Client(contender);
  parentPort?.postMessage(await client.time({ path }));
  client.close();
});
