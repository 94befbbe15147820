import type { VNode } from "preact";
import { useLocation } from "preact-iso/router";
import type * as z from "zod";
import type { SubmitRequest } from "../../proto/api.js";
import type { ProviderList } from "../../proto/fleet.js";
import type { KindList } from "../../proto/kind.js";
import type { RemoteList, RemoteSnapshotReply, RemoteView } from "../../proto/remote.js";
import { taskPath } from "../../proto/task-path.js";
import type { TaskView } from "../../proto/task.js";
import { post } from "../api.js";
import { words } from "../format.js";
import { useAction, useGet } from "../loading.js";
import { mayStartTasks, useMe } from "../session.js";
import { Command } from "../ui/command.js";
import { Field, Form, type Fields } from "../ui/form.js";
import { Icon } from "../ui/icon.js";
import { Page } from "../ui/page.js";
import { Await, Empty, Problem } from "../ui/states.js";

export function NewTask(): VNode {
  const me = useMe();
  const remotes = useGet<z.infer<typeof RemoteList>>("/remotes");
  if (!mayStartTasks(me)) {
    return (
      <Page title="New task">
        <Empty icon="lock" title="Your role does not cover this">
          <p>To start a task takes the role member on a repository. Ask an admin for it.</p>
        </Empty>
      </Page>
    );
  }
  return (
    <Page
      title="New task"
      about="A worker does it in a sandbox. Nothing lands until the gates pass and it is approved."
    >
      <Await on={remotes}>
        {({ repositories }) => {
          const usable = repositories.filter(({ name }) => mayStartTasks(me, name));
          return usable.length > 0 ? <TaskForm repositories={usable} /> : <NoRepository />;
        }}
      </Await>
    </Page>
  );
}

function NoRepository(): VNode {
  return (
    <Empty icon="pull" title="No repository is registered for you">
      <p>A browser has no checkout, so the server fetches the code itself. An admin can register a repository:</p>
      <Command text="countersign repo add URL" />
      <p>Or start the task from your own checkout, and follow it here:</p>
      <Command text={'countersign run "GOAL" --detach'} />
    </Empty>
  );
}

async function submit(field: Fields): Promise<TaskView> {
  const lines = (name: string): string[] | undefined =>
    field(name)
      ?.split("\n")
      .map((line) => line.trim())
      .filter(Boolean);
  const path = `/remotes/${encodeURIComponent(field("repository") ?? "")}/snapshots`;
  const { snapshot } = await post<RemoteSnapshotReply>(path, { ref: field("ref") });
  const budget = field("budget");
  return post<TaskView>("/tasks", {
    snapshot,
    task: {
      kind: field("kind"),
      goal: field("goal") ?? "",
      allowed_paths: lines("paths"),
      acceptance_criteria: lines("criteria"),
      gates: lines("gates"),
    },
    worker: field("worker"),
    mode: field("mode") === "max" ? "max" : undefined,
    budget_usd: budget === undefined ? undefined : Number(budget),
  } satisfies z.input<typeof SubmitRequest>);
}

function TaskForm({ repositories }: { repositories: RemoteView[] }): VNode {
  const location = useLocation();
  const { run, busy, error } = useAction();
  const kinds = useGet<z.infer<typeof KindList>>("/kinds").data?.kinds ?? [];
  const providers = useGet<z.infer<typeof ProviderList>>("/providers").data?.providers ?? [];
  return (
    <Form
      class="card padded stack form"
      onSubmit={(field) => run(async () => location.route(taskPath((await submit(field)).id)))}
    >
      <div class="columns">
        <Field label="Repository">
          <select name="repository">
            {repositories.map(({ name }) => (
              <option>{name}</option>
            ))}
          </select>
        </Field>
        <Field label="Start from">
          <input name="ref" placeholder="The default branch" />
        </Field>
        <Field label="Kind">
          <select name="kind">
            <option value="">Change</option>
            {kinds.map(({ name }) => name !== "change" && <option value={name}>{words(name)}</option>)}
          </select>
        </Field>
      </div>
      <Field label="Goal">
        <textarea name="goal" rows={5} required placeholder="What should be true when it is done?" />
      </Field>
      <Field label="Acceptance criteria" hint="Optional, one to a line">
        <textarea name="criteria" rows={2} />
      </Field>
      <div class="columns">
        <Field label="Allowed paths" hint="One to a line">
          <textarea name="paths" class="mono" rows={2} placeholder="The whole repository" />
        </Field>
        <Field label="Gates" hint="Commands that must pass, one to a line">
          <textarea name="gates" class="mono" rows={2} placeholder="Only the repository's own" />
        </Field>
      </div>
      <details>
        <summary>
          <Icon name="chevron" /> Worker, review and budget
        </summary>
        <div class="columns">
          <Field label="Worker route">
            <input name="worker" list="routes" placeholder="Chosen by policy" />
          </Field>
          <Field label="Review">
            <select name="mode">
              <option value="">Chosen by policy</option>
              <option value="max">Max: an independent model too</option>
            </select>
          </Field>
          <Field label="Budget" hint="USD">
            <input name="budget" type="number" min="0.01" step="0.01" placeholder="The server's" />
          </Field>
        </div>
        <datalist id="routes">
          {providers.flatMap(({ routes }) => routes.map((route) => <option value={route} />))}
        </datalist>
      </details>
      <Problem error={error} />
      <div class="actions end">
        <button class="button primary" disabled={busy}>
          {busy ? "Fetching the repository…" : "Start the task"}
        </button>
      </div>
    </Form>
  );
}
