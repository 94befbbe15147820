import * as z from "zod";
import type { Actor } from "../../../proto/actor.js";
import type { Task } from "../../../proto/task.js";
import type { TriggerConfig } from "../../../proto/trigger-config.js";
import { Place } from "../../forges/events/event.js";
import type { Forge } from "../../forges/forge.js";
import type { Tx } from "../../prisma/database.js";
import type { IssueThread } from "../../prisma/generated/client.js";
import type { Services } from "../../services.js";
import { findTask } from "../../tasks/lookup.js";
import { markOf, type Notice } from "./comments.js";

/** While a forge takes no comments, only the newest are kept for it. */
const MOST_UNSENT = 20;

const Memory = z.object({
  version: z.literal(1),
  /** Where the last order came from, and so where news goes. */
  place: Place,
  /** The labellings and reviews that were acted on. */
  seen: z.array(z.string()),
  /** The last binding that was pushed. */
  pushed: z.string().nullable(),
  /** The key of the last news of its task. */
  told: z.string().nullable(),
  unsent: z.array(z.object({ mark: z.string(), place: Place, text: z.string(), tried: z.boolean() })),
});
type Memory = z.infer<typeof Memory>;

export function newMemory(place: Place): string {
  return JSON.stringify({ version: 1, place, seen: [], pushed: null, told: null, unsent: [] } satisfies Memory);
}

/** One issue, for the length of one turn under its lock. What is changed here lasts only once it is saved. */
export class Thread {
  readonly memory: Memory;
  readonly actor: Actor;

  constructor(
    readonly services: Services,
    readonly trigger: TriggerConfig,
    readonly forge: Forge,
    readonly row: IssueThread,
  ) {
    this.memory = Memory.parse(JSON.parse(row.document));
    this.actor = { kind: "agent", name: `trigger:${row.trigger}` };
  }

  async task(): Promise<Task | undefined> {
    return this.row.taskId === null ? undefined : findTask(this.services.db, this.row.taskId);
  }

  say({ key, text }: Notice, place = this.memory.place): void {
    const comment = { mark: markOf(key), place, text, tried: false };
    this.memory.unsent = [...this.memory.unsent, comment].slice(-MOST_UNSENT);
  }

  async save(tx: Tx = this.services.db): Promise<void> {
    const { id, taskId, pull } = this.row;
    await tx.issueThread.update({ where: { id }, data: { taskId, pull, document: JSON.stringify(this.memory) } });
  }

  async postComments(): Promise<void> {
    for (const comment of [...this.memory.unsent]) {
      const { mark, place, text, tried } = comment;
      if (!tried || !(await this.forge.comments(place)).some((body) => body.startsWith(mark))) {
        comment.tried = true;
        await this.save();
        await this.forge.comment(place, `${mark}\n\n${text}`);
      }
      this.memory.unsent.shift();
      await this.save();
    }
  }
}
