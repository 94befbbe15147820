import { describeRule } from "../../proto/demands.js";
import type { Task } from "../../proto/task.js";
import { clip } from "../../proto/text.js";
import type { Ending } from "../endings.js";
import type { Tx } from "../prisma/database.js";
import type { Prisma } from "../prisma/generated/client.js";
import { identify, type Model } from "../routing/catalogue.js";
import { modelBehind, sameModel } from "../routing/identity.js";
import type { Settings } from "../services.js";
import { reviewPrefix } from "../tasks/names.js";
import { rulesOf } from "./authority.js";

// Independence, judged on the models that the gateway saw answer.

const START_AGAIN = "Next: start the task again with another --reviewer or --worker";

/** The model that the reviewer must be: the one that first gave a verdict, or else the one that its route names. */
function pinOf({ config }: Settings, { reviews, reviewer }: Task): Model | undefined {
  const first = reviews?.find(({ decision }) => decision !== null);
  return modelBehind(config, first?.fingerprint) ?? identify(reviewer?.model ?? "", config.models);
}

function unidentified({ configPath }: Settings, who: string, name: string | null): string {
  if (name === null) return `A reply to ${who} does not name the model that served it.`;
  return `A reply to ${who} says only "${clip(name, 100)}", which names no one model. A routing gateway must report the model that served; if that is a model's real name, add it under models in ${configPath}.`;
}

/** The model that served a reviewer's reply, or why it cannot count as the reviewer. */
export function identifyReviewer(settings: Settings, task: Task, served: string | null): Model | Ending {
  const status = "reviewer_unavailable";
  const model = identify(served ?? "", settings.config.models);
  if (!model) return { status, message: unidentified(settings, "the reviewer", served) };
  const pin = pinOf(settings, task);
  if (!pin || sameModel(pin, model)) return model;
  return { status, message: `The task's reviewer is ${pin.model}, but ${model.model} answered.` };
}

/** Why the reviewer is not independent of the lead, or of a model that answered any call of any attempt. */
export async function findDependence(
  settings: Settings,
  db: Tx,
  task: Task,
  reviewer = pinOf(settings, task),
): Promise<Ending | undefined> {
  if (!task.reviewer || !reviewer) return undefined;
  const { config } = settings;
  const refuse = (why: string): Ending => ({ status: "reviewer_unavailable", message: `${why}\n${START_AGAIN}` });
  const lead = modelBehind(config, task.created_by.fingerprint);
  if (task.created_by.fingerprint !== undefined && !lead) {
    return refuse("The lead's model is no longer in the catalogue.");
  }
  // The worker's route counts before it has answered, so that a plan's review can already rule the reviewer out.
  const routed = identify(task.route?.model ?? "", config.models);
  const others: [string, Model | undefined][] = [
    ["the lead", lead],
    ["the worker", routed],
  ];
  // A server that dies in mid-reply records no name, and an alias gives none to fall back on.
  const where = { ...workerCalls(task), settledAt: null };
  const unsettled = await db.modelCall.findMany({ where, select: { requestedModel: true } });
  if (unsettled.some(({ requestedModel }) => !identify(requestedModel, config.models))) {
    return refuse("A reply to the worker was lost before its model was recorded.");
  }
  for (const name of await servedToWorkers(db, task)) {
    const model = identify(name ?? "", config.models);
    if (!model) return refuse(unidentified(settings, "the worker", name));
    others.push(["the worker", model]);
  }

  const rule = rulesOf(task).find(({ other_vendor }) => other_vendor);
  for (const [who, model] of others) {
    if (sameModel(model, reviewer)) return refuse(`${reviewer.model} is the model of both the reviewer and ${who}.`);
    if (rule && model?.family === reviewer.family) {
      return refuse(
        `The reviewer and ${who} are both ${reviewer.family}'s, and ${describeRule(rule)} requires another vendor.`,
      );
    }
  }
  return undefined;
}

/** Each name that a reply to a worker gave, anywhere in the task's tree. Null stands for a whole reply that gave none. */
export function servedToWorkers(db: Tx, task: Task): Promise<(string | null)[]> {
  return servedIn(db, workerCalls(task));
}

export async function servedIn(db: Tx, calls: Prisma.ModelCallWhereInput): Promise<(string | null)[]> {
  const rows = await db.modelCall.findMany({
    where: { ...calls, OR: [{ answeringModel: { not: null } }, { outcome: "ok" }] },
    select: { answeringModel: true },
    orderBy: { id: "asc" },
  });
  // One reply can name several, when a provider falls back in mid-stream.
  return [...new Set(rows.flatMap(({ answeringModel }) => answeringModel?.split(", ") ?? [null]))];
}

/** Only the task itself has a reviewer: its parts have none. */
function workerCalls(task: Task): Prisma.ModelCallWhereInput {
  const { id, fanout } = task;
  const own = fanout ? { task: { OR: [{ id }, { above: { has: id } }] } } : { taskId: id };
  return { ...own, NOT: { invocationId: { startsWith: reviewPrefix(task) } } };
}
