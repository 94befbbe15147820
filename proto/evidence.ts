import * as z from "zod";
import { Actor } from "./actor.js";
import { BoundFinding, DeltaHashes } from "./delta.js";
import { GateRecord } from "./gate.js";
import { domainHash, Sha256 } from "./hash.js";
import { Policy } from "./policy.js";
import { Quorum } from "./quorum.js";
import { Mode, Reviewer } from "./review.js";
import { TaskSpec } from "./task-spec.js";

/** Everything that an approval approves. Its hash is the binding. */
export const Evidence = DeltaHashes.extend({
  version: z.literal(1),
  task: z.string(),
  mode: Mode,
  spec: TaskSpec,
  policy: Policy,
  source_snapshot_hash: Sha256,
  environment: z.object({ image: z.string() }),
  /** The verifier invocation that ran the gates. */
  verifier: z.string(),
  gates: z.array(GateRecord),
  findings: z.array(BoundFinding),
  /** In place of a change, which is then empty. `inquiry` covers what was asked beyond the spec. */
  answer: z.object({ kind: z.string(), sha256: Sha256, inquiry: Sha256 }).optional(),
  /** Who must approve. Absent when one verdict on a worker's change is all that it takes. */
  authority: z
    .object({
      lead: Actor,
      authored: z.boolean(),
      reviewer: Reviewer.optional(),
      /** The plan that the reviewer approved, and the model that it was then seen to be. */
      plan: z.object({ binding: Sha256, fingerprint: z.string().nullable() }).optional(),
      sign_offs: z.array(z.array(z.string())),
      /** Absent when there is none. */
      quorums: z.array(Quorum).optional(),
    })
    .optional(),
}).meta({ id: "Evidence" });
export type Evidence = z.infer<typeof Evidence>;

export function bindingOf(evidence: Evidence): string {
  return domainHash("binding", evidence);
}

export const Approval = z.object({
  binding: Sha256,
  by: Actor,
  at: z.iso.datetime(),
  /** It was given without the approver role. It can be the lead's verdict, and nothing more. */
  member: z.literal(true).optional(),
});
export type Approval = z.infer<typeof Approval>;
