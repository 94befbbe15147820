import { createPrivateKey, createPublicKey, generateKeyPairSync, type KeyObject } from "node:crypto";
import { renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Actor } from "../../proto/actor.js";
import { keyIdOf } from "../../proto/receipt-envelope.js";
import { formatKeys, PUBLIC_KEYS_FILE, type KeyView } from "../../proto/receipt.js";
import { appendToLedger } from "../ledger/ledger.js";
import type { Db, Tx } from "../prisma/database.js";
import type { SigningKey } from "../prisma/generated/client.js";
import type { Vault } from "../remotes/vault.js";

const KEY_LOCK = 0x6b657973;

/** The keys that sign receipts. Each is in the database, with its private half sealed by the vault. */
export class Keyring {
  /**
   * `sole` says that every server of this database has this one's secret. A key that the secret does not open was
   * then put there by someone else. Otherwise it may be another replica's, and has to be believed.
   */
  constructor(
    private readonly vault: Vault,
    private readonly home: string,
    private readonly sole: boolean,
  ) {}

  /** Makes sure that there is a key to pin, and that each key will still open once an older secret is dropped. */
  async start(db: Db): Promise<void> {
    await db.$transaction(async (tx) => {
      await lock(tx);
      for (const row of await rowsOf(tx)) {
        const { id, publicKey, seals } = row;
        if (!this.confirms(row) || seals.some((seal) => this.vault.isCurrentSeal(seal, publicKey))) continue;
        const pem = this.open(row);
        const seal = pem === undefined ? this.vault.vouchFor(publicKey) : this.vault.sealKey(pem, publicKey);
        // The older seals stay, for replicas that have not been given the new secret yet.
        await tx.signingKey.updateMany({ where: { id }, data: { seals: [...seals, seal] } });
      }
      await this.signer(tx);
    });
    await this.publish(db);
  }

  /** The newest key in use that this server can open. If there is none, it makes one. */
  async signer(tx: Tx): Promise<KeyObject> {
    const found = await this.findSigner(tx);
    if (found) return found;
    await lock(tx);
    return (await this.findSigner(tx)) ?? this.create(tx);
  }

  /** Retired keys sign nothing more, and what they signed stays valid. */
  async rotate(db: Db, by: Actor): Promise<void> {
    await db.$transaction(async (tx) => {
      await lock(tx);
      await tx.signingKey.updateMany({ where: { retiredAt: null }, data: { retiredAt: new Date() } });
      const key = keyIdOf(createPublicKey(await this.create(tx)));
      await appendToLedger(tx, null, [{ type: "key_rotated", data: { key, by } }]);
    });
  }

  /** The keys whose receipts this server believes, newest first. */
  async trusted(db: Tx): Promise<KeyView[]> {
    const rows = (await rowsOf(db)).map((row) => ({ ...row, confirmed: this.confirms(row) }));
    return rows
      .filter(({ confirmed }) => confirmed || !this.sole)
      .map((row) => ({
        // No seal covers the row's own id.
        id: keyIdOf(createPublicKey(row.publicKey)),
        pem: row.publicKey,
        created_at: row.createdAt.toISOString(),
        retired_at: row.retiredAt?.toISOString() ?? null,
        confirmed: row.confirmed,
      }));
  }

  /** Also writes them to the home, where `verify` finds them with no server. */
  async publish(db: Tx): Promise<KeyView[]> {
    const keys = await this.trusted(db);
    const file = join(this.home, PUBLIC_KEYS_FILE);
    writeFileSync(`${file}.new`, `${formatKeys(keys)}\n`, { mode: 0o600 });
    renameSync(`${file}.new`, file);
    return keys;
  }

  private async findSigner(tx: Tx): Promise<KeyObject | undefined> {
    const inUse = (await rowsOf(tx)).filter(({ retiredAt }) => retiredAt === null);
    const pem = inUse.map((row) => this.open(row)).find(Boolean);
    return pem === undefined ? undefined : createPrivateKey(pem);
  }

  /** Its private half, if this server's secret opens that. */
  open({ seals, publicKey }: SigningKey): string | undefined {
    return seals.map((seal) => this.vault.openKey(seal, publicKey)).find(Boolean);
  }

  private confirms(row: SigningKey): boolean {
    return this.open(row) !== undefined || row.seals.some((seal) => this.vault.hasVouched(seal, row.publicKey));
  }

  private async create(tx: Tx): Promise<KeyObject> {
    const { publicKey, privateKey } = generateKeyPairSync("ed25519", {
      publicKeyEncoding: { type: "spki", format: "pem" },
      privateKeyEncoding: { type: "pkcs8", format: "pem" },
    });
    const id = keyIdOf(createPublicKey(publicKey));
    await tx.signingKey.createMany({ data: [{ id, publicKey, seals: [this.vault.sealKey(privateKey, publicKey)] }] });
    return createPrivateKey(privateKey);
  }
}

function rowsOf(db: Tx): Promise<SigningKey[]> {
  return db.signingKey.findMany({ orderBy: { createdAt: "desc" } });
}

/** Replicas that start together must not make a key each. */
async function lock(tx: Tx): Promise<void> {
  await tx.$executeRaw`SELECT pg_advisory_xact_lock(${KEY_LOCK})`;
}
