import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from "node:crypto";
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Credential } from "../../proto/remote.js";
import { Failure } from "../../proto/status.js";

export const KEY_VARIABLE = "COUNTERSIGN_SECRET_KEY";
const KEY_FILE = "secret-key";
const MIN_KEY_LENGTH = 32;
const CIPHER = "aes-256-gcm";
const TAG_BYTES = 16;

/**
 * Encrypts forge credentials as `v1.NONCE.CIPHERTEXT.TAG`. The repository's URL is authenticated along with each, so
 * an edit to the database cannot turn a token towards another host.
 */
export class Vault {
  private readonly given: string[];
  private readonly file: string;

  /** `variable` lists keys, with commas between. The first encrypts; the others, and the home's own, still decrypt. */
  constructor(home: string, variable = "") {
    this.file = join(home, KEY_FILE);
    this.given = variable.split(/\s*,\s*|^\s+|\s+$/).filter(Boolean);
    if (this.given.some((key) => key.length < MIN_KEY_LENGTH)) {
      throw new Failure(
        "needs_context",
        `${KEY_VARIABLE} must have at least ${String(MIN_KEY_LENGTH)} characters. Make one with: openssl rand -base64 32`,
      );
    }
  }

  seal(credential: Credential, url: string): string {
    const nonce = randomBytes(12);
    const cipher = createCipheriv(CIPHER, derive(this.secrets()[0] ?? this.createKey()), nonce).setAAD(
      Buffer.from(url),
    );
    const encrypted = Buffer.concat([cipher.update(JSON.stringify(credential)), cipher.final()]);
    return ["v1", ...[nonce, encrypted, cipher.getAuthTag()].map((part) => part.toString("base64url"))].join(".");
  }

  /** Undefined if no key of this server's opens it. */
  open(sealed: string, url: string): Credential | undefined {
    const [version, ...parts] = sealed.split(".");
    const [nonce, encrypted, tag] = parts.map((part) => Buffer.from(part, "base64url"));
    if (version !== "v1" || !nonce || !encrypted || !tag) return undefined;
    for (const secret of this.secrets()) {
      try {
        const cipher = createDecipheriv(CIPHER, derive(secret), nonce, { authTagLength: TAG_BYTES });
        cipher.setAAD(Buffer.from(url)).setAuthTag(tag);
        return Credential.parse(JSON.parse(Buffer.concat([cipher.update(encrypted), cipher.final()]).toString()));
      } catch {
        // Another key may have sealed it.
      }
    }
    return undefined;
  }

  private secrets(): string[] {
    const own = existsSync(this.file) ? readFileSync(this.file, "utf8").trim() : "";
    return own.length < MIN_KEY_LENGTH ? this.given : [...this.given, own];
  }

  private createKey(): string {
    const secret = randomBytes(32).toString("base64url");
    writeFileSync(`${this.file}.new`, `${secret}\n`, { mode: 0o600, flush: true });
    renameSync(`${this.file}.new`, this.file);
    return secret;
  }
}

function derive(secret: string): Buffer {
  return Buffer.from(hkdfSync("sha256", secret, "", "countersign/forge_credential/v1", 32));
}
