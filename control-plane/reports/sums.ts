import type { ReportQuery } from "../../proto/report.js";
import type { Db } from "../prisma/database.js";
import { ALL_REPOSITORIES, catchUp } from "./summaries.js";
import { Tally } from "./tally.js";

export interface Sums {
  rows: Map<string, Tally>;
  total: Tally;
}

/** Its work grows with the period's days and the report's rows, and not with the tasks. */
export async function readSums(db: Db, query: ReportQuery, repositories = [ALL_REPOSITORIES]): Promise<Sums> {
  const { by, since, until } = query;
  await catchUp(db);
  // One statement, so that the rows and the total see the same calls.
  const tallies = await db.$queryRaw<{ grouped_by: string; name: string; document: string }[]>`
    SELECT grouped_by, name, document FROM report_tally
    WHERE grouped_by IN (${by}, 'day') AND repository = ANY(${repositories}::text[]) AND day BETWEEN ${since} AND ${until}`;
  const rows = new Map<string, Tally>();
  const total = new Tally();
  for (const { grouped_by, name, document } of tallies) {
    // A task can be in the rows of two routes, but has only one day.
    if (grouped_by === "day") total.merge(document);
    if (grouped_by === by) rows.set(name, (rows.get(name) ?? new Tally()).merge(document));
  }
  return { rows: new Map([...rows].filter(([, tally]) => !tally.isEmpty())), total };
}
