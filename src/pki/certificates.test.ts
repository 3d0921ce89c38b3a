import { createPrivateKey, X509Certificate } from "node:crypto";
import * as x509 from "@peculiar/x509";
import { expect, it } from "vitest";
import { createCa, issueServingCertificate, validityOf } from "./certificates.ts";

// Dates from 2050 on have another encoding.
const validity = { notBefore: new Date("2020-01-01T00:00:00Z"), notAfter: new Date("2120-01-01T00:00:00Z") };
const ca = await createCa("a CA, of sorts", validity);
const serving = await issueServingCertificate(ca, ["gizmo.svc", "127.0.0.1", "fd00::1"], validity);

it("signs a certificate for the given hosts and no others", () => {
  const [cert, issuer] = [new X509Certificate(serving.cert), new X509Certificate(ca.cert)];
  expect(cert.checkIssued(issuer) && cert.verify(issuer.publicKey)).toBe(true);
  expect(cert.checkPrivateKey(createPrivateKey(serving.key))).toBe(true);
  expect([cert.checkHost("gizmo.svc"), cert.checkIP("127.0.0.1"), cert.checkIP("fd00::1")]).not.toContain(undefined);
  expect([cert.checkHost("other.svc"), cert.checkIP("127.0.0.2")]).toEqual([undefined, undefined]);
});

it("has the extensions that strict verifiers ask for", () => {
  const [cert, issuer] = [new x509.X509Certificate(serving.cert), new x509.X509Certificate(ca.cert)];
  expect(issuer.getExtension(x509.BasicConstraintsExtension)).toMatchObject({ ca: true, critical: true });
  expect(issuer.getExtension(x509.KeyUsagesExtension)!.usages & x509.KeyUsageFlags.keyCertSign).not.toBe(0);
  const { keyId } = issuer.getExtension(x509.SubjectKeyIdentifierExtension)!;
  expect(cert.getExtension(x509.AuthorityKeyIdentifierExtension)!.keyId).toBe(keyId);
});

it("reads the validity of the first certificate in a bundle", async () => {
  const other = await createCa("other", { ...validity, notAfter: new Date("2030-01-01T00:00:00Z") });
  expect(validityOf(serving.cert + other.cert)).toEqual(validity);
});
