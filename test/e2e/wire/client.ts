// A plain HTTPS client that sends a path exactly as it is given.
import { once } from "node:events";
import { Agent, request } from "node:https";
import { buffer } from "node:stream/consumers";
import { createSecureContext } from "node:tls";
import { decodeEvent } from "./protobuf.ts";

export const PROTOBUF = "application/vnd.kubernetes.protobuf";
export const MERGE = { "content-type": "application/merge-patch+json" };
export const APPLY = { "content-type": "application/apply-patch+yaml" };

async function* eventsOf(response) {
  const framed = response.headers["content-type"]?.startsWith(PROTOBUF);
  let rest = Buffer.alloc(0);
  for await (const chunk of response) {
    rest = Buffer.concat([rest, chunk]);
    for (;;) {
      const end = framed ? (rest.length < 4 ? 0 : 4 + rest.readUInt32BE(0)) : rest.indexOf("\n") + 1;
      if (end === 0 || end > rest.length) break;
      yield framed ? decodeEvent(rest.subarray(4, end)) : JSON.parse(rest.subarray(0, end).toString());
      rest = rest.subarray(end);
    }
  }
  if (rest.length > 0) throw new Error("the watch ended inside an event");
}

export function connect({ host = "127.0.0.1", port, ca, token = undefined }) {
  const agent = new Agent({ keepAlive: true, secureContext: createSecureContext({ ca }) });

  /** The request, with nothing sent yet. */
  function start(method, path, headers = {}) {
    const identity = token ? { authorization: `Bearer ${token}` } : {};
    return request({ host, port, agent, method, path, headers: { ...identity, ...headers } });
  }

  async function open(method, path, { body = undefined, headers = {} } = {}) {
    const bytes = body === undefined || Buffer.isBuffer(body) || typeof body === "string" ? body : JSON.stringify(body);
    const typed = bytes && { "content-type": "application/json", "content-length": Buffer.byteLength(bytes) };
    const outgoing = start(method, path, { ...typed, ...headers }).end(bytes);
    const [response] = await once(outgoing, "response");
    // Later failures show in the response.
    outgoing.on("error", () => {});
    return response;
  }

  async function call(method, path, options = {}) {
    const response = await open(method, path, options);
    const body = await buffer(response);
    const json = response.headers["content-type"]?.startsWith("application/json") && body.length > 0;
    const plain = !response.headers["content-encoding"];
    return {
      status: response.statusCode,
      headers: response.headers,
      body,
      json: json && plain ? JSON.parse(body) : undefined,
    };
  }

  async function watch(path, headers = {}) {
    const response = await open("GET", path, { headers });
    const events = eventsOf(response);
    const next = async () => (await events.next()).value;
    return {
      status: response.statusCode,
      headers: response.headers,
      next,
      /** The events before the first that passes `last`, or before the end. */
      async before(last = (_event) => false) {
        const seen = [];
        for (let event = await next(); event && !last(event); event = await next()) seen.push(event);
        return seen;
      },
      close: () => response.destroy(),
    };
  }

  const get = (path, headers = {}) => call("GET", path, { headers });
  return { start, open, call, get, watch, close: () => agent.destroy() };
}

export const idOf = ({ metadata }) => `${metadata.namespace ?? ""}/${metadata.name}`;
export const lineOf = ({ type, object }) => `${type} ${idOf(object)}`;
