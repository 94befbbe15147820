import { once } from "node:events";
import type { Tx } from "../prisma/database.js";
import type { Services } from "../services.js";
import { pickName, tendingName } from "../tasks/names.js";
import type { Fence } from "./admission.js";
import { describePause, type ActivePause } from "./pauses.js";

// The server's own calls wait out an admin's pause in the database, where they take no place at the desk and no clock runs.

const LOOK_AGAIN_MS = 60_000;

/** Gives up the desk's lease on the call, and throws once the desk has noticed. Any replica takes it up again. */
export async function defer({ bus }: Services, fence: Fence, pause: ActivePause, signal: AbortSignal): Promise<never> {
  const id = await fence(async (change, invocation) => {
    const { tx, task } = change;
    const id = invocation === pickName(task) ? tendingName(task.id) : invocation;
    const expiresAt = new Date(Math.min(Date.parse(pause.until), Date.now() + LOOK_AGAIN_MS));
    await tx.openReview.updateMany({ where: { id }, data: { holder: null, expiresAt } });
    await change.dispatch({ type: "delayed", reason: `Waiting: ${describePause(pause)}.` });
    return id;
  });
  bus.signal("revoked", id);
  if (!signal.aborted) await once(signal, "abort");
  throw signal.reason;
}

export async function recallDeferred(tx: Tx): Promise<void> {
  await tx.openReview.updateMany({ where: { holder: null }, data: { expiresAt: new Date(0) } });
}
