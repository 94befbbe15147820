import { answerHash } from "../../proto/answer.js";
import type { DeltaSummary } from "../../proto/delta.js";
import { sourceSnapshotHash } from "../../proto/snapshot.js";
import type { Happening } from "../ledger/ledger.js";
import type { Event } from "./lifecycle.js";

/** The ledger is never pruned, so it holds hashes and outcomes, not file lists or output. */
export function summarise(event: Event): Happening["data"] {
  if (event.type === "sealed") return summariseDelta(event.delta);
  if (event.type === "answered") {
    const { invocation, answer } = event;
    return {
      invocation,
      answer_hash: answerHash(answer),
      claims: answer.claims.length,
      problems: answer.problems.length,
    };
  }
  if (event.type === "refreshed") {
    const { replaces, basis, delta, conflicts, by } = event;
    const source_snapshot_hash = sourceSnapshotHash(basis.snapshot);
    return { ...summariseDelta(delta), replaces, source_snapshot_hash, conflicts: conflicts.length, by };
  }
  if (event.type === "reviewed") {
    const { id, checkpoint, binding, decision, fingerprint } = event.review;
    return { review: id, checkpoint, binding, decision, fingerprint, failure: event.failure?.status };
  }
  if (event.type === "combined") return { ...summariseDelta(event.delta), parts: event.parts.map(({ task }) => task) };
  if (event.type === "rested") return { failed: event.failed, asking: event.asking };
  if (event.type === "replanned") {
    const subtasks = event.subtasks.map(({ input, round, dropped }) => ({ name: input.name, round, dropped }));
    return { subtasks, outcome: event.lead?.outcome, spec: event.basis?.spec };
  }
  if (event.type !== "finished") return { ...event, type: undefined };
  const { outcome, image, agent_version, gates } = event.result;
  const results = gates.map((gate) => ({ argv: gate.argv, outcome: gate.outcome, exit_code: gate.exit_code }));
  return { invocation: event.invocation, outcome, image, agent_version, gates: results };
}

export function summariseDelta({ files, findings, update, ...hashes }: DeltaSummary): Happening["data"] {
  return { ...hashes, files: files.length, findings: findings.length, update: update?.inputs };
}
