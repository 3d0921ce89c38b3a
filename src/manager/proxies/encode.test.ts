import { expect, it } from "vitest";
import { PASS_THROUGH } from "../../api/protocol.ts";
import { FULL_ACCESS } from "../../api/view.ts";
import { encodeReply } from "./encode.ts";

const viewOver = (...namespaces) => ({
  groups: [{ namespaces, access: FULL_ACCESS }],
  cluster: FULL_ACCESS,
  client: { hiddenUserAgents: ['"é$&'] },
});
const shared = viewOver("a", "b");

it.each([
  ["no view", undefined],
  ["a view", { revision: 1, departure: 0, view: shared }],
  ["a view that was written before", { revision: 2, departure: 2, view: shared }],
  ["another view", { revision: 2, departure: 2, view: viewOver("c") }],
])("writes a reply with %s as JSON.stringify does", (_behaviour, view) => {
  const run = { number: 1, assignment: PASS_THROUGH, admitted: true, view };
  const reply = { version: 1, id: "x", sequence: 3, directive: { lastRun: 1, run, call: "é" } };
  expect(encodeReply(reply).toString()).toBe(JSON.stringify(reply));
});
