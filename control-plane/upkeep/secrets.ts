import { createPublicKey, randomBytes, scrypt } from "node:crypto";
import * as z from "zod";
import { PASSPHRASE_VARIABLE, type BackupManifest } from "../../proto/backup.js";
import { keyIdOf } from "../../proto/receipt-envelope.js";
import { Credential } from "../../proto/remote.js";
import { Failure } from "../../proto/status.js";
import type { Tx } from "../prisma/database.js";
import { decrypt, encrypt, type Vault } from "../remotes/vault.js";
import type { Services } from "../services.js";

// A backup's rows hold signing keys and forge tokens as the vault sealed them, and never the vault's own secret. With a
// passphrase it also holds them sealed under a key that scrypt makes of that, so that any server can take them over.

const COST = { N: 2 ** 17, r: 8, p: 1, maxmem: 2 ** 28 };

const Secrets = z.object({
  version: z.literal(1),
  keys: z.array(z.object({ public_key: z.string(), private_key: z.string() })),
  credentials: z.array(z.object({ url: z.string(), credential: Credential })),
});
export type Secrets = z.infer<typeof Secrets>;

type Locked = NonNullable<BackupManifest["secrets"]>;

export async function readSecrets({ vault, keyring }: Services, tx: Tx): Promise<Secrets> {
  return {
    version: 1,
    keys: (await tx.signingKey.findMany()).flatMap((row) => {
      const private_key = keyring.open(row);
      return private_key === undefined ? [] : { public_key: row.publicKey, private_key };
    }),
    credentials: (await tx.remote.findMany()).flatMap(({ url, credential: sealed }) => {
      const credential = vault.open(sealed ?? "", url);
      return credential ? { url, credential } : [];
    }),
  };
}

export async function lockSecrets(secrets: Secrets, passphrase: string): Promise<Locked> {
  const salt = randomBytes(16).toString("base64url");
  return { salt, sealed: encrypt(await stretch(passphrase, salt), "backup", JSON.stringify(secrets), salt) };
}

export async function unlockSecrets({ salt, sealed }: Locked, passphrase: string): Promise<Secrets> {
  const text = decrypt([await stretch(passphrase, salt)], "backup", sealed, salt);
  if (text !== undefined) return Secrets.parse(JSON.parse(text));
  throw new Failure(
    "needs_context",
    `That is not the backup's passphrase. Nothing was changed.\nNext: type it again or set ${PASSPHRASE_VARIABLE}, or add --no-passphrase to do without the signing keys and forge tokens`,
  );
}

function stretch(passphrase: string, salt: string): Promise<string> {
  return new Promise((resolve, reject) => {
    scrypt(passphrase.normalize("NFKC"), salt, 32, COST, (error, key) => {
      if (error) reject(error);
      else resolve(key.toString("base64url"));
    });
  });
}

/** What neither the passphrase nor the destination's own secret opened. */
export interface Lost {
  /** Their ids. Each is retired, and its receipts are still believed. */
  signing_keys: string[];
  /** The names of their repositories. */
  forge_tokens: string[];
}

/** Seals under the destination's vault all that can be opened. Only the `trusted` public keys are taken over. */
export async function adoptSecrets(tx: Tx, vault: Vault, trusted: string[], secrets?: Secrets): Promise<Lost> {
  const lost: Lost = { signing_keys: [], forge_tokens: [] };
  for (const { id, publicKey, seals, retiredAt } of await tx.signingKey.findMany({
    where: { publicKey: { in: trusted } },
  })) {
    const pem =
      seals.map((seal) => vault.openKey(seal, publicKey)).find(Boolean) ??
      secrets?.keys.find((key) => key.public_key === publicKey)?.private_key;
    if (pem === undefined && !retiredAt) lost.signing_keys.push(keyIdOf(createPublicKey(publicKey)));
    const data =
      pem === undefined
        ? { seals: [vault.vouchFor(publicKey)], retiredAt: retiredAt ?? new Date() }
        : { seals: [vault.sealKey(pem, publicKey)] };
    await tx.signingKey.updateMany({ where: { id }, data });
  }
  for (const { id, url, name, credential: sealed } of await tx.remote.findMany()) {
    if (sealed === null) continue;
    const credential = vault.open(sealed, url) ?? secrets?.credentials.find((each) => each.url === url)?.credential;
    // One that stays sealed makes each use of its repository say how to replace it.
    if (credential) await tx.remote.updateMany({ where: { id }, data: { credential: vault.seal(credential, url) } });
    else lost.forge_tokens.push(name ?? url);
  }
  return lost;
}
