// An informer in an app with no election. It follows the contract in ../../roll.ts.
import { setTimeout as sleep } from "node:timers/promises";
import * as k8s from "@kubernetes/client-node";
import manifest from "@kubernetes/client-node/package.json" with { type: "json" };

const tell = (key, value) => console.log(`TELL ${key} ${JSON.stringify(value)}`);

// As pid 1, Node would ignore SIGTERM.
process.on("SIGTERM", () => process.exit(0));
tell("version", `@kubernetes/client-node ${manifest.version}, Node ${process.versions.node}`);

const config = new k8s.KubeConfig();
config.loadFromDefault();
const core = config.makeApiClient(k8s.CoreV1Api);

async function serve(namespace, observedGeneration) {
  try {
    await core.patchNamespacedReplicationControllerStatus(
      { namespace, name: "work", body: { status: { observedGeneration } } },
      k8s.setHeaderOptions("Content-Type", k8s.PatchStrategy.MergePatch),
    );
    return 200;
  } catch (error) {
    console.error(error.body ?? error.message);
    return error.code;
  }
}

const list = () => core.listReplicationControllerForAllNamespaces();
const informer = k8s.makeInformer(config, "/api/v1/replicationcontrollers", list);
informer.on("add", ({ metadata }) => tell("cached", metadata.namespace));
informer.on("error", (error) => {
  console.error(error);
  setTimeout(() => informer.start(), 1000);
});
await informer.start();

let foreign;
for (;;) {
  for (const { metadata, status } of informer.list()) {
    if (status.observedGeneration === metadata.generation) continue;
    const code = await serve(metadata.namespace, metadata.generation);
    if (code !== 200) tell("refused", code);
    else if (foreign === undefined) tell("foreign", (foreign = await serve(process.env.FOREIGN, 0)));
  }
  await sleep(200);
}
