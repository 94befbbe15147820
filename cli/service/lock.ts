import { acquireLock, type Lock } from "../../proto/lock.js";
import { refusal } from "../../proto/status.js";
import { createHome } from "../home.js";

const PATIENCE_MS = 500;

/** Takes one of the home's locks, or refuses with the message `held`. */
export async function lockHome(path: string, held: string): Promise<Lock> {
  createHome();
  const lock = await acquireLock(path, PATIENCE_MS);
  if (!lock) throw refusal(held);
  return lock;
}
