import type { Actor } from "../../../proto/actor.js";
import { distinct } from "../../../proto/distinct.js";
import type { Task } from "../../../proto/task.js";
import type { Move } from "./move.js";

/** What an event that sets a task going again brings along, and that bears on who must approve it. */
export interface Steering extends Pick<Task, "member_of" | "revised_by"> {
  by: Actor;
}

/** It changes what a binding covers, so it is only for a task that has none, or is about to lose it. */
export function steer(move: Move, { member_of, revised_by }: Omit<Steering, "by">): Move {
  const { task } = move;
  if (member_of?.length) move.set({ member_of: distinct([...(task.member_of ?? []), ...member_of]) });
  if (revised_by?.length) move.set({ revised_by: distinct([...(task.revised_by ?? []), ...revised_by]) });
  return move;
}
