import { setTimeout as sleep } from "node:timers/promises";
import type { Services } from "../services.js";
import { indexOldGoals } from "../tasks/columns.js";
import { catchUp } from "./summaries.js";

const EVERY_MS = 10_000;

/** A report or a search would do this itself. Doing it meanwhile leaves them little to wait for. */
export async function summariseUntilStopped({ db, log, stopping }: Services): Promise<void> {
  const rested = (): Promise<boolean> => sleep(EVERY_MS, true, { signal: stopping, ref: false }).catch(() => false);
  while (await rested()) {
    try {
      while (!stopping.aborted && (await indexOldGoals(db)));
      await catchUp(db, stopping);
    } catch (error) {
      log.warn({ err: error }, "the reports' summaries could not be brought up to date");
    }
  }
}
