import { keptLosing } from "./explain.js";
import type { Move, Step } from "./move.js";

/** The wait before each retry. One more loss in a row sets the task aside. */
const BACK_OFF_SECONDS = [0, 3, 15];

export interface Lost {
  type: "lost";
  invocation: string;
  reason: string;
  /** The runner itself went, which the task may have caused. */
  with_runner?: boolean;
}

/** Our own failure uses none of the worker's attempts. */
export function afterLoss(move: Move, { reason, with_runner }: Lost): Step {
  const { losses, runners_lost = 0 } = move.revoke().task;
  if (with_runner) move.set({ runners_lost: runners_lost + 1 });
  const seconds = BACK_OFF_SECONDS[losses];
  if (seconds === undefined) return move.end(keptLosing(move.task, reason));
  const started = move.set({ losses: losses + 1 }).start();
  if (seconds === 0 || started.task.invocation?.claimed !== false) return started;
  const until = new Date(Date.parse(move.at) + seconds * 1000).toISOString();
  const waiting = `Waiting ${String(seconds)} seconds to try again: ${reason}.`;
  return move.set({ delay: { reason: waiting, until, back_off: true } }).stay();
}
