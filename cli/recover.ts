import { existsSync, readdirSync } from "node:fs";
import type { Rollback } from "../git/journal.js";
import { listSome } from "../proto/text.js";
import { homePath } from "./home.js";
import { tell } from "./output.js";

/** Every command starts with this, and nearly always finds nothing to load or do. */
export async function rollBackInterruptedApplies(): Promise<void> {
  if (!existsSync(homePath("journals")) || readdirSync(homePath("journals")).length === 0) return;
  const { Journals } = await import("../git/journal.js");
  for (const rollback of await new Journals(homePath()).recover()) tell(describeRollback(rollback));
}

export function describeRollback({ root, task, edited, backups }: Rollback): string {
  const done = `The unfinished apply of task ${task} to ${root} was rolled back.`;
  const left = backups ? ` Left as they are: ${listSome(edited)}. Their earlier contents are in ${backups}.` : "";
  return `${done}${left} To apply it again: countersign apply ${task}`;
}
