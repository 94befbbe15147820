import type { Task } from "../../proto/task.js";
import type { CallOutcome, Tokens } from "../../proto/usage.js";
import type { Call } from "../gateway/calls.js";
import type { Happening } from "../ledger/ledger.js";
import type { Services } from "../services.js";
import type { Effect } from "../tasks/lifecycle/move.js";

export interface Claimed {
  type: "claimed";
  invocation: string;
  kind: string;
  runner: string;
  queuedAt: Date;
}

export interface Settled {
  type: "settled";
  call: Call;
  outcome: CallOutcome;
  httpStatus?: number;
  tokens: Tokens | null;
  microUsd: number | null;
}

/** What metrics and traces need, and the ledger does not hold. */
export type Measure = Claimed | Settled;

/** A change to a task that has committed. */
export interface Committed {
  before: Task;
  task: Task;
  happenings: Happening[];
  effects: Effect[];
  measures: Measure[];
}

/** Hears each change once, on the replica that made it. */
export type Observer = (change: Committed) => void;

/** The change stands whatever an observer does, and its caller must not be told otherwise. */
export function tellObservers({ observers, log }: Services, change: Committed): void {
  for (const observer of observers) {
    try {
      observer(change);
    } catch (error) {
      log.error({ err: error, task: change.task.id }, "a change could not be logged, counted or traced");
    }
  }
}
