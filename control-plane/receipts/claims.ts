import { isFleetLead, isPerson, OWNER, type Actor } from "../../proto/actor.js";
import type { Approval } from "../../proto/evidence.js";
import type { GateRecord } from "../../proto/gate.js";
import { canonicalJson, sha256 } from "../../proto/hash.js";
import type { Claims, Party } from "../../proto/receipt.js";
import { findingsOf, type Task } from "../../proto/task.js";
import { isLed } from "../../proto/tree.js";
import { awaitsOthers, finalApproval, isByParts, isMax, leadVerdict, talliesOf } from "../review/authority.js";
import { evidenceOf, isApproved } from "../tasks/binding.js";

// What a receipt says of a task. Delivery compares stored receipts with this, so any change to its result, a caveat's
// wording included, would void the receipts that earlier releases signed.

/** Undefined unless the task's binding is current, and has every approval that it needs. */
export function claimsOf(task: Task): Claims | undefined {
  const { approval, approvals = [], reviews = [], snapshot, delta, route } = task;
  const evidence = evidenceOf(task);
  if (!approval || !evidence || !isApproved(task, approval.binding)) return undefined;
  if (!leadVerdict(task) || awaitsOthers(task) || (isMax(task) && !finalApproval(task))) return undefined;
  const quorums = talliesOf(task).map(({ quorum, given }) => ({ ...quorum, met_by: given.map(({ name }) => name) }));
  return {
    task: task.id,
    binding: approval.binding,
    mode: task.mode,
    mode_reason: task.mode_reason ?? null,
    base_commit: snapshot.base_commit,
    snapshot_tree: snapshot.tree,
    snapshot_is_base: snapshot.base_commit !== null && snapshot.lineage[0] === snapshot.tree,
    result_tree: delta?.result_tree ?? snapshot.tree,
    source_snapshot_hash: evidence.source_snapshot_hash,
    worker_delta_hash: evidence.worker_delta_hash,
    projected_task_patch_hash: evidence.projected_task_patch_hash,
    answer: evidence.answer && { kind: evidence.answer.kind, sha256: evidence.answer.sha256 },
    gates: evidence.gates.map(gateOf),
    findings: findingsOf(task).map(({ kind, severity, file, line, reason }) => ({
      check: kind,
      severity,
      file,
      line,
      reason,
    })),
    unread: delta?.files.filter(({ added }) => added === null).map(({ path }) => path) ?? [],
    lead: isLed(task) ? partyOf(approval.by) : callerOf(task),
    started_by: isLed(task) ? callerOf(task) : undefined,
    parts: task.fanout?.parts,
    authored: !route,
    worker:
      route && !isByParts(task)
        ? { route: route.name, agent: route.agent ?? "none", model: route.model ?? null }
        : null,
    reviews: reviews.map(({ id, checkpoint, binding, decision, fingerprint, message, requested_changes, at }) => ({
      id,
      checkpoint,
      binding,
      decision,
      observed_fingerprint: fingerprint,
      text_sha256: sha256(canonicalJson({ message, requested_changes })),
      at,
    })),
    approval: approverOf(approval),
    approvals: approvals.map((each) => ({ ...approverOf(each), binding: each.binding })),
    quorums: quorums.length > 0 ? quorums : undefined,
  };
}

function gateOf({ outcome, hidden, argv, cwd, env = {} }: GateRecord): Claims["gates"][number] {
  return hidden ? { outcome, hidden: true } : { outcome, hidden: false, argv, cwd, variables: Object.keys(env).sort() };
}

function approverOf({ by, at, member }: Approval): Claims["approval"] {
  return { by: partyOf(by), at, member };
}

function callerOf({ created_by, cause }: Task): Party {
  if (!cause) return partyOf(created_by);
  const caveat = `The ${cause.kind === "issue" ? "trigger" : "schedule"} ${cause.name} started it, and no token was used.`;
  return { kind: created_by.kind, name: created_by.name, known_by: "configuration", caveat };
}

function partyOf(actor: Actor): Party {
  const { kind, name, fingerprint } = actor;
  if (fingerprint !== undefined) {
    if (isFleetLead(actor)) return { kind, name, known_by: "observed", fingerprint };
    return { kind, name, known_by: "declared", fingerprint, caveat: "The fingerprint is the caller's own word." };
  }
  if (!isPerson(actor)) return { kind, name, known_by: "unidentified" };
  if (name !== OWNER) return { kind, name, known_by: "person_token" };
  const caveat = "The owner's token is taken as a person's, but cannot be told from a program running as them.";
  return { kind, name, known_by: "owner_token", caveat };
}
