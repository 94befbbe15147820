import { shortName } from "../../proto/access.js";
import { describeActor, isPerson, sameActor, samePrincipal, type Actor } from "../../proto/actor.js";
import { describeRule } from "../../proto/demands.js";
import { distinct } from "../../proto/distinct.js";
import { describeQuorum } from "../../proto/quorum.js";
import type { Checkpoint, Review } from "../../proto/review.js";
import { splitNext } from "../../proto/status.js";
import type { Task } from "../../proto/task.js";
import { clip } from "../../proto/text.js";
import { isLed } from "../../proto/tree.js";
import type { Ending } from "../endings.js";
import { kept, revise } from "../tasks/next-steps.js";
import {
  bringsNearer,
  finalApproval,
  isMax,
  isRejected,
  lacksRoleToSign,
  leadVerdict,
  MAX_RETURNS,
  ownersOf,
  pendingQuorums,
  pendingSignOffs,
  returnsOf,
  rulesOf,
  unsignable,
  type Approver,
} from "./authority.js";

// What the lifecycle says about reviews and approvals.

const reviewerOf = ({ reviewer }: Task): string => `The reviewer, ${String(reviewer?.route)},`;
const workOf = ({ answer }: Task): string => (answer ? "answer" : "change");
const again = ({ route }: Task): string => `${route ? "run" : "submit"} the task again`;

export function reviewing(task: Task, checkpoint: Checkpoint): string {
  return `${reviewerOf(task)} is checking the ${checkpoint === "plan" ? "plan" : workOf(task)}.`;
}

/** Who is still to approve the binding, as sentences. Empty when any person's verdict is all that it takes. */
export function awaited(task: Task): string {
  const verdict = leadVerdict(task);
  const second = `It needs a second person's approval, since ${task.created_by.name} wrote it.`;
  const deadEnd = unsignable(rulesOf(task), ownersOf(task));
  return [
    verdict && `${verdict.by.name} has approved it.`,
    finalApproval(task) && `${reviewerOf(task)} has approved it.`,
    !verdict && isMax(task) && `After the lead, ${String(task.reviewer?.route)} checks it.`,
    !verdict && !isMax(task) && !task.route && second,
    ...pendingSignOffs(task).map((names) => `It needs a sign-off from ${names.join(" or ")}.`),
    deadEnd && `But it is their own, and ${describeRule(deadEnd)} names no one else: add a name, and refresh it.`,
    ...neededApprovers(task),
  ]
    .flatMap((sentence) => (sentence ? [` ${sentence}`] : []))
    .join("");
}

/** A sentence for each quorum that is not met. */
function neededApprovers(task: Task): string[] {
  const needs = distinct(
    pendingQuorums(task).map(
      ({ quorum, given }) => `It needs ${describeQuorum(quorum, given)}, because of ${quorum.source}.`,
    ),
  );
  return needs.length > 1 ? [...needs, "One approval can count for several of these."] : needs;
}

/** What to tell one whose approval was taken, and did less than they may think. `task` is as it was before. */
export function inVain(task: Task, approver: Approver): string | undefined {
  if (lacksRoleToSign(task, approver)) {
    return "That is the lead's verdict, and no sign-off, which takes the approver role.";
  }
  // After a failed review, any approval asks the reviewer again.
  if (task.status !== "ok" || (!task.approval && bringsNearer(task, approver))) return undefined;
  if (task.approvals?.some(({ by }) => sameActor(by, approver.by))) {
    return "You had already approved this, and nobody counts twice.";
  }
  if (!task.approval) return "Your approval is recorded, but is not one that the task still needs.";
  return task.approvals && "The task already had every approval that it needs, so yours was not added.";
}

/** Who is to run the next `approve`, if it is not the lead. */
export function nextApprover(task: Task): string {
  if (leadVerdict(task)) return `${pendingSignOffs(task)[0]?.join(" or ") ?? "another approver"} runs `;
  return !isMax(task) && !task.route ? "a second person runs " : "";
}

/** So that a caller whose `approve` led to a new delta is not left thinking that it was approved. */
export function lastReturn(task: Task): string {
  const latest = task.reviews?.at(-1);
  if (latest?.checkpoint !== "final" || latest.decision !== "revise") return "";
  const count = `${String(returnsOf(task).length)} of ${String(MAX_RETURNS)}`;
  return `${reviewerOf(task)} sent the last ${workOf(task)} back (${count}): ${said(latest)}\nThe worker has answered that. `;
}

