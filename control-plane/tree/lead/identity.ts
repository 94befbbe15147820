import { fleetLead, type Actor } from "../../../proto/actor.js";
import type { Task } from "../../../proto/task.js";
import type { Ending } from "../../endings.js";
import type { Tx } from "../../prisma/database.js";
import { servedIn } from "../../review/independence.js";
import { identify } from "../../routing/catalogue.js";
import { fingerprintOf } from "../../routing/identity.js";
import type { Services } from "../../services.js";
import { kept } from "../../tasks/next-steps.js";

/** The lead that approves in the present turn, as the gateway saw it, or why it is an author of the change. */
export async function identifyLead({ config }: Services, tx: Tx, task: Task): Promise<Actor | Ending> {
  const own = await servedIn(tx, { taskId: task.id, invocationId: task.invocation?.id });
  const authors = await servedIn(tx, { task: { above: { has: task.id } } });
  const modelOf = (name: string | null): string | null => identify(name ?? "", config.models)?.model ?? name;
  const both = own.map(modelOf).find((model) => model !== null && authors.map(modelOf).includes(model));
  if (both) {
    const next = "Next: start the task again with routes that different models serve";
    const message = `${both} answered both the lead and a worker, and no author approves its own work.`;
    return { status: "reviewer_unavailable", message: `${message}${kept(task)}\n${next}` };
  }
  const model = new Set(own.map(modelOf)).size === 1 ? identify(own[0] ?? "", config.models) : undefined;
  return fleetLead(String(task.route?.name), model && fingerprintOf(model));
}
