import { readFileSync } from "node:fs";
import { request } from "node:https";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { expect, it } from "vitest";
import { API_VERSION, GROUP } from "../../src/api/names.ts";
import {
  api,
  APP,
  condition,
  inside,
  kubectl,
  MESH_IMAGE,
  names,
  pathOf,
  scenario,
  subsetsByGroup,
} from "../support/index.ts";
import { appWhere, cutOff, killProxy, podNamed, restartsOf } from "../support/mesh-faults.ts";

// The kubelet expands $(VAR) in a command, and $$ to $.
const SCRIPT = readFileSync(`${import.meta.dirname}/webhooks-controller.cjs`, "utf8").replaceAll("$", () => "$$");
const CAPTURE = { [`${GROUP}/capture`]: "Redirect", [`${GROUP}/webhook-cert-dir`]: "/certs" };
const configuration = { webhook: { port: 9443, certDir: "/certs" } };

/** RSA, as cert-manager's are by default. The proxy's own is not. */
async function selfSigned(host) {
  const { stdout } =
    await execa`sh -c ${`openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=hook -addext subjectAltName=DNS:${host} -keyout -`}`;
  const [key, cert] = stdout.split(/(?=-----BEGIN CERTIFICATE)/);
  return { key, cert };
}

function version(name, replicas, labels, annotations = CAPTURE) {
  const container = {
    image: MESH_IMAGE,
    command: ["node", "-e", SCRIPT],
    args: [],
    env: [{ name: "VERSION", value: name }],
    volumeMounts: [{ name: "certs", mountPath: "/certs" }],
    livenessProbe: undefined,
    readinessProbe: { httpGet: { port: 9443, scheme: "HTTPS" }, periodSeconds: 1, timeoutSeconds: 5 },
  };
  const volumes = [{ name: "certs", secret: { secretName: "certs" } }];
  return { name, replicas, labels, annotations, container, pod: { volumes } };
}

