import { setTimeout as sleep } from "node:timers/promises";
import type { Services } from "./services.js";

interface Loop {
  /** The rest after each turn. */
  everyMs: number;
  /** The rest before the first. */
  firstMs?: number;
  /** What the log says of a turn that throws. */
  failure: string;
}

/** Takes one turn at a time, whether or not the last failed, until the server stops. A turn may give its own rest. */
export async function repeat(
  { stopping, log }: Pick<Services, "stopping" | "log">,
  { everyMs, firstMs, failure }: Loop,
  turn: () => Promise<void> | Promise<number>,
): Promise<void> {
  const rest = (ms: number): Promise<void> => sleep(ms, undefined, { signal: stopping }).catch(() => undefined);
  const report = (error: unknown): undefined => {
    // Stopping cuts a turn short, which is no fault.
    if (!stopping.aborted) log.warn({ err: error }, failure);
  };
  if (firstMs !== undefined) await rest(firstMs);
  while (!stopping.aborted) {
    const asked = await turn().catch(report);
    await rest(typeof asked === "number" ? asked : everyMs);
  }
}
