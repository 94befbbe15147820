import { isPerson, sameActor, type Actor } from "../../proto/actor.js";
import { Failure } from "../../proto/status.js";
import type { Task } from "../../proto/task.js";
import { isLed, isPart } from "../../proto/tree.js";
import { failureFor } from "../endings.js";
import type { Db } from "../prisma/database.js";
import { isMax } from "../review/authority.js";
import { notTheLead } from "../review/explain.js";
import { findTask } from "../tasks/lookup.js";
import { standingOf } from "./standing.js";

/** A caller may take up a part only while its whole can still use the result, and no lead on the fleet directs it. */
export async function refuseIfBeyondCaller(db: Db, task: Task, by: Actor): Promise<void> {
  for (let part = task; isPart(part);) {
    const whole = await findTask(db, String(part.parent?.above.at(-1)));
    if (isLed(whole) || whole.fanout?.state === "idle" || whole.status === "cancelled") {
      const why = isLed(whole) ? "whose lead directs it" : "which is done with its subtasks";
      const next = whole.status === "cancelled" ? `show ${whole.id}` : `revise ${whole.id} -m "WHAT TO CHANGE"`;
      const message = `Task ${task.id} is a part of task ${whole.id}, ${why}.\nNext: countersign ${next}`;
      throw new Failure("needs_context", message, { id: task.id });
    }
    if (whole.fanout?.council && standingOf(part)?.outcome === "passed") {
      const message = `Task ${task.id} has had its say in the council of task ${whole.id}.`;
      throw new Failure("needs_context", `${message}\nNext: countersign show ${whole.id}`, { id: task.id });
    }
    if (isMax(whole) && !isPerson(by) && !sameActor(by, whole.created_by)) {
      throw failureFor(notTheLead(whole, by), { id: task.id });
    }
    part = whole;
  }
}
