import { repeat } from "../loop.js";
import type { Services } from "../services.js";
import { indexOldGoals } from "../tasks/columns.js";
import { catchUp } from "./summaries.js";

const EVERY_MS = 10_000;

/** A report or a search would do this itself. Doing it meanwhile leaves them little to wait for. */
export function keepSummarising(services: Services): Promise<void> {
  const { db, stopping } = services;
  const failure = "the reports' summaries could not be brought up to date";
  return repeat(services, { firstMs: EVERY_MS, everyMs: EVERY_MS, failure }, async () => {
    while (!stopping.aborted && (await indexOldGoals(db)));
    await catchUp(db, stopping);
  });
}
