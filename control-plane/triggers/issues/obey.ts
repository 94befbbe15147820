import type { Actor } from "../../../proto/actor.js";
import { Failure } from "../../../proto/status.js";
import { appendToLedger } from "../../ledger/ledger.js";
import type { Tx } from "../../prisma/database.js";
import { memberOf } from "../../review/members.js";
import { TASK_ID_LENGTH } from "../../tasks/names.js";
import { changeTask } from "../../tasks/transaction.js";
import { actingUser, asFailure, isResting, isStored, launch, mayPass } from "../launch.js";
import * as comments from "./comments.js";
import { revisionFor, taskFor } from "./goal.js";
import { decide, Order, type Decision } from "./orders.js";
import type { Thread } from "./thread.js";

// Carries out an issue's orders. Each is closed in the transaction that acts on it, or else acts under a fixed id.

interface Pending {
  id: string;
  order: Order;
  /** The forge's own ids for it. */
  acts: string[];
  /** The task that it has been waiting to revise. */
  waitsFor: string | null;
}

interface Outcome {
  state: "started" | "revised" | "cancelled" | "ignored" | "refused";
  taskId?: string;
  reason?: string;
  /** What to answer on the forge. */
  reply?: string;
}

/** Revisions wait while the task is at work, and then go to it as one. */
export async function obeyOrders(thread: Thread): Promise<void> {
  const where = { threadId: thread.row.id, state: "pending" };
  const revisions: Pending[] = [];
  for (const { id, document, taskId } of await thread.services.db.forgeOrder.findMany({
    where,
    orderBy: { seq: "asc" },
  })) {
    const pending: Pending = { id, order: Order.parse(JSON.parse(document)), acts: [], waitsFor: taskId };
    await orRefuse(thread, [pending], comments.notTaken, async () => {
      const decision = await consider(thread, pending, revisions);
      if (decision.act === "revise") {
        await thread.services.db.forgeOrder.updateMany({ where: { id }, data: { taskId: thread.row.taskId } });
        return void revisions.push(pending);
      }
      if (decision.act === "ignore") {
        // Only a command is answered: a label or a review may not have been meant for us.
        const reply = pending.order.type === "comment" ? decision.why : undefined;
        return close(thread, [pending], { state: "ignored", reason: decision.why, reply });
      }
      await close(thread, revisions.splice(0), { state: "ignored", reason: "A later order took its place." });
      if (decision.act === "cancel") return cancel(thread, pending);
      return orRefuse(thread, [pending], comments.notStarted, () => start(thread, pending));
    });
  }
  await orRefuse(thread, revisions, comments.notTaken, () => revise(thread, revisions));
}

/** Adds to the order what only the forge's API can tell. */
async function consider(thread: Thread, pending: Pending, waiting: Pending[]): Promise<Decision> {
  const { services, forge, memory, row } = thread;
  const { order } = pending;
  const taken = [...memory.seen, ...waiting.flatMap(({ acts }) => acts)];
  const acts = (await forge.lookUp(order))?.filter(({ id }) => !taken.includes(id));
  pending.acts = acts?.map(({ id }) => id) ?? [];
  // A server died between storing the task and closing the order.
  if (await isStored(services, taskIdOf(pending))) return { act: "start" };
  if (acts?.length === 0) return { act: "ignore", why: `The forge shows no new ${order.type} by ${order.by}.` };
  order.remarks.push(...(acts ?? []).flatMap(({ remarks }) => remarks));
  const pull = row.pull === null ? undefined : await forge.get(row.pull);
  const decision = decide(order, { task: await thread.task(), pull: pull?.state });
  return decision.act === "start" && pending.waitsFor ? { act: "ignore", why: "Its task is over." } : decision;
}

function taskIdOf({ id }: Pending): string {
  return id.slice(0, TASK_ID_LENGTH);
}

async function start(thread: Thread, pending: Pending): Promise<void> {
  const { services, trigger, row, memory } = thread;
  const { by, type, place } = pending.order;
  const taskId = taskIdOf(pending);
  const note = `Started by the trigger ${row.trigger}, for ${by}'s ${type} on issue ${String(row.issue)}.`;
  const cause = { kind: "issue", name: row.trigger } as const;
  await launch(services, taskId, trigger, taskFor(pending.order, trigger), { cause, note });
  Object.assign(row, { taskId, pull: null });
  memory.place = place;
  await services.db.$transaction(async (tx) => {
    await record(thread, tx, [pending], { state: "started", taskId, reply: comments.started(taskId) });
    await appendToLedger(tx, taskId, [{ type: "triggered", data: { trigger: row.trigger, issue: row.issue, by } }]);
  });
}

async function revise(thread: Thread, revisions: Pending[]): Promise<void> {
  const { taskId } = thread.row;
  const last = revisions.at(-1)?.order;
  if (!last || taskId === null) return;
  await changeTask(thread.services, taskId, async (change) => {
    if (!isResting(change.task)) return;
    const message = revisionFor(revisions.map(({ order }) => order));
    // The order acts with the role of the user in whose name the task runs, as that role is now.
    const user = await actingUser(change.tx, change.task.created_by.name, change.task.repository_name);
    await change.dispatch({ type: "revised", message, by: senderOf(last), member_of: memberOf(user, change.task) });
    thread.memory.place = last.place;
    await record(thread, change.tx, revisions, { state: "revised", taskId, reply: comments.revising(taskId) });
  });
}

async function cancel(thread: Thread, pending: Pending): Promise<void> {
  const taskId = String(thread.row.taskId);
  await changeTask(thread.services, taskId, async (change) => {
    await change.dispatch({ type: "cancelled", by: senderOf(pending.order) });
    thread.memory.place = pending.order.place;
    await record(thread, change.tx, [pending], { state: "cancelled", taskId });
  });
}

/** With a name that no token and no sign-off can have. A forge marks its apps' accounts, whose words may be a model's. */
function senderOf({ by }: Order): Actor {
  return { kind: /\[bot\]$|^(project|group)_\d+_bot/i.test(by) ? "agent" : "user", name: `forge:${by}` };
}

/** A failure that may pass leaves the orders pending. */
async function orRefuse(
  thread: Thread,
  orders: Pending[],
  reply: (failure: Failure) => string,
  work: () => Promise<void>,
): Promise<void> {
  try {
    await work();
  } catch (error) {
    if (mayPass(error)) throw error;
    const failure = asFailure(thread.services, error);
    await close(thread, orders, { state: "refused", reason: failure.message, reply: reply(failure) });
  }
}

async function close(thread: Thread, orders: Pending[], outcome: Outcome): Promise<void> {
  await thread.services.db.$transaction((tx) => record(thread, tx, orders, outcome));
}

async function record(thread: Thread, tx: Tx, orders: Pending[], { reply, ...data }: Outcome): Promise<void> {
  const last = orders.at(-1);
  if (!last) return;
  const where = { id: { in: orders.map(({ id }) => id) }, state: "pending" };
  const { count } = await tx.forgeOrder.updateMany({ where, data });
  // Rolls back a replica that stalled until it lost its lock.
  if (count < orders.length) throw new Failure("transport_error", "Another server took up the same order.");
  thread.memory.seen.push(...orders.flatMap(({ acts }) => acts));
  if (reply !== undefined) thread.say({ key: last.id, text: reply }, last.order.place);
  await thread.save(tx);
}
