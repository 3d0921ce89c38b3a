// The proxy in front of a server that a test scripts, for what a real API server cannot be made to do.
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { listen, startProxy, viewOf } from "./proxy.ts";

export const JSON_HEADERS = { "content-type": "application/json" };

export const object = (namespace, name, more = {}) => ({ metadata: { name, namespace, ...more } });
export const line = (type, item) => `${JSON.stringify({ type, object: item })}\n`;

export function sendJson(response, value, status = 200) {
  response.writeHead(status, JSON_HEADERS).end(JSON.stringify(value));
}

/** `answer` gets each request once its body has arrived. By default the proxy owns `ours`, and not `theirs`. */
export async function loopback(answer, options = {}) {
  const requests = [];
  const api = await listen(async (request, response) => {
    const body = await buffer(request).catch(() => undefined);
    if (!body) return;
    const { method, url, headers, headersDistinct } = request;
    const query = Object.fromEntries(new URLSearchParams(url.split("?")[1]));
    const received = { method, url, query, headers, headersDistinct, body, response };
    requests.push(received);
    answer(received, response);
  }, options.tls);
  const proxy = await startProxy(api.address, { view: viewOf({ ours: true, theirs: false }), ...options });
  onTestFinished(() => [proxy, api].forEach((part) => part.close()));
  return { proxy, api, requests };
}