export function sentBack(task: Task, review: Review): Ending {
  const what =
    review.checkpoint === "plan" ? "the plan" : `the ${workOf(task)}${isRejected(task) ? " a third time" : ""}`;
  const next =
    review.checkpoint === "plan"
      ? `countersign revise ${task.id} -m "WHAT TO ADD TO THE PLAN", or ${again(task)} with another scope or gates`
      : isRejected(task)
        ? `${again(task)}, with a plan that answers this`
        : revise(task, "Make the reviewer's changes");
  return {
    status: "review_revise",
    message: `${reviewerOf(task)} sent back ${what}: ${said(review)}${kept(task)}\nNext: ${next}`,
  };
}

export function noVerdict(task: Task, checkpoint: Checkpoint, failure?: Ending): Ending {
  const { status, message } = failure ?? { status: "transport_error", message: "The review has no decision." };
  const final = checkpoint === "final";
  const retry = final
    ? `countersign approve ${task.id} --binding ${String(task.binding)}`
    : task.replayed === undefined
      ? again(task)
      : `countersign refresh ${task.id}`;
  const next =
    status === "needs_context"
      ? `split the task; or, if the model can take more, raise that limit and ${retry}`
      : `put that right, then ${retry}`;
  const { cause, next: own } = splitNext(message);
  const resume = retry === again(task) ? `countersign revise ${task.id} -m "Carry on"` : retry;
  const what = final
    ? `The ${workOf(task)} is not approved.`
    : `The plan is not approved${task.delta ? "" : ", so no worker started"}.`;
  return {
    status,
    message: `${what} ${cause}${kept(task)}\nNext: ${own && status === "budget_exceeded" ? `${own}, then ${resume}` : (own ?? next)}`,
  };
}

export function cannotGoOn(task: Task, { status, message }: Ending): Ending {
  return { status, message: message.replace("\nNext: ", () => `${kept(task)}\nNext: `) };
}

export function planNotApproved(task: Task): Ending {
  return {
    status: "needs_context",
    message: `The goal, plan, criteria, scope or gates of task ${task.id} are not those that its reviewer approved.${kept(task)}\nNext: ${again(task)}`,
  };
}

export function staleReview(task: Task): Ending {
  return {
    status: "approval_stale",
    message: `The stored task ${task.id} is no longer what was reviewed.${kept(task)}\nNext: ${again(task)}`,
  };
}

export function notTheLead({ id, created_by: lead }: Task, by: Actor): Ending {
  const how = lead.fingerprint ? `, with --fingerprint ${lead.fingerprint}` : "";
  return {
    status: samePrincipal(by, lead) && !by.fingerprint ? "needs_context" : "reviewer_unavailable",
    message: `Task ${id} is in Max, where one lead plans and reviews. That is ${describeActor(lead)}, and you are ${describeActor(by)}.\nNext: repeat this as its lead${how}`,
  };
}

export function mayNotSign({ id, repository_name }: Task, { name }: Actor): Ending {
  const repository = shortName(repository_name);
  return {
    status: "needs_context",
    message: `Task ${id} needs a sign-off that ${name} is named for, but a sign-off takes the role approver on ${repository}, which ${name} or this token lacks.\nNext: use a token with that role, or ask an admin to run countersign admin user grant ${name} approver --repo ${repository}`,
  };
}

export function mayNotApprove(task: Task, by: Actor): Ending {
  const verdict = leadVerdict(task);
  if (verdict && !isPerson(by) && pendingQuorums(task).length > 0) {
    const message = `Task ${task.id} takes no approval from ${describeActor(by)}, who is not a person.${awaited(task)}`;
    return {
      status: "needs_context",
      message: `${message}\nNext: have a person approve it, with their own token and no fingerprint`,
    };
  }
  if (isLed(task)) {
    const message = `Task ${task.id} has its lead's approval, and needs none from ${describeActor(by)}.${awaited(task)}`;
    return { status: "needs_context", message: `${message}\nNext: countersign wait ${task.id}` };
  }
  if (isMax(task)) return notTheLead(task, by);
  const [id, lead, caller] = [task.id, describeActor(task.created_by), describeActor(by)];
  const message = task.route
    ? `A model may approve only a task that it leads. Task ${id} is led by ${lead}, and you are ${caller}.\nNext: have its lead or a person approve it`
    : `${lead} wrote task ${id}, so it needs a second person, and you are ${caller}.\nNext: have someone else approve it with their own token, or submit it again with --mode max`;
  return { status: "needs_context", message };
}

function said({ message, requested_changes }: Review): string {
  const changes = requested_changes
    .slice(0, 20)
    .map((change) => `\n  - ${clip(change, 1000).replaceAll("\n", "\n    ")}`);
  return clip(message, 2000).replaceAll("\n", "\n  ") + changes.join("");
}
