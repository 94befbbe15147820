import { hostname } from "node:os";
import type { Bus } from "../proto/bus/bus.js";
import type { RunnerHealth } from "../proto/health.js";
import type { Backend } from "./backend.js";

export function answerRollCalls(bus: Bus, instance: string, backend: Backend): Disposable {
  const runner: RunnerHealth = { version: 1, instance, host: hostname(), checks: [] };
  const examine = async (): Promise<RunnerHealth> => ({ ...runner, checks: await backend.check() });
  return { [Symbol.dispose]: bus.onRollCall(runner, examine) };
}
