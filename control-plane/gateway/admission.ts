import { setTimeout as sleep } from "node:timers/promises";
import type { Task } from "../../proto/task.js";
import { count } from "../../proto/text.js";
import { NO_TOKENS, type CallOutcome, type Tokens } from "../../proto/usage.js";
import { revisionSql } from "../admin/revisions.js";
import { capsOver, type Cap } from "../budgets/caps.js";
import { fitOf, newWarnings } from "../budgets/check.js";
import { lockCaps, useOf } from "../budgets/spend.js";
import { followBudgets } from "../budgets/stored.js";
import type { Tx } from "../prisma/database.js";
import { hasWayOn } from "../routing/ladder.js";
import { exposureOf } from "../routing/privacy.js";
import type { Services } from "../services.js";
import type { TaskTransaction } from "../tasks/transaction.js";
import { reserve, settle, type Call, type Target } from "./calls.js";
import { callsInFlight } from "./concurrency.js";
import { describePause, pausesSql, readPauses, type ActivePause } from "./pauses.js";
import { mostCostOf, unpriced } from "./prices.js";

// Every call, a worker's or a reviewer's, passes here before it is sent: privacy, pauses, concurrency and budgets.

/** A shorter pause is sat out, since a new sandbox would start the agent's conversation again. */
const PATIENCE_MS = { withAnotherRoute: 10_000, alone: 60_000, forReservations: 120_000 };
const POLL_MS = { first: 50, longest: 1000 };
/** A wait that is over by then is not worth a message. */
const QUIET_MS = 1000;

export interface Intent extends Target {
  /** The most that the call can use. */
  most: Tokens;
  /** Why it may not be sent at all. */
  forbidden?: string;
  /** It is the server's own call, which can be put off for as long as an admin pauses its provider. */
  deferrable?: boolean;
}

/** Thrown for a deferrable call. Nothing is on record of it. */
export class Deferred extends Error {
  constructor(readonly pause: ActivePause) {
    super(describePause(pause));
  }
}

export interface Refusal {
  outcome: Extract<CallOutcome, "refused" | "over_budget">;
  httpStatus?: number;
  error: string;
  /** No later call of this invocation would fare better. */
  final: boolean;
}

/** Runs `work` with the task locked, and throws if the caller no longer speaks for it. */
export type Fence = <T>(work: (change: TaskTransaction, invocation: string) => Promise<T>) => Promise<T>;

/** `capped` says that a budget holds, so that the call must have a limit on its output. */
export type Intend<I extends Intent> = (task: Task, context: { invocation: string; capped: boolean }) => I;

export interface Admission<I> {
  intent: I;
  call: Call;
  /** A refused call is on record, and already settled. */
  refusal?: Refusal;
}

/** Reserves the most that a call can cost, having waited for its turn if it must. */
export async function admit<I extends Intent>(
  services: Services,
  fence: Fence,
  intend: Intend<I>,
  signal: AbortSignal,
): Promise<Admission<I>> {
  const started = Date.now();
  let known: I | undefined;
  for (let poll = POLL_MS.first; ; poll = Math.min(poll * 2, POLL_MS.longest)) {
    const waited = Date.now() - started;
    const admission = await fence(async (change, invocation) => {
      const pauses = await catchUp(services, change.tx);
      const caps = await capsOver(change.tx, services.config, change.task);
      const intent = (known ??= intend(change.task, { invocation, capped: caps.length > 0 }));
      const now = new Date();
      const obstacle = await findObstacle(services, change, intent, { caps, pauses, now, waited });
      if (typeof obstacle === "string") {
        if (waited >= QUIET_MS) await change.dispatch({ type: "delayed", reason: `Waiting: ${obstacle}.` });
        return undefined;
      }
      await change.dispatch({ type: "delayed", reason: null });
      const call = await reserve(change, intent, obstacle ? NO_TOKENS : intent.most, now);
      return { intent, call, refusal: obstacle };
    });
    if (admission?.refusal) await settle(services, admission.call, { ...admission.refusal, tokens: NO_TOKENS });
    else if (admission) services.inFlight.add(admission.call.id);
    if (admission) return admission;
    await sleep(poll * (0.5 + Math.random() / 2), undefined, { signal });
  }
}

/** Returns the pauses. The same query says whether the stored budgets have changed, so they cost a call nothing. */
async function catchUp({ config }: Services, tx: Tx): Promise<ActivePause[]> {
  const [row] = await tx.$queryRaw<{ pauses: unknown; budgets: number }[]>`
    SELECT ${pausesSql()} AS pauses, ${revisionSql("budgets")} AS budgets`;
  await followBudgets(config, tx, row?.budgets ?? 0);
  return readPauses(row?.pauses);
}

/** Text is a reason to wait. */
async function findObstacle(
  { config, configPath, log }: Services,
  change: TaskTransaction,
  { provider, model, most, forbidden, deferrable }: Intent,
  { caps, pauses, now, waited }: { caps: Cap[]; pauses: ActivePause[]; now: Date; waited: number },
): Promise<Refusal | string | undefined> {
  const { tx, task } = change;
  if (forbidden !== undefined) return { outcome: "refused", error: forbidden, final: false };
  const secret = provider.cleared_for_private ? undefined : exposureOf(config, task);
  if (secret) {
    const error = `${secret}, and the provider "${provider.name}" is not cleared for private work. Start the task again`;
    return { outcome: "refused", error, final: true };
  }

  const paused = pauses.find((pause) => pause.provider === provider.name);
  if (paused) {
    const movable = !task.reviewing && hasWayOn(task);
    if (paused.held_by === undefined) {
      const patience = movable ? PATIENCE_MS.withAnotherRoute : PATIENCE_MS.alone;
      if (Date.parse(paused.until) - now.getTime() <= patience) return describePause(paused);
    } else if (deferrable && !(movable && task.invocation) && task.purpose !== "canary") {
      throw new Deferred(paused);
    }
    return { outcome: "refused", httpStatus: 429, error: describePause(paused), final: true };
  }
  if (provider.concurrency !== undefined && (await callsInFlight(tx, provider.name)) >= provider.concurrency) {
    return `the provider "${provider.name}" takes ${count(provider.concurrency, "call")} at once`;
  }

  if (caps.length === 0) return undefined;
  const reservation = mostCostOf(provider, model, most);
  if (reservation === null) {
    const error = `cannot be held to a budget.\nNext: ${unpriced(provider.name, model, configPath)}`;
    return { outcome: "over_budget", error, final: true };
  }
  await lockCaps(tx, caps, task);
  const uses = await useOf(tx, caps, task.id, now);
  const fit = fitOf(uses, reservation, task, configPath);
  if (!fit.fits) {
    return fit.soon && waited < PATIENCE_MS.forReservations
      ? "other calls have reserved what is left of a budget"
      : { outcome: "over_budget", error: fit.why, final: true };
  }
  for (const warning of newWarnings(uses, reservation, task, now)) {
    log.warn({ task: task.id }, warning.message);
    await change.dispatch({ type: "warned", warning });
  }
  return undefined;
}
