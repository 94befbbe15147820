import { createWriteStream } from "node:fs";
import type { IncomingMessage } from "node:http";
import { pipeline } from "node:stream/promises";
import * as z from "zod";
import type { LedgerEntry } from "../../proto/ledger.js";
import { queryString } from "../../proto/query-string.js";
import { LedgerFilter, LedgerPage } from "../../proto/search.js";
import { codeOf, Failure, messageOf } from "../../proto/status.js";
import { clip, count, visible } from "../../proto/text.js";
import { connect } from "../connect.js";
import { saveWhole } from "../files/save.js";
import { parseFlag } from "../flags.js";
import { ok, type Options, type Report } from "../output.js";
import { renderTable } from "../render/table.js";
import { boundsOf, type PeriodFlags } from "../reports/period.js";
import type { Confirming } from "../terminal/confirm.js";
import { checkExport } from "./ledger-file.js";

interface FilterFlags extends Options, PeriodFlags {
  task?: string;
  type?: string;
  actor?: string;
}

function filterOf(flags: FilterFlags): LedgerFilter {
  const { shape } = LedgerFilter;
  return {
    task: flags.task,
    type: parseFlag("--type", shape.type, flags.type),
    actor: parseFlag("--actor", shape.actor, flags.actor),
    ...boundsOf(flags, new Date()),
  };
}

export async function listLedger(options: FilterFlags & { limit: number; before?: number }): Promise<Report> {
  const { limit, before } = options;
  const query = queryString({ ...filterOf(options), order: "newest", limit, before });
  const { entries } = await (await connect(options)).get(`/ledger?${query}`, LedgerPage);
  const next = entries.length === limit ? (entries.at(-1)?.seq ?? null) : null;
  const table = renderTable([["SEQ", "TIME (UTC)", "TYPE", "TASK", "BY", "DETAILS"], ...entries.map(rowOf)]);
  const more = next === null ? "" : `\nFor older ones, add --before ${String(next)}`;
  return {
    document: { version: 1, status: "ok", entries, next },
    text: entries.length > 0 ? table + more : "No entry matches.",
  };
}

const Named = z.object({ name: z.string() });

function rowOf({ seq, at, type, task, data: { by, ...data } }: LedgerEntry): string[] {
  const details = Object.entries(data)
    .filter(([, value]) => value !== null)
    .map(([key, value]) => `${key}=${briefly(value)}`);
  const time = at.slice(0, 19).replace("T", " ");
  return [String(seq), time, type, task ?? "", by === undefined ? "" : briefly(by), clip(details.join(" "), 80)];
}

function briefly(value: unknown): string {
  if (typeof value === "string") return /^[0-9a-f]{40,64}$/.test(value) ? value.slice(0, 12) : value;
  return Named.safeParse(value).data?.name ?? JSON.stringify(value);
}

export async function exportLedger(
  options: FilterFlags & Confirming & { output?: string },
): Promise<Report | undefined> {
  const file = options.output === "-" ? undefined : options.output;
  if (options.json && file === undefined) {
    throw new Failure("needs_context", "--json prints one document, and an export is many.\nNext: add --output FILE");
  }
  const body = Buffer.from(JSON.stringify(filterOf(options)));
  const download = async (): Promise<IncomingMessage> =>
    (await connect(options)).stream("/ledger/export", {
      method: "POST",
      headers: { "content-type": "application/json" },
      body,
    });
  if (file === undefined) {
    await printLines(await download());
    return undefined;
  }
  await saveWhole(file, options, async (partial) => {
    await pipeline(await download(), createWriteStream(partial, { flush: true })).catch((error: unknown) => {
      throw interrupted(error);
    });
  });
  // Only now, since a broken chain is evidence, and must be kept.
  const check = await checkExport(file);
  return ok(
    `Wrote ${count(check.entries, "line")} to ${file}. The last records this export.\nNext: countersign admin ledger check --file ${file}`,
    { file, ...check },
  );
}

/** A pipe gets the exact bytes. */
async function printLines(reply: IncomingMessage): Promise<void> {
  async function* shown(): AsyncGenerator<string> {
    for await (const chunk of reply.setEncoding("utf8")) yield visible(chunk as string);
  }
  await pipeline(process.stdout.isTTY ? shown() : reply, process.stdout, { end: false }).catch((error: unknown) => {
    if (codeOf(error) !== "EPIPE") throw interrupted(error);
  });
}

function interrupted(error: unknown): Failure {
  return new Failure("transport_error", `The export stopped early: ${messageOf(error)}.\nNext: run it again`);
}