it("sends each review to the version that owns its namespace, whichever pod gets it", async (context) => {
  const s = await scenario(context, "hooks", { "pod-security.kubernetes.io/enforce": "privileged" });
  const { namespace } = s;
  const host = `hook.${namespace}.svc`;
  let pair = await selfSigned(host);
  const secret = () => ({
    apiVersion: "v1",
    kind: "Secret",
    metadata: { name: "certs", namespace },
    stringData: { "tls.crt": pair.cert, "tls.key": pair.key },
  });
  const register = (failurePolicy) =>
    s.apply({
      apiVersion: "admissionregistration.k8s.io/v1",
      kind: "MutatingWebhookConfiguration",
      metadata: { name: namespace },
      webhooks: [
        {
          name: "stamp.example.com",
          clientConfig: { service: { namespace, name: "hook" }, caBundle: btoa(pair.cert) },
          rules: [{ apiGroups: [""], apiVersions: ["v1"], resources: ["configmaps"], operations: ["CREATE"] }],
          objectSelector: { matchLabels: { scenario: namespace } },
          failurePolicy,
          sideEffects: "None",
          admissionReviewVersions: ["v1"],
        },
      ],
    });

  /** By way of the API server and the Service. */
  async function create(tenant) {
    const metadata = { name: "probe", labels: { scenario: namespace } };
    const made = await api.post(`${pathOf("v1", "ConfigMap", s.tenant(tenant))}?dryRun=All`, { metadata });
    return made.metadata.annotations?.version ?? "unstamped";
  }

  /** As the API server would, had the Service picked this pod. */
  async function review(pod, tenant, kind = "AdmissionReview") {
    const asked = {
      uid: "1",
      operation: "CREATE",
      namespace: s.tenant(tenant),
      resource: { version: "v1", resource: "configmaps" },
    };
    const to = { host: pod.status.podIP, port: 9443, servername: host, ca: pair.cert, method: "POST", agent: false };
    const body = JSON.stringify({ apiVersion: "admission.k8s.io/v1", kind, request: asked });
    const answer = await json(
      await new Promise((resolve, reject) => request(to, resolve).on("error", reject).end(body)),
    );
    return answer.response?.patch ? JSON.parse(atob(answer.response.patch))[0].value.version : JSON.stringify(answer);
  }
  const everywhere = async (tenant, kind?) => Promise.all((await s.pods()).map((pod) => review(pod, tenant, kind)));

  await s.addTenant("stable");
  await s.addTenant("moved");
  await s.addTenant("canary", { group: "canary" });
  await s.addTenant("nobodys", { scenario: "none" });
  const ports = [{ port: 443, targetPort: 9443 }];
  await s.apply(secret(), {
    apiVersion: "v1",
    kind: "Service",
    metadata: { name: "hook", namespace },
    spec: { selector: { app: APP }, ports },
  });
  const input = JSON.stringify(s.appManifest({ ...subsetsByGroup({ canary: "canary" }), configuration }));
  await expect(kubectl(["apply", "--warnings-as-errors", "-f", "-"], { input })).rejects.toThrow("capture: Redirect");
  await s.deploy(version("v1", 2));
  await s.deploy(version("v2", 2, { subset: "canary" }));
  const pods = await s.podsReady(4);
  expect(condition(await s.rolledOut(), "Misconfigured").status).toBe("False");
  await register("Fail");
  await s.waitFor("the API server to hear of the webhook, and each proxy of its peers", async () => {
    const answers = [await create("stable"), ...(await everywhere("stable")), ...(await everywhere("canary"))];
    return answers.every((answer) => /^v\d$/.test(answer));
  });

  expect(await everywhere("stable")).toEqual(["v1", "v1", "v1", "v1"]);
  expect(await everywhere("canary")).toEqual(["v2", "v2", "v2", "v2"]);
  expect(await everywhere("nobodys"), "served locally").toEqual(["v1", "v1", "v2", "v2"]);
  expect(await everywhere("canary", "ConversionReview"), "served locally").toEqual(["v1", "v1", "v2", "v2"]);
  await s.addTenant("new", { group: "canary" });
  expect(await everywhere("new"), "a namespace made a moment ago").toEqual(["v2", "v2", "v2", "v2"]);

  const seen = { stable: [], canary: [], moved: [] };
  let rolling = true;
  const asking = Object.keys(seen).map(async (tenant) => {
    for (let turn = 0; rolling; turn++) {
      const answers = [create(tenant), review(pods[turn % pods.length], tenant)];
      seen[tenant].push(...(await Promise.all(answers.map((answer) => answer.catch(String)))));
      await sleep(250);
    }
  });
  try {
    await s.labelTenant("moved", { group: "canary" });
    await s.waitFor(
      "every pod to restart",
      async () => (await s.pods()).every((pod) => restartsOf(pod, "controller") > 0),
      { timeoutMs: 180_000 },
    );
    await s.rolledOut();
  } finally {
    rolling = false;
    await Promise.all(asking);
  }
  console.log(`${Object.values(seen).flat().length} reviews were sent during the roll.`);
  expect(Object.values(seen).map((answers) => [...new Set(answers)].sort())).toEqual([["v1"], ["v2"], ["v1", "v2"]]);
  expect(await everywhere("moved")).toEqual(["v2", "v2", "v2", "v2"]);

  pair = await selfSigned(host);
  await s.apply(secret());
  // An edit of a pod has the kubelet look at its Secrets now, not in a minute.
  await s.waitFor(
    "every proxy to serve the new certificate",
    async () => {
      await kubectl(["-n", namespace, "annotate", "--overwrite", "pods", "--all", `looked=${Date.now()}`]);
      return String(await everywhere("canary")) === "v2,v2,v2,v2";
    },
    { everyMs: 1000 },
  );
  await register("Fail");

  const admissionRules = [{ operations: ["CREATE"], apiGroups: [""], apiVersions: ["*"], resources: ["configmaps"] }];
  const spec = {
    targetVirtualApps: [{ name: APP, specificSubsets: ["canary"] }],
    circuitBreaking: { webhook: { admissionRules } },
  };
  await s.apply({ apiVersion: API_VERSION, kind: "TrafficPolicy", metadata: { name: "deny", namespace }, spec });
  await kubectl(["-n", namespace, "wait", "--for=condition=Ready", "trafficpolicy/deny"]);
  await expect(create("canary")).rejects.toThrow(`denied the request: ctrlmesh: TrafficPolicy ${namespace}/deny`);
  expect(await everywhere("stable")).toEqual(["v1", "v1", "v1", "v1"]);
  await kubectl(["-n", namespace, "delete", "trafficpolicy/deny"]);

  const [first] = names(pods);
  const reconnect = await cutOff(s, first, "manager");
  await killProxy(s, first);
  expect(await review(await podNamed(s, first), "canary"), "a restarted proxy with no manager").toBe("v2");
  await reconnect();

  await s.deploy(version("v2", 0, { subset: "canary" }));
  await s.waitFor("the canary to be gone", async () => (await api.list(pathOf("v1", "Pod", namespace))).length === 2);
  // Until then the API server may dial a dead pod, and no proxy gets the review.
  await s.waitFor("the Service's rules to drop it", async () => {
    const rules = (await inside(["iptables-save", "-t", "nat"])).split("\n");
    return rules.filter((rule) => rule.includes(`${namespace}/hook`) && rule.includes("-j DNAT")).length === 2;
  });
  await expect(create("canary")).rejects.toThrow(/failed calling webhook.*subset canary/);
  await register("Ignore");
  expect(await s.waitFor("the new failurePolicy", () => create("canary"))).toBe("unstamped");

  const plain = version("plain", 1, {}, {});
  await s.deploy({ ...plain, pod: { ...plain.pod, schedulingGates: [{ name: "example.com/never" }] } });
  const app = await appWhere(s, "a condition", (it) => condition(it, "Misconfigured").reason === "WebhookNotCaptured");
  expect(condition(app, "Misconfigured").message).toContain(`${GROUP}/capture: Redirect`);
});
