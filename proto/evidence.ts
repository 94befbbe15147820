import * as z from "zod";
import { BoundFinding, DeltaHashes } from "./delta.js";
import { GateRecord } from "./gate.js";
import { domainHash, Sha256 } from "./hash.js";
import { Policy } from "./policy.js";
import { TaskSpec } from "./task-spec.js";

export const Mode = z.enum(["lite", "max"]);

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
}).meta({ id: "Evidence" });
export type Evidence = z.infer<typeof Evidence>;

export function bindingOf(evidence: Evidence): string {
  return domainHash("binding", evidence);
}

export const PrincipalKind = z.enum(["user", "agent", "runner"]);
export type PrincipalKind = z.infer<typeof PrincipalKind>;

export const Actor = z.object({ kind: PrincipalKind, name: z.string() });
export type Actor = z.infer<typeof Actor>;

export const Approval = z.object({ binding: Sha256, by: Actor, at: z.iso.datetime() });
export type Approval = z.infer<typeof Approval>;
