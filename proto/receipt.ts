import * as z from "zod";
import { PrincipalKind } from "./actor.js";
import { Severity } from "./delta.js";
import { canonicalJson, Oid, Sha256 } from "./hash.js";
import { Quorum } from "./quorum.js";
import { Mode, ReviewOrder, Risk } from "./review.js";
import { Part } from "./tree.js";

// What a receipt says: an in-toto Statement. Receipts outlive releases, so a version may only gain optional fields.

export const STATEMENT_TYPE = "https://in-toto.io/Statement/v1";
export const PREDICATE_TYPE = "urn:countersign:receipt:v1";

/** A type of its own, so that no release takes the approval of an answer for that of a commit. */
export const ANSWER_TYPE = "urn:countersign:answer:v1";

export const Party = z.object({
  kind: PrincipalKind,
  name: z.string(),
  known_by: z.enum(["person_token", "owner_token", "declared", "observed", "configuration", "unidentified"]),
  fingerprint: z.string().optional(),
  /** What `known_by` leaves open, for a reader who has only the receipt. */
  caveat: z.string().optional(),
});
export type Party = z.infer<typeof Party>;

/** `member` marks one who lacked the approver role. */
const Approver = z.object({ by: Party, at: z.iso.datetime(), member: z.literal(true).optional() });

/** The part that follows from the stored task, and that delivery works out again. */
export const Claims = z.object({
  task: z.string(),
  binding: Sha256,
  mode: Mode,
  mode_reason: z.string().nullable(),
  base_commit: Oid.nullable(),
  snapshot_tree: Oid,
  /** False if the task started from uncommitted edits, or on top of another task. */
  snapshot_is_base: z.boolean(),
  result_tree: Oid,
  source_snapshot_hash: Sha256,
  worker_delta_hash: Sha256,
  projected_task_patch_hash: Sha256,
  /** What was approved in place of a change. The result is then the snapshot itself. */
  answer: z.object({ kind: z.string(), sha256: Sha256 }).optional(),
  /** A hidden gate has only its outcome. */
  gates: z.array(
    z.object({
      outcome: z.string(),
      hidden: z.boolean(),
      argv: z.array(z.string()).optional(),
      cwd: z.string().optional(),
      variables: z.array(z.string()).optional(),
    }),
  ),
  findings: z.array(
    z.object({ check: z.string(), severity: Severity, file: z.string(), line: z.int().nullable(), reason: z.string() }),
  ),
  /** Binary files, whose content no diff showed. */
  unread: z.array(z.string()),
  lead: Party,
  /** True if the lead wrote the change. `worker` is then null. */
  authored: z.boolean(),
  /** Null too where all of it was written in `parts`. */
  worker: z.object({ route: z.string(), agent: z.string(), model: z.string().nullable() }).nullable(),
  /** The caller, where the lead is on the fleet. */
  started_by: Party.optional(),
  /** The children whose changes were combined into this one. */
  parts: z.array(Part).optional(),
  reviews: z.array(
    ReviewOrder.extend({
      /** Null for a review that gave no valid verdict. */
      decision: z.enum(["approve", "revise"]).nullable(),
      observed_fingerprint: z.string().nullable(),
      /** The words stay on the server: they can quote its paths, and code that was never approved. */
      text_sha256: Sha256,
      at: z.iso.datetime(),
    }),
  ),
  /** The lead's verdict. */
  approval: Approver,
  /** Everyone who approved: that verdict, each sign-off, and each approval towards a quorum. */
  approvals: z.array(Approver.extend({ binding: Sha256 })),
  /** Absent when it needed none. */
  quorums: z.array(Quorum.extend({ met_by: z.array(z.string()) })).optional(),
});
export type Claims = z.infer<typeof Claims>;

export const Predicate = Claims.extend({
  risk: Risk,
  /** The users, other than its caller, who revised it. Absent when there is none. */
  revised_by: z.array(z.string()).optional(),
  /** Each name that a reply to a worker gave, and the model that the catalogue took it for. */
  worker_models: z.array(z.object({ served: z.string().nullable(), observed_fingerprint: z.string().nullable() })),
  cost: z.object({ micro_usd: z.int().nullable(), estimated: z.boolean() }),
  /** The ledger's last entry, once it held the approval. */
  ledger: z.object({ seq: z.int().positive(), hash: Sha256 }),
  issued_at: z.iso.datetime(),
});
export type Predicate = z.infer<typeof Predicate>;

export const Statement = z
  .object({
    _type: z.literal(STATEMENT_TYPE),
    subject: z.tuple([z.object({ name: z.string(), digest: z.record(z.string(), z.string()) })]),
    predicateType: z.literal([PREDICATE_TYPE, ANSWER_TYPE]),
    predicate: Predicate,
  })
  .refine(({ subject, predicateType, predicate }) => {
    const expected = statementOf(predicate);
    const sameDigest = canonicalJson(subject[0].digest) === canonicalJson(expected.subject[0].digest);
    return sameDigest && predicateType === expected.predicateType;
  });

export interface Statement {
  _type: typeof STATEMENT_TYPE;
  subject: [{ name: string; digest: Record<string, string> }];
  predicateType: typeof PREDICATE_TYPE | typeof ANSWER_TYPE;
  predicate: Predicate;
}

export function statementOf(predicate: Predicate): Statement {
  const { task, answer, result_tree } = predicate;
  const digest: Record<string, string> = answer ? { sha256: answer.sha256 } : { gitTree: result_tree };
  const predicateType = answer ? ANSWER_TYPE : PREDICATE_TYPE;
  return { _type: STATEMENT_TYPE, subject: [{ name: task, digest }], predicateType, predicate };
}

/** The commit header that carries an envelope, as `gpgsig` carries a signature. */
export const RECEIPT_HEADER = "countersign-receipt";

export const KeyView = z.object({
  id: Sha256,
  pem: z.string(),
  created_at: z.iso.datetime(),
  retired_at: z.iso.datetime().nullable(),
  /** False for a key that this server's secret does not open, and that it takes for another replica's. */
  confirmed: z.boolean(),
});
export type KeyView = z.infer<typeof KeyView>;

export const KeyList = z.object({ keys: z.array(KeyView) });

/** In the server's home: the keys that `verify` trusts there when it is given none. */
export const PUBLIC_KEYS_FILE = "public-keys.pem";

/** One PEM file. Readers skip the lines between its blocks. */
export function formatKeys(keys: KeyView[]): string {
  const blocks = keys.map(({ id, pem, created_at, retired_at, confirmed }) => {
    const notes = [
      `made ${created_at}`,
      retired_at && `retired ${retired_at}`,
      !confirmed && "unconfirmed: this replica's secret does not open it",
    ];
    return `# ${[id, ...notes].filter(Boolean).join(", ")}\n${pem.trim()}`;
  });
  return blocks.join("\n");
}
