import type { VNode } from "preact";
import type { TaskDetail } from "../../proto/api.js";
import { taskPath } from "../../proto/task-path.js";
import { count } from "../../proto/text.js";
import { useAction } from "../loading.js";
import { useMe } from "../session.js";
import { askingChildren, hasQuestion, standingOf } from "../tasks/standing.js";
import { Command } from "../ui/command.js";
import { Field, Form } from "../ui/form.js";
import { Bullets, External } from "../ui/page.js";
import { Notice, Problem } from "../ui/states.js";
import type { Deciding } from "./decisions.js";
import { Message } from "./message.js";
import { awaitsAnotherLead, hasApproved, mayRevise } from "./moves.js";

/** Where the task stands, and what happens next. */
export function Status({ task, decide }: Deciding): VNode {
  return (
    <>
      {hasQuestion(task) ? <Question task={task} decide={decide} /> : <Standing task={task} />}
      {task.warnings.map((warning) => (
        <Notice tone="warn" icon="alert" title={warning} />
      ))}
      {task.conflicts.length > 0 && (
        <Notice tone="warn" icon="alert" title="The last refresh did not merge">
          <Bullets of={task.conflicts.map(({ path, reason }) => `${path}: ${reason}`)} />
        </Notice>
      )}
    </>
  );
}

function Standing({ task }: { task: TaskDetail }): VNode | null {
  const { status, waiting_for, push, id } = task;
  if (status !== "ok" || task.delayed || task.queue_reason) {
    const { label, tone } = standingOf(task);
    return (
      <Notice tone={tone} title={label}>
        <Message text={task.message} />
      </Notice>
    );
  }
  if (waiting_for === "approval") return <Awaited task={task} />;
  if (waiting_for === "apply") {
    return (
      <Notice tone="good" icon="shield" title="Approved, and its receipt is signed">
        <p>Open a pull request, or apply it in a checkout of the same files:</p>
        <Command text={`countersign apply ${id}`} />
      </Notice>
    );
  }
  if (push?.binding !== task.binding) return null;
  return (
    <Notice tone="accent" icon="pull" title={`Pushed to ${push.branch}`}>
      <p>
        Commit <code>{push.commit.slice(0, 12)}</code> holds the approved bytes.{" "}
        {push.pull_request && (
          <External href={push.pull_request.url}>Pull request #{push.pull_request.number}</External>
        )}
      </p>
    </Notice>
  );
}

/** Says whose approval is still needed, where that is more than the reader's own. */
function Awaited({ task }: { task: TaskDetail }): VNode | null {
  const me = useMe();
  const given = hasApproved(task, me);
  const needs = [
    ...task.quorums.map(({ needed, given: names, excludes }) =>
      [
        `Approval by ${needed === 1 ? "one person" : `${String(needed)} people`} with the role approver`,
        excludes.length > 0 && `, other than ${excludes.join(" and ")}`,
        names.length > 0 && `. So far: ${names.join(", ")}`,
      ]
        .filter(Boolean)
        .join(""),
    ),
    ...task.sign_offs.map((names) => `Sign-off by ${names.join(" or ")}`),
  ];
  if (awaitsAnotherLead(task, me)) {
    needs.unshift(`The verdict of its lead, ${task.created_by.name}`);
  }
  if (!given && needs.length === 0 && task.allowed.includes("approve")) return null;
  const title = given
    ? "Your approval is recorded, and the task still waits for"
    : `It waits for ${needs.length > 1 ? count(needs.length, "approval") : "approval"}`;
  return (
    <Notice tone="warn" title={title}>
      <Bullets of={needs.length > 0 ? needs : ["Approval by someone with the role approver"]} />
    </Notice>
  );
}

function Question({ task, decide }: Deciding): VNode {
  const { run, busy, error } = useAction();
  const asking = askingChildren(task);
  // An answer here goes to every subtask that asks, which is right only if they all have the same goal.
  const apart = asking.length > 1 && task.strategy !== "best_of";
  return (
    <Notice tone="warn" icon="question" title="It stopped to ask">
      {task.question !== null && <p class="prose">{task.question}</p>}
      {asking.map(({ id, name, message }) => (
        <p class="prose">
          <a href={taskPath(id ?? task.id)}>{name}</a>: {message}
        </p>
      ))}
      {apart && <p class="muted">Open each subtask to answer it.</p>}
      {!apart && mayRevise(task) && (
        <Form onSubmit={(field) => run(() => decide("revise", { message: field("message") }))}>
          <Field label="Your answer">
            <textarea name="message" rows={2} required />
          </Field>
          <Problem error={error} />
          <div class="actions">
            <button class="button primary" disabled={busy}>
              Send the answer
            </button>
          </div>
        </Form>
      )}
    </Notice>
  );
}
