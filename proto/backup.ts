import * as z from "zod";
import { Sha256 } from "./hash.js";

export const BACKUP_VERSION = 1;
export const PASSPHRASE_VARIABLE = "COUNTERSIGN_BACKUP_PASSPHRASE";

export const Passphrase = z
  .string()
  .min(12, "must have at least 12 characters")
  .max(1000, "must have at most 1,000 characters");

export const BackupRequest = z.strictObject({ passphrase: Passphrase.optional() });

/** A name in a backup is only ever looked up in the destination's own catalogue. */
const Identifier = z.string().min(1).max(255);

/** A backup's first entry. */
export const BackupManifest = z.object({
  version: z.literal(BACKUP_VERSION),
  release: z.string().max(100),
  created_at: z.iso.datetime(),
  migrations: z.array(Identifier).min(1),
  tables: z.array(z.object({ name: Identifier, columns: z.array(Identifier) })),
  /** The last value that each gave. */
  sequences: z.array(z.object({ name: Identifier, value: z.string().regex(/^-?\d{1,19}$/) })),
  ledger: z.object({ seq: z.int().min(0), hash: Sha256 }),
  /** The public keys whose receipts its server believed. */
  keys: z.array(z.string().max(1000)),
  /** Signing keys and forge tokens under a passphrase, as control-plane/upkeep/secrets.ts describes. */
  secrets: z.object({ salt: z.string().max(100), sealed: z.string() }).optional(),
});
export type BackupManifest = z.infer<typeof BackupManifest>;

/** A backup's last entry. */
export const BackupSeal = z.object({ version: z.literal(BACKUP_VERSION), sha256: Sha256 });

/** Each column as PostgreSQL spells it in text. */
export const BackupRows = z.array(z.array(z.string().nullable()));
export type BackupRows = z.infer<typeof BackupRows>;
