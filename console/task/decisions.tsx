import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import type { TaskDetail } from "../../proto/api.js";
import type { RemoteView } from "../../proto/remote.js";
import { placeOf, revisionOf, type Comment } from "../diff/comments.js";
import { repositoryName } from "../format.js";
import { useAction, useGet } from "../loading.js";
import { hasQuestion } from "../tasks/standing.js";
import { Command } from "../ui/command.js";
import { Dialog } from "../ui/dialog.js";
import { Field, Form, type Fields } from "../ui/form.js";
import { Icon } from "../ui/icon.js";
import { Bullets } from "../ui/page.js";
import { Await, Problem } from "../ui/states.js";
import { mayCancel, mayPush, mayRerun, mayRevise, workOf } from "./moves.js";

export type Decide = (action: "approve" | "revise" | "cancel" | "push" | "rerun", body?: object) => Promise<void>;

export interface Deciding {
  task: TaskDetail;
  decide: Decide;
}

interface Asking extends Deciding {
  close: () => void;
}

/** The decisions that need no work on screen. */
export function Actions({ task, decide }: Deciding): VNode {
  const [dialog, setDialog] = useState<"cancel" | "push" | "revise" | "rerun">();
  const asking = { task, decide, close: () => setDialog(undefined) };
  const button = (name: typeof dialog, label: ComponentChildren, classes = ""): VNode => (
    <button class={`button ${classes}`} onClick={() => setDialog(name)}>
      {label}
    </button>
  );
  return (
    <div class="actions">
      {mayCancel(task) && button("cancel", "Cancel task")}
      {mayRerun(task) && button("rerun", "Run failed subtasks again")}
      {mayRevise(task) && !hasQuestion(task) && workOf(task) === null && button("revise", "Revise")}
      {mayPush(task) &&
        button(
          "push",
          <>
            <Icon name="pull" /> {task.push?.pull_request ? "Update the pull request" : "Open a pull request"}
          </>,
          "primary",
        )}
      {dialog === "cancel" && (
        <Confirm
          title="Cancel this task?"
          verb="Stop it for good"
          tone="danger"
          close={asking.close}
          send={() => decide("cancel")}
        >
          <p>It cannot be revised or approved after that, and its subtasks stop too. Its work and logs are kept.</p>
        </Confirm>
      )}
      {dialog === "rerun" && (
        <Confirm title="Run failed subtasks again?" verb="Run them" close={asking.close} send={() => decide("rerun")}>
          <Bullets of={task.children.flatMap(({ name, outcome }) => (outcome === "failed" ? name : []))} />
        </Confirm>
      )}
      {dialog === "revise" && <Revise {...asking} comments={[]} />}
      {dialog === "push" && <Push {...asking} />}
    </div>
  );
}

interface Confirming {
  title: string;
  verb: string;
  tone?: "primary" | "danger";
  /** Absent while there is nothing to send. */
  send?: (field: Fields) => Promise<void>;
  close: () => void;
  children: ComponentChildren;
}

function Confirm({ title, verb, tone = "primary", send, close, children }: Confirming): VNode {
  const { run, busy, error } = useAction();
  return (
    <Dialog title={title} onClose={close}>
      <Form onSubmit={(field) => run(async () => send?.(field).then(close))}>
        {children}
        <Problem error={error} />
        <div class="actions end">
          <button class="button" type="button" onClick={close}>
            Back
          </button>
          <button class={`button ${tone}`} disabled={busy || !send}>
            {verb}
          </button>
        </div>
      </Form>
    </Dialog>
  );
}

export function Revise({ task, decide, close, comments }: Asking & { comments: Comment[] }): VNode {
  const send = (field: Fields): Promise<void> => decide("revise", { message: revisionOf(field("message"), comments) });
  return (
    <Confirm title={task.answers ? "Follow up" : "Request changes"} verb="Send to the worker" close={close} send={send}>
      <Field
        label={task.answers ? "What else do you want to know?" : "What should change?"}
        hint={comments.length > 0 ? "Optional" : undefined}
      >
        <textarea name="message" rows={4} required={comments.length === 0} autofocus />
      </Field>
      <Bullets of={comments.map((comment) => `${placeOf(comment)}: ${comment.text}`)} />
      {task.approvals.length > 0 && <p class="muted">The approvals so far will no longer count.</p>}
    </Confirm>
  );
}

function Push({ task, decide, close }: Asking): VNode {
  const remotes = useGet<{ repositories: RemoteView[] }>("/remotes");
  const own = task.push?.repository?.name ?? task.remote?.name ?? repositoryName(task.repository);
  const send = (field: Fields): Promise<void> =>
    decide("push", {
      repository: field("repository"),
      branch: field("branch"),
      pull_request: field("as") === "branch" ? undefined : { base: field("base"), draft: field("as") === "draft" },
    });
  return (
    <Confirm
      title="Open a pull request"
      verb="Push"
      close={close}
      send={remotes.data?.repositories.length ? send : undefined}
    >
      <Await on={remotes}>
        {({ repositories }) =>
          repositories.length === 0 ? (
            <>
              <p>
                The server pushes only to registered repositories, and you have a role on none. An admin can add one:
              </p>
              <Command text="countersign repo add URL" />
            </>
          ) : (
            <>
              <p class="muted">The commit has exactly the approved files, and carries the receipt.</p>
              <div class="columns">
                <Field label="Repository">
                  <select name="repository" required>
                    {!repositories.some(({ name }) => name === own) && <option value="">Choose one</option>}
                    {repositories
                      .toSorted((a, b) => Number(b.name === own) - Number(a.name === own))
                      .map(({ name }) => (
                        <option>{name}</option>
                      ))}
                  </select>
                </Field>
                <Field label="Push as">
                  <select name="as">
                    <option value="ready">A pull request</option>
                    <option value="draft">A draft pull request</option>
                    <option value="branch">Only a branch</option>
                  </select>
                </Field>
              </div>
              <div class="columns">
                <Field label="Branch">
                  <input name="branch" placeholder={task.push?.branch ?? "Named for the task"} />
                </Field>
                <Field label="Into">
                  <input name="base" placeholder={task.push?.pull_request?.base ?? "Where it started"} />
                </Field>
              </div>
            </>
          )
        }
      </Await>
    </Confirm>
  );
}
