import type { IncomingHttpHeaders } from "node:http";
import { sha256 } from "../../../proto/hash.js";
import { Failure } from "../../../proto/status.js";
import type { TriggerConfig } from "../../../proto/trigger-config.js";
import { HttpFailure } from "../../errors.js";
import type { Place } from "../../forges/events/event.js";
import { readEvents } from "../../forges/events/read.js";
import type { Tx } from "../../prisma/database.js";
import { openRemote } from "../../remotes/registry.js";
import type { Services } from "../../services.js";
import { entryOf, readSecrets } from "../settings.js";
import { isSigned } from "../signatures.js";
import { isAllowed, orderOf, type Order } from "./orders.js";
import { newMemory } from "./thread.js";
import { wake } from "./wake.js";

/** The forge shows it in its list of deliveries. */
export interface Reply {
  result: "accepted" | "repeated" | "not_allowed" | "ignored";
  message: string;
}

/** Only stores the order, since a forge waits a few seconds for its answer and a fetch can take longer. */
export async function receive(
  services: Services,
  name: string,
  headers: IncomingHttpHeaders,
  body: Buffer,
): Promise<Reply> {
  const trigger = authenticate(services, name, headers, body);
  const remote = await openRemote(services, { name: trigger.repo });
  const { host, project } = remote.link.location;
  const [order] = readEvents(host.kind, body).flatMap((event) => orderOf(event, trigger) ?? []);
  if (!order) return { result: "ignored", message: "It is not this trigger's label or command, nor a review." };
  // An organisation's webhook reports all of its repositories.
  if (order.project.toLowerCase() !== project.toLowerCase()) {
    return { result: "ignored", message: "It is about another repository than this trigger's." };
  }

  // A delivery's own id is not signed, and is new when someone sends it again from Gitea.
  const cause = order.id === undefined ? sha256(body) : `${order.type} ${String(order.id)}`;
  const id = sha256(`${name} ${remote.id} ${cause}`);
  const key = { trigger: name, remoteId: remote.id };
  return services.db.$transaction(async (tx): Promise<Reply> => {
    const allowed = isAllowed(order, trigger);
    const threadId = await findThread(tx, key, order.place, allowed);
    if (threadId === undefined && order.place.on === "pull") {
      return { result: "ignored", message: "This trigger did not open that pull request." };
    }
    const reason = `Its sender is not under triggers.${name}.allow.`;
    const row = allowed
      ? { threadId, state: "pending", document: JSON.stringify(order) }
      : { state: "refused", reason, document: JSON.stringify(withoutText(order)) };
    const { count } = await tx.forgeOrder.createMany({ data: [{ id, trigger: name, ...row }], skipDuplicates: true });
    if (count === 0) {
      if (order.id === undefined && (await lookAgain(tx, id))) await wake(tx, { id: String(threadId) });
      return { result: "repeated", message: "It was delivered before." };
    }
    if (!allowed) return { result: "not_allowed", message: reason };
    await wake(tx, { id: String(threadId) });
    return { result: "accepted", message: "To see what becomes of it: countersign triggers" };
  });
}

/**
 * Two of Gitea's events within a second can be the same to the byte, though only the second set our label. The forge is
 * asked which acts are new, so a true repeat still does nothing.
 */
async function lookAgain(tx: Tx, id: string): Promise<boolean> {
  const reopened = await tx.$executeRaw`
    UPDATE forge_order SET state = 'pending', reason = NULL
    WHERE id = ${id} AND state = 'ignored' AND task_id IS NULL AND received_at > now() - interval '1 minute'`;
  return reopened > 0;
}

/** Until the signature is checked, the sender is told nothing of this server. */
function authenticate(services: Services, name: string, headers: IncomingHttpHeaders, body: Buffer): TriggerConfig {
  const trigger = entryOf(services, "triggers", name);
  try {
    const secrets = trigger ? readSecrets(services, `triggers.${name}`, trigger) : [];
    if (trigger && secrets.some((secret) => isSigned(secret, headers, body))) return trigger;
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
  }
  throw new HttpFailure(
    401,
    "The request is not signed with the secret of a trigger of that name.\nNext: compare the webhook's address and secret with: countersign triggers",
  );
}

async function findThread(
  tx: Tx,
  key: { trigger: string; remoteId: string },
  place: Place,
  create: boolean,
): Promise<string | undefined> {
  const where = place.on === "issue" ? { ...key, issue: place.number } : { ...key, pull: place.number };
  if (create && place.on === "issue") {
    const data = [{ ...key, issue: place.number, document: newMemory(place) }];
    await tx.issueThread.createMany({ data, skipDuplicates: true });
  }
  return (await tx.issueThread.findFirst({ where, select: { id: true } }))?.id;
}

/** A stranger must not be able to fill the database. */
function withoutText({ version, type, project, by, place }: Order): Order {
  return { version, type, project, by, place, text: "", remarks: [] };
}
