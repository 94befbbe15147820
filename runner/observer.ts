import { PassThrough } from "node:stream";
import { fromRaw } from "../proto/path.js";
import { clip, listSome } from "../proto/text.js";
import type { Workspace } from "./host.js";
import type { Reports } from "./junit/reports.js";
import { script } from "./workspace.js";

const MAX_CHANGED = 10_000;

export interface Observation {
  /** Names the tracked files that no longer match the checkout. */
  changed?: string;
  /** Whether the delta removes a line that mentions JUnit. */
  dropsJunit: boolean;
}

/**
 * Returns a function, to be called once, that looks at what a gate did and adds the files that it wrote to `reports`.
 * Its process starts now, because starting one takes longer than the check.
 */
export function observe(
  { sandbox, fingerprint, snapshot, tree }: Workspace,
  reports: Reports,
  waitsMs: number,
): () => Promise<Observation> {
  const stdin = new PassThrough();
  const changed = new Set<string>();
  let part: "mention" | "changed" | "reports" = "mention";
  let dropsJunit = false;
  let path: string | undefined;
  const onStdout = fields(async (field) => {
    if (part === "mention") {
      [part, dropsJunit] = ["changed", field.length > 0];
    } else if (part === "changed") {
      if (field.length === 0) part = "reports";
      else if (changed.size < MAX_CHANGED) changed.add(fromRaw(field.toString("latin1")));
    } else if (path === undefined) {
      path = field.toString();
    } else {
      await reports.addFile(path, field);
      path = undefined;
    }
  });
  const args = ["changed", fingerprint, snapshot, tree, ...reports.search()];
  const checked = script(sandbox, args, { as: "observer", stdin, waitsMs, onStdout });
  // After a red gate nobody may ask, and the process ends with the sandbox.
  checked.catch(() => undefined);
  return async () => {
    stdin.end("\n");
    const { exitCode, stderr } = await checked;
    if (exitCode !== 0) return { changed: `they could not be checked (${stderr})`, dropsJunit };
    return { changed: changed.size > 0 ? clip(listSome([...changed]), 2000) : undefined, dropsJunit };
  };
}

/** Splits a stream at each NUL. The observer bounds each field's size. */
function fields(onField: (field: Buffer) => Promise<void>): (chunk: Buffer) => Promise<void> {
  let pending: Buffer[] = [];
  return async (chunk) => {
    let start = 0;
    for (let end = chunk.indexOf(0); end >= 0; start = end + 1, end = chunk.indexOf(0, start)) {
      await onField(Buffer.concat([...pending, chunk.subarray(start, end)]));
      pending = [];
    }
    pending.push(chunk.subarray(start));
  };
}
