import { expect, it } from "vitest";
import { createCa, issueServingCertificate } from "../../pki/certificates.ts";
import { addressOf } from "./publish.ts";
import type { Stage } from "./rotation.ts";
import { decodeSecret, encodeSecret } from "./secret.ts";

async function generation() {
  const validity = { notBefore: new Date("2030-01-01"), notAfter: new Date("2031-01-01") };
  const ca = await createCa("ca", validity);
  const pair = await issueServingCertificate(ca, ["host"], validity);
  return { ca: ca.cert, ...pair, notAfterMs: validity.notAfter.getTime() };
}
const [serving, next] = [await generation(), await generation()];
const reportKey = Buffer.alloc(32, 0xff);

it.each<Stage>([
  { kind: "steady" },
  { kind: "trusting", next },
  { kind: "trusting", next, sinceMs: 5 },
  { kind: "retiring", previousCa: next.ca, sinceMs: 5 },
])("stores the stage $kind", (stage) => {
  const certificates = { serving, stage };
  expect(decodeSecret(encodeSecret(certificates, reportKey))).toEqual({ certificates, reportKey });
});

it.each([
  ["a certificate that is not one", { cert: "junk" }],
  ["another certificate's key", { key: next.key }],
  ["a CA that did not sign it", { ca: next.ca }],
])("forgets %s, but keeps the key for reports", (_what, damage) => {
  const data = encodeSecret({ serving: { ...serving, ...damage }, stage: { kind: "steady" } }, reportKey);
  expect(decodeSecret(data)).toEqual({ reportKey });
});

it.each([
  ["10.96.0.7", "10.96.0.7:443"],
  ["fd00::7", "[fd00::7]:443"],
])("publishes the Service's address %s", (clusterIP, address) => {
  expect(addressOf({ spec: { clusterIP, ports: [{ port: 443 }] } }, "ns")).toBe(address);
});
