import * as z from "zod";
import { domainHash, Sha256 } from "./hash.js";

export const GENESIS_HASH = "0".repeat(64);

export const LedgerBody = z.object({
  version: z.literal(1),
  seq: z.int(),
  previous: Sha256,
  at: z.iso.datetime(),
  task: z.string().nullable(),
  type: z.string(),
  data: z.record(z.string(), z.unknown()),
});
export type LedgerBody = z.infer<typeof LedgerBody>;

export const LedgerEntry = LedgerBody.extend({ hash: Sha256 }).meta({ id: "LedgerEntry" });
export type LedgerEntry = z.infer<typeof LedgerEntry>;

export function ledgerHash(body: LedgerBody): string {
  return domainHash("ledger_entry", body);
}
