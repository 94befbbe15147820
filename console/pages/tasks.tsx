import type { VNode } from "preact";
import type { TaskPage } from "../../proto/search.js";
import { STATUSES } from "../../proto/status.js";
import { withQuery } from "../api.js";
import { words } from "../format.js";
import { useGet } from "../loading.js";
import { mayStartTasks, useMe } from "../session.js";
import { TaskList } from "../tasks/list.js";
import { statusName } from "../tasks/standing.js";
import { Command } from "../ui/command.js";
import { ChoiceFilter, Pager, TextFilter, useFilters } from "../ui/filters.js";
import { Page } from "../ui/page.js";
import { Await, Empty } from "../ui/states.js";

const STATES = ["queued", "running", "waiting", "ended"];

const choices = (any: string, names: string[], label: (name: string) => string): [string, string][] => [
  ["", any],
  ...names.map((name): [string, string] => [name, label(name)]),
];

export function Tasks(): VNode {
  const filters = useFilters(["q", "state", "status", "repository", "user", "before"]);
  const page = useGet<TaskPage>(withQuery("/tasks", { limit: 25, ...filters }), 3000);
  return (
    <Page title="Tasks">
      <div class="filters" role="search">
        <TextFilter name="q" type="search" label="Search goals and ids" />
        <ChoiceFilter name="state" label="State" choices={choices("Any state", STATES, words)} />
        <ChoiceFilter name="status" label="Status" choices={choices("Any status", STATUSES, statusName)} />
        <TextFilter name="repository" label="Repository" />
        <TextFilter name="user" label="Started by" />
      </div>
      <Await on={page}>
        {({ tasks, next }) =>
          tasks.length === 0 ? (
            <NoTasks filtered={Object.keys(filters).length > 0} />
          ) : (
            <>
              <div class="card">
                <TaskList tasks={tasks} />
              </div>
              <Pager next={next} />
            </>
          )
        }
      </Await>
    </Page>
  );
}

function NoTasks({ filtered }: { filtered: boolean }): VNode {
  const me = useMe();
  if (filtered) {
    return (
      <Empty icon="search" title="No task matches">
        <a class="button" href="/tasks">
          Clear the filters
        </a>
      </Empty>
    );
  }
  return (
    <Empty icon="tasks" title="No tasks yet">
      {mayStartTasks(me) ? (
        <>
          <p>Start one here, or from a checkout:</p>
          <Command text={'countersign run "Fix the failing test" --gate "npm test"'} />
          <a class="button primary" href="/new">
            Start a task
          </a>
        </>
      ) : (
        <p>Tasks show here once they start in a repository where you have a role.</p>
      )}
    </Empty>
  );
}
