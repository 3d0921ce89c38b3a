import type { IncomingMessage, ServerResponse } from "node:http";
import type { Duplex } from "node:stream";
import type { Run } from "./contract.ts";
import type { Upstream } from "./wire/upstream.ts";

export type Log = Record<"debug" | "warn", (fields: object, message: string) => void>;
export type Observer = {
  call(verb: string, verdict: string, seconds: number): void;
  hidden(count: number): void;
};
export type HandlerOptions = { upstream: Upstream; run: Run; podNamespace: string; log: Log; observe: Observer };
export type Handler = {
  request(request: IncomingMessage, response: ServerResponse): void;
  checkContinue(request: IncomingMessage, response: ServerResponse): void;
  upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): void;
};

export function createHandler(_options: HandlerOptions): Handler {
  throw new Error("not written yet");
}
