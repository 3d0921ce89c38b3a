import { expect, it } from "vitest";
import { parseManifests } from "../manifests/parse.ts";
import { proposalOf } from "./proposal.ts";

const HEAD =
  "apiVersion: ctrlmesh.kruise.io/v1alpha1\nkind: VirtualApp\nmetadata: { name: rc }\nspec:\n  selector: { matchLabels: { app: rc } }\n";
const read = (line: string) => proposalOf(parseManifests(`${HEAD}  ${line}\n`, "f.yaml")[0]!, undefined);

it.each([
  ["names a typo", "shardng: { shards: 2 }", "f.yaml:6: spec.shardng: is not a known field. Did you mean sharding?"],
  ["names a missing field", "sharding: {}", "spec.sharding.shards: is missing"],
  ["asks for quotes round a number", "rollout: { resync: 1 }", "spec.rollout.resync: is 1. Put it in quotes"],
  ["lists the choices", "sharding: { shards: 2, key: object }", "Use Namespace or Object."],
  ["gives the range", "sharding: { shards: 0 }", "f.yaml:6: spec.sharding.shards: 0 is out of range"],
])("%s", (_behaviour, line, message) => {
  expect(() => read(line)).toThrow(message);
});

it("takes an empty field as absent", () => {
  expect(read("route:").spec).toEqual({ selector: { matchLabels: { app: "rc" } } });
});
