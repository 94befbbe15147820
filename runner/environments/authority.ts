import { KeyObject, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import { createSecureContext, type SecureContext } from "node:tls";
import * as x509 from "@peculiar/x509";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const DAY_MS = 24 * 3600_000;
const MAX_HOSTS = 1000;

let authority: Promise<Authority> | undefined;

/**
 * Lets the runner answer set-up's HTTPS requests, so that it can tell a read from a write and a token can be added
 * outside. Only set-up containers trust it, and its key never leaves this process's memory.
 */
export class Authority {
  private readonly contexts = new Map<string, Promise<SecureContext>>();

  private constructor(
    private readonly keys: webcrypto.CryptoKeyPair,
    private readonly certificate: x509.X509Certificate,
  ) {}

  /** One for the process, since a new certificate would keep a Dockerfile's build from reusing its layers. */
  static shared(): Promise<Authority> {
    return (authority ??= Authority.create());
  }

  private static async create(): Promise<Authority> {
    const keys = await webcrypto.subtle.generateKey(ALGORITHM, false, ["sign", "verify"]);
    const extensions = [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey, false),
    ];
    const fields = { ...validity(), name: "CN=Countersign set-up", keys, signingAlgorithm: ALGORITHM, extensions };
    return new Authority(keys, await x509.X509CertificateGenerator.createSelfSigned(fields));
  }

  get pem(): string {
    return `${this.certificate.toString("pem")}\n`;
  }

  contextFor(hostname: string): Promise<SecureContext> {
    if (this.contexts.size > MAX_HOSTS) this.contexts.clear();
    const context = this.contexts.get(hostname) ?? this.issue(hostname.replace(/^\[|\]$/g, ""));
    this.contexts.set(hostname, context);
    return context;
  }

  private async issue(name: string): Promise<SecureContext> {
    const { publicKey, privateKey } = await webcrypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
    const extensions = [
      new x509.SubjectAlternativeNameExtension([{ type: isIP(name) ? "ip" : "dns", value: name }]),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
      await x509.AuthorityKeyIdentifierExtension.create(this.keys.publicKey, false),
    ];
    const issued = await x509.X509CertificateGenerator.create({
      ...validity(),
      subject: "CN=Countersign registry proxy",
      issuer: this.certificate.subject,
      publicKey,
      signingKey: this.keys.privateKey,
      signingAlgorithm: ALGORITHM,
      extensions,
    });
    const key = KeyObject.from(privateKey).export({ type: "pkcs8", format: "pem" });
    return createSecureContext({ key, cert: issued.toString("pem") });
  }
}

/** A remote engine's clock may differ from ours. */
function validity(): { notBefore: Date; notAfter: Date } {
  return { notBefore: new Date(Date.now() - 2 * DAY_MS), notAfter: new Date(Date.now() + 3650 * DAY_MS) };
}
