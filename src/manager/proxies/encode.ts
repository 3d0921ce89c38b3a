// A reply as JSON. A view names every namespace and goes to many proxies, so it is written only once.
import { randomUUID } from "node:crypto";
import { entryOf } from "../../api/memo.ts";
import type { SyncReply } from "../../api/protocol.ts";
import type { View } from "../../api/view.ts";

const encoded = new WeakMap<View, Buffer>();

export function encodeReply(reply: SyncReply): Buffer {
  const view = reply.directive.run?.view?.view;
  if (!view) return Buffer.from(JSON.stringify(reply));
  // Random, so that no user's text can be taken for it.
  const mark = randomUUID();
  const rest = JSON.stringify(reply, (_key, value: unknown) => (value === view ? mark : value));
  const [before = "", after = ""] = rest.split(`"${mark}"`);
  const bytes = entryOf(encoded, view, () => Buffer.from(JSON.stringify(view)));
  return Buffer.concat([Buffer.from(before), bytes, Buffer.from(after)]);
}
