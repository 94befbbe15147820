import { causeOf, type Failure } from "../../proto/status.js";
import type { Task } from "../../proto/task.js";
import type { Fanout } from "../../proto/tree.js";
import type { Services } from "../services.js";
import type { Event } from "../tasks/lifecycle.js";
import type { Replanned } from "../tasks/lifecycle/fanning.js";
import { changeTask, type TaskTransaction } from "../tasks/transaction.js";

/** Records what was decided on `task` as it was read. If its fan-out has changed since, it is being tended again. */
export async function decide(
  services: Services,
  { id, fanout }: Task,
  eventOf: (change: TaskTransaction) => Event | Promise<Event>,
): Promise<void> {
  await changeTask(services, id, async (change) => {
    if (change.task.fanout?.epoch === fanout?.epoch) await change.dispatch(await eventOf(change));
  });
}

export function withProblems({ subtasks, epoch }: Fanout, problems: Map<string, Failure>): Replanned {
  const marked = subtasks.map((subtask) => {
    const failure = problems.get(subtask.input.name);
    return failure ? { ...subtask, problem: { status: failure.status, message: causeOf(failure) } } : subtask;
  });
  return { type: "replanned", epoch, subtasks: marked };
}
