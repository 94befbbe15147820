import type { Brief } from "../../proto/task.js";
import type { Principal } from "../auth/principal.js";
import { holds, touchedBy } from "../auth/roles.js";

/** The repositories of a task on which the caller lacks the approver role, if there are any. */
export function memberOf(caller: Pick<Principal, "grants">, task: Brief): Brief["member_of"] {
  const lacking = touchedBy(task).filter((repository) => !holds(caller, "approver", repository));
  return lacking.length > 0 ? lacking : undefined;
}
