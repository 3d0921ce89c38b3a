import { beforeAll, expect, it } from "vitest";
import { api, CONTAINER, kubectl, pathOf, scenario } from "../support/index.ts";
import { BUILD_MS, loadClient } from "./images.ts";
import { Roll } from "./roll.ts";

beforeAll(() => loadClient("kubectl"), BUILD_MS);

it("kubectl: gets, watches and applies in its view, and is refused outside it", async (context) => {
  const s = await scenario(context, "kubectl");
  const rules = [{ apiGroups: [""], resources: ["configmaps"], verbs: ["get", "create", "patch"] }];
  const roll = new Roll(s, { program: "kubectl", elects: false, rules });
  await roll.start();
  const [canary, main] = roll.pods;

  function apply(pod: string, tenant: string, ...flags: string[]) {
    const metadata = { name: "note", namespace: s.tenant(tenant) };
    const input = JSON.stringify({ apiVersion: "v1", kind: "ConfigMap", metadata, data: { pod } });
    const exec = ["exec", "--stdin", "-n", s.namespace, pod, "-c", CONTAINER, "--"];
    return kubectl([...exec, "kubectl", "apply", ...flags, "-f", "-"], { input });
  }
  const refusal = { exitCode: 1, stderr: expect.stringMatching(/Forbidden.*of VirtualApp .* may not/s) };
  const author = async () => (await api.get(pathOf("v1", "ConfigMap", s.tenant("moved"), "note"))).data.pod;
  const watchesMove = () =>
    s.waitFor("each watch to show an edit", async () => {
      const changed = await Promise.all(roll.pods.map((pod) => roll.told(pod, "changed")));
      return new Set(changed.flat()).size === 3;
    });

  await expect(apply(canary, "moved"), "a create").rejects.toMatchObject(refusal);
  await apply(main, "moved");
  await apply(main, "kept");
  await apply(canary, "own", "--server-side");
  expect(await author()).toBe(main);
  await watchesMove();

  await roll.roll();
  await apply(canary, "moved");
  await expect(apply(main, "moved"), "a patch").rejects.toMatchObject(refusal);
  await expect(apply(main, "moved", "--server-side", "--force-conflicts")).rejects.toMatchObject(refusal);
  expect(await author()).toBe(canary);
  await watchesMove();

  await roll.expectOneOwner();
  await roll.expectViews("listed");
  await roll.expectViews("changed");
});
