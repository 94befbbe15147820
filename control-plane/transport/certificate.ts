import { createPrivateKey, X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { createSecureContext } from "node:tls";
import { codeOf, Failure, messageOf } from "../../proto/status.js";
import type { TlsConfig } from "../../proto/tls-config.js";
import { besideConfig } from "../config-path.js";

export interface Pair {
  cert: string;
  key: string;
}

/** The server's certificate and key, as their files now stand. */
export class Certificate {
  pair: Pair;
  private complaint?: string;

  private constructor(private readonly files: Pair) {
    this.pair = this.check(this.read());
  }

  /** Undefined if the configuration names none. Throws if the pair cannot serve. */
  static open({ cert_file, key_file }: TlsConfig, configPath: string): Certificate | undefined {
    if (cert_file === undefined || key_file === undefined) return undefined;
    return new Certificate({ cert: besideConfig(configPath, cert_file), key: besideConfig(configPath, key_file) });
  }

  /** `host` if the certificate is good for it, and else a name that it lists. */
  nameFor(host: string): string {
    const leaf = new X509Certificate(this.pair.cert);
    const names = [...(leaf.subjectAltName ?? "").matchAll(/(DNS|IP Address):([\w.:-]+)(?=,|$)/g)];
    const listed = names.map(([, , name = ""]) => name);
    return listed.includes(host) || leaf.checkHost(host) ? host : (listed[0] ?? host);
  }

  expiry(): Date {
    return new Date(new X509Certificate(this.pair.cert).validTo);
  }

  /** True if the files hold a new pair. Half-way through a renewal they do not match, and the old pair stays. */
  renew(warn: (message: string) => void): boolean {
    try {
      const pair = this.read();
      const changed = pair.cert !== this.pair.cert || pair.key !== this.pair.key;
      if (changed) this.pair = this.check(pair);
      this.complaint = undefined;
      return changed;
    } catch (error) {
      if (messageOf(error) !== this.complaint) warn(`The earlier certificate stays in use. ${messageOf(error)}`);
      this.complaint = messageOf(error);
      return false;
    }
  }

  private read(): Pair {
    const read = (part: keyof Pair): string => {
      try {
        return readFileSync(this.files[part], "utf8");
      } catch (error) {
        const next = "correct the path, or let the server's user read the file";
        throw this.refusal(part, `cannot be read (${String(codeOf(error))})`, next);
      }
    };
    return { cert: read("cert"), key: read("key") };
  }

  private check(pair: Pair): Pair {
    const leaf = attempt(() => new X509Certificate(pair.cert));
    if (!leaf) throw this.refusal("cert", "holds no certificate", "name a PEM file that has BEGIN CERTIFICATE");
    if (pair.key.includes("ENCRYPTED")) {
      throw this.refusal("key", "needs a passphrase", "write a copy without one: openssl pkey -in KEY -out COPY");
    }
    const key = attempt(() => createPrivateKey(pair.key));
    if (!key) throw this.refusal("key", "holds no private key", "name a PEM file that has BEGIN PRIVATE KEY");
    if (!leaf.checkPrivateKey(key)) {
      const next = "name the key that the certificate was issued for, and put that certificate first in its file";
      throw this.refusal("key", `is not the key of the certificate in ${this.files.cert}`, next);
    }
    try {
      createSecureContext(pair);
    } catch (error) {
      throw this.refusal("cert", `cannot be used (${messageOf(error)})`, "have the certificate issued again");
    }
    return pair;
  }

  private refusal(part: keyof Pair, cause: string, next: string): Failure {
    return new Failure("needs_context", `tls.${part}_file: ${this.files[part]} ${cause}.\nNext: ${next}`);
  }
}

function attempt<T>(parse: () => T): T | undefined {
  try {
    return parse();
  } catch {
    return undefined;
  }
}
