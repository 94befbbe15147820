import { Task } from "../../proto/task.js";
import type { Db } from "../prisma/database.js";

const PAGE = 100;

/** What no clean-up may touch, however old it is. */
export interface Needed {
  tasks: string[];
  repositories: Set<string>;
}

/** Every task that is active or waits, the rest of its tree, and in turn all that those start from or are stacked on. */
export async function findNeeded(db: Db): Promise<Needed> {
  const open = await db.task.findMany({ where: { state: { not: "ended" } }, select: { id: true } });
  const tasks = new Set(open.map(({ id }) => id));
  const repositories = new Set<string>();
  const unread = [...tasks];
  while (unread.length > 0) {
    const ids = unread.splice(-PAGE);
    const rows = await db.task.findMany({ where: { id: { in: ids } }, select: { above: true, document: true } });
    const below = await db.task.findMany({ where: { above: { hasSome: ids } }, select: { id: true } });
    const related = below.map(({ id }) => id);
    for (const { above, document } of rows) {
      const task = Task.parse(JSON.parse(document));
      const source = task.from?.split(":").slice(0, 1) ?? [];
      related.push(...above, ...source, ...(task.stacked_on ?? []), ...(task.conflict?.basis.stacked_on ?? []));
      // A subtask that has not started may have a snapshot of another repository.
      for (const [, id = ""] of document.matchAll(/"repository":"([\w-]+)"/g)) repositories.add(id);
    }
    for (const id of related) {
      if (!tasks.has(id)) unread.push(id);
      tasks.add(id);
    }
  }
  return { tasks: [...tasks], repositories };
}
