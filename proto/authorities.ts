import { X509Certificate } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { codeOf, Failure, messageOf } from "./status.js";

export const CA_VARIABLE = "COUNTERSIGN_CA_FILE";

const SYSTEM_BUNDLES = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];

export function usualBundles(): string[] {
  return [...SYSTEM_BUNDLES, process.env.NODE_EXTRA_CA_CERTS ?? ""].filter((file) => existsSync(file));
}

/** Node's, the system's and NODE_EXTRA_CA_CERTS. Naming any authority to Node makes it forget its own. */
export async function usualAuthorities(): Promise<string[]> {
  const { rootCertificates } = await import("node:tls");
  return [...rootCertificates, ...usualBundles().map((file) => readFileSync(file, "utf8"))];
}

/** The PEM text of COUNTERSIGN_CA_FILE, if that is set. */
export function privateAuthority(): string | undefined {
  const file = process.env[CA_VARIABLE]?.trim();
  return file ? readAuthority(CA_VARIABLE, file) : undefined;
}

/** `source` is the variable or flag that named the file. */
export function readAuthority(source: string, file: string): string {
  const refusal = (cause: string): Failure =>
    new Failure("needs_context", `${source}: ${file} ${cause}.\nNext: name the PEM file of your certificate authority`);
  let pem: string;
  try {
    pem = readFileSync(file, "utf8");
  } catch (error) {
    throw refusal(`cannot be read (${codeOf(error) ?? messageOf(error)})`);
  }
  try {
    new X509Certificate(pem);
  } catch {
    throw refusal("holds no certificate");
  }
  return pem;
}

/** What to do about a failed handshake, if `error` is one. */
export function handshakeRemedy(error: unknown): string | undefined {
  const code = codeOf(error) ?? "";
  if (code === "ERR_TLS_CERT_ALTNAME_INVALID") return "use a name that the server's certificate lists";
  if (/^CERT_(HAS_EXPIRED|NOT_YET_VALID)$/.test(code)) return "renew the server's certificate, or correct this clock";
  if (/wrong version number/.test(messageOf(error))) return "that port has no TLS; check the URL";
  if (/CERT|UNABLE_TO_VERIFY/.test(code)) {
    return `for a private certificate authority, set ${CA_VARIABLE} to its PEM file`;
  }
  return undefined;
}
