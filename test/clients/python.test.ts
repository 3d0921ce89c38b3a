import { beforeAll, expect, it } from "vitest";
import { scenario } from "../support/index.ts";
import { BUILD_MS, loadClient } from "./images.ts";
import { Roll } from "./roll.ts";

beforeAll(() => loadClient("python"), BUILD_MS);

it("Python: passes strict certificate checks, and the proxy releases its ConfigMap lock", async (context) => {
  const s = await scenario(context, "python");
  const rules = [{ apiGroups: [""], resources: ["configmaps"], verbs: ["get", "create", "update"] }];
  const roll = new Roll(s, { program: "python", rules });
  await roll.start();
  expect(await roll.told(roll.pods[0], "strict")).toEqual([true]);
  await s.served();

  await roll.roll();
  await s.served();

  await roll.expectOneOwner();
  await roll.expectForeignWritesRefused();
  const { release } = await roll.expectHandover("configmaps");
  expect(release).toMatchObject({ byProxy: true, verb: "update" });
});
