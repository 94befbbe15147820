import { wantsAnswer } from "../../proto/kind.js";
import { placementOf } from "../../proto/scheduling.js";
import { Failure } from "../../proto/status.js";
import type { Brief, Task } from "../../proto/task.js";
import type { Services } from "../services.js";
import type { Origin } from "../tasks/intake/brief.js";
import { findTask } from "../tasks/lookup.js";
import { accept } from "../tasks/submit.js";
import { combine } from "./combine.js";
import { resolveChild } from "./resolve.js";
import type { Start } from "./schedule.js";
import { isStacked } from "./whole.js";

/** Stores a subtask's child, on top of the changes that it starts from. It does nothing if that child exists. */
export async function startChild(services: Services, origin: Origin, parent: Task, start: Start): Promise<void> {
  const resolved = await resolveChild(services, origin, parent, start.subtask);
  const { brief } = resolved;
  brief.member_of = parent.member_of;
  brief.placement = placementOf(start.subtask.input, parent.placement);
  const earlier = await Promise.all(start.on.map(({ id }) => findTask(services.db, id)));
  const below = earlier.filter((task) => !wantsAnswer(task));
  if (isStacked(parent)) Object.assign(brief, { environment: parent.environment, stacked_on: parent.stacked_on });
  if (below.length > 0 && brief.parent) {
    refuseIfSawMore(brief, below);
    // Nobody has approved what is below, so set-up treats it as it treats any delta.
    const update = below.findLast(({ delta }) => delta?.update)?.delta?.update;
    brief.environment &&= { ...brief.environment, update: update ?? brief.environment.update };
    brief.snapshot = { ...brief.snapshot, tree: await combine(services, brief.snapshot, below) };
    brief.stacked_on = [...(brief.stacked_on ?? []), ...below.map(({ id }) => id)];
    brief.parent.on = start.on.map(({ name }) => name);
  }
  await accept(services, resolved);
}

/** Parts share their whole's privacy, but separate tasks each have their own. */
function refuseIfSawMore({ routing }: Brief, below: Task[]): void {
  const secret = !routing?.private && below.find((task) => task.routing?.private);
  if (!secret) return;
  const name = String(secret.parent?.name);
  throw new Failure(
    "needs_context",
    `It would start from ${name}, which could see private files. Make it private too.`,
  );
}
