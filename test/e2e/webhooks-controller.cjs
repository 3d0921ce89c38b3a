// A controller with a mutating webhook, which stamps each object with the controller's version.
const { readFileSync } = require("node:fs");
const https = require("node:https");
const { json } = require("node:stream/consumers");

const { VERSION, KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = process.env;
const ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";
const stamp = [{ op: "add", path: "/metadata/annotations", value: { version: VERSION } }];
const pair = { cert: readFileSync("/certs/tls.crt"), key: readFileSync("/certs/tls.key") };

const server = https.createServer(pair, async (request, response) => {
  if (request.method === "GET") return response.end(VERSION);
  const { apiVersion, kind, request: review } = await json(request);
  const patch = Buffer.from(JSON.stringify(stamp)).toString("base64");
  const answer = { uid: review.uid, allowed: true, patchType: "JSONPatch", patch };
  response.setHeader("content-type", "application/json");
  response.end(JSON.stringify({ apiVersion, kind, response: answer }));
});
process.on("SIGTERM", () => server.close(() => process.exit(0)));

const headers = { authorization: `Bearer ${readFileSync(`${ACCOUNT}/token`, "utf8")}` };
https.get({ host, port, path: "/version", headers, ca: readFileSync(`${ACCOUNT}/ca.crt`) }, (reply) => {
  reply.resume();
  server.listen(9443);
});
