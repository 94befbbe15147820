import type { Push } from "../../../proto/forge.js";
import { canonicalJson } from "../../../proto/hash.js";
import { isApproved } from "../binding.js";
import * as explain from "./explain.js";
import type { Move, Transition } from "./move.js";

// The last part of the lifecycle, in which an approved change lands.

export function afterApply(move: Move, binding: string): Transition {
  const { task } = move;
  if (!task.delta || !isApproved(task, binding)) return { refused: explain.undeliverable(task, binding) };
  if (task.applied) return move.stay();
  return move
    .leave("passed", "integrate")
    .set({ applied: true, waiting_for: null, message: explain.applied(task) })
    .stay();
}

export function afterPush(move: Move, push: Push): Transition {
  const { task } = move;
  if (!isApproved(task, push.binding)) return { refused: explain.undeliverable(task, push.binding) };
  if (canonicalJson(task.push ?? null) === canonicalJson(push)) return move.stay();
  return move
    .leave(task.waiting_for ? "passed" : null, "integrate")
    .set({ push, waiting_for: null, message: explain.pushed(push) })
    .stay();
}
