import { sha256 } from "../../../proto/hash.js";
import { LedgerBody, type LedgerEntry } from "../../../proto/ledger.js";
import { Task } from "../../../proto/task.js";
import type { Db } from "../../prisma/database.js";
import type { Prisma } from "../../prisma/generated/client.js";
import type { Services } from "../../services.js";
import type { Chores } from "../chores.js";
import { isRest, openCursor, readOn } from "../cursor.js";
import { scheduleNews, taskNews, type Message } from "./news.js";
import { lockOf, sendDue } from "./send.js";

// Turns the ledger into deliveries. Each webhook has its own cursor, so a new one hears nothing of the past.

export const CURSOR = "webhook ";
const LOOK_BACK = 20;

export async function prepareWebhooks({ db, config }: Services): Promise<void> {
  for (const name of Object.keys(config.webhooks)) await openCursor(db, CURSOR + name);
}

export async function tendWebhooks(services: Services, chores: Chores): Promise<void> {
  const { db, config } = services;
  for (const [name, webhook] of Object.entries(config.webhooks)) {
    await readOn(db, CURSOR + name, async (entries) => {
      const data: Prisma.WebhookDeliveryCreateManyInput[] = [];
      for (const entry of entries) {
        const message = await newsOf(db, entry);
        if (!message || !webhook.events.some((type) => type === message.type)) continue;
        data.push({ ...deliveryOf(name, entry.hash, message), taskId: entry.task });
      }
      return (tx) => tx.webhookDelivery.createMany({ data, skipDuplicates: true });
    });
    const due = await db.webhookDelivery.count({ where: { webhook: name, nextAt: { lte: new Date() } }, take: 1 });
    if (due > 0) chores.start(lockOf(name), () => sendDue(services, name, webhook));
  }
}

/** The same `cause` gives the same id. */
export function deliveryOf(webhook: string, cause: string, message: Message): Prisma.WebhookDeliveryCreateManyInput {
  const id = `msg_${sha256(`${webhook} ${cause}`).slice(0, 24)}`;
  return { id, webhook, type: message.type, body: JSON.stringify(message), state: "pending", nextAt: new Date() };
}

async function newsOf(db: Db, entry: LedgerEntry): Promise<Message | undefined> {
  if (entry.type === "schedule_missed") return scheduleNews(entry);
  if (!isRest(entry) || entry.task === null) return undefined;
  const row = await db.task.findUnique({ where: { id: entry.task }, select: { document: true, above: true } });
  if (!row) return undefined;
  const earlier = await db.ledgerEntry.findMany({
    where: { taskId: entry.task, seq: { lt: entry.seq } },
    orderBy: { seq: "desc" },
    take: LOOK_BACK,
  });
  return taskNews(entry, {
    task: Task.parse(JSON.parse(row.document)),
    above: row.above,
    earlier: earlier.map(({ document }) => LedgerBody.parse(JSON.parse(document))),
  });
}
