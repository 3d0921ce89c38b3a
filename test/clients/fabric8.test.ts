import { beforeAll, expect, it } from "vitest";
import { scenario } from "../support/index.ts";
import { BUILD_MS, loadClient } from "./images.ts";
import { Roll } from "./roll.ts";

beforeAll(() => loadClient("java"), BUILD_MS);

it("fabric8: renews by merge patch, and the proxy releases its Lease in the same way", async (context) => {
  const s = await scenario(context, "fabric8");
  const rules = [{ apiGroups: ["coordination.k8s.io"], resources: ["leases"], verbs: ["patch"] }];
  const roll = new Roll(s, { program: "java", rules });
  await roll.start();
  await s.served();

  await roll.roll();
  await s.served();

  await roll.expectOneOwner();
  await roll.expectForeignWritesRefused();
  expect((await s.judge()).violations).toEqual([]);
  const { renewal, release } = await roll.expectHandover("leases");
  expect(renewal).toMatchObject({ byProxy: false, verb: "patch" });
  expect(release).toMatchObject({ byProxy: true, verb: "patch", body: { spec: { holderIdentity: null } } });
});
