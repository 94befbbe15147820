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

type Purpose = "forge_credential" | "signing_key" | "public_key" | "backup";

/**
 * Encrypts forge credentials and signing keys as `v1.NONCE.CIPHERTEXT.TAG`. The repository's URL or the public key is
 * authenticated along with each, so an edit to the database cannot turn a token towards another host, or pass off a
 * stranger's key as ours.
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

  /** True if its keys came from the variable, which every replica is meant to have. */
  get isShared(): boolean {
    return this.given.length > 0;
  }

  seal(credential: Credential, url: string): string {
    return this.encrypt("forge_credential", JSON.stringify(credential), url);
  }

  /** Undefined if no key of this server's opens it. */
  open(sealed: string, url: string): Credential | undefined {
    const text = decrypt(this.secrets(), "forge_credential", sealed, url);
    return text === undefined ? undefined : Credential.parse(JSON.parse(text));
  }

  sealKey(privateKey: string, publicKey: string): string {
    return this.encrypt("signing_key", privateKey, publicKey);
  }

  openKey(sealed: string, publicKey: string): string | undefined {
    return decrypt(this.secrets(), "signing_key", sealed, publicKey);
  }

  /** A seal that holds nothing, for a key whose receipts are to be believed though its private half is lost. */
  vouchFor(publicKey: string): string {
    return this.encrypt("public_key", "", publicKey);
  }

  hasVouched(sealed: string, publicKey: string): boolean {
    return decrypt(this.secrets(), "public_key", sealed, publicKey) !== undefined;
  }

  /** True if a signing key is sealed, or vouched for, under the key that now encrypts. */
  isCurrentSeal(sealed: string, publicKey: string): boolean {
    const current = this.secrets().slice(0, 1);
    return (["signing_key", "public_key"] as const).some(
      (purpose) => decrypt(current, purpose, sealed, publicKey) !== undefined,
    );
  }

  private encrypt(purpose: Purpose, text: string, context: string): string {
    return encrypt(this.secrets()[0] ?? this.createKey(), purpose, text, context);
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

export function encrypt(secret: string, purpose: Purpose, text: string, context: string): string {
  const nonce = randomBytes(12);
  const cipher = createCipheriv(CIPHER, derive(secret, purpose), nonce).setAAD(Buffer.from(context));
  const encrypted = Buffer.concat([cipher.update(text), cipher.final()]);
  return ["v1", ...[nonce, encrypted, cipher.getAuthTag()].map((part) => part.toString("base64url"))].join(".");
}

export function decrypt(secrets: string[], purpose: Purpose, sealed: string, context: string): string | undefined {
  const [version, ...parts] = sealed.split(".");
  const [nonce, encrypted, tag] = parts.map((part) => Buffer.from(part, "base64url"));
  if (version !== "v1" || !nonce || !encrypted || !tag) return undefined;
  for (const secret of secrets) {
    try {
      const cipher = createDecipheriv(CIPHER, derive(secret, purpose), nonce, { authTagLength: TAG_BYTES });
      cipher.setAAD(Buffer.from(context)).setAuthTag(tag);
      return Buffer.concat([cipher.update(encrypted), cipher.final()]).toString();
    } catch {
      // Another key may have sealed it.
    }
  }
  return undefined;
}

function derive(secret: string, purpose: Purpose): Buffer {
  return Buffer.from(hkdfSync("sha256", secret, "", `countersign/${purpose}/v1`, 32));
}
