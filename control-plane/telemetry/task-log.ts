import type { Log } from "../../proto/telemetry/log.js";
import type { Observer } from "./observer.js";

/** Names and numbers. What a person or a model wrote stays in the ledger, behind its roles. */
const FIELDS = [
  ...["invocation", "review", "parent", "kind", "runner", "route", "provider", "model"],
  ...["phase", "checkpoint", "outcome", "decision", "status", "waiting_for", "cost_micro_usd"],
];

/** One record for each of a task's entries in the ledger. */
export function logTasks(log: Log): Observer {
  return ({ task, happenings }) => {
    for (const { type, data } of happenings) {
      const fields = FIELDS.filter((name) => ["string", "number"].includes(typeof data[name]));
      const record = { task: task.id, event: type, ...Object.fromEntries(fields.map((name) => [name, data[name]])) };
      if (type === "lost") log.warn(record, `An invocation was lost: ${String(data.reason)}`);
      else log.info(record, type);
    }
  };
}
