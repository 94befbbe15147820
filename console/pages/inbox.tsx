import type { VNode } from "preact";
import type { TaskPage } from "../../proto/search.js";
import type { TaskView } from "../../proto/task.js";
import { withQuery } from "../api.js";
import { useGet } from "../loading.js";
import { TaskList } from "../tasks/list.js";
import { hasQuestion } from "../tasks/standing.js";
import { Pager, useFilters } from "../ui/filters.js";
import { Card, Page } from "../ui/page.js";
import { Await, Empty } from "../ui/states.js";

const GROUPS = ["Questions", "To review", "To deliver", "Stopped"] as const;

function groupOf(task: TaskView): (typeof GROUPS)[number] {
  if (hasQuestion(task)) return "Questions";
  const { waiting_for } = task;
  return waiting_for === "approval" ? "To review" : waiting_for === "apply" ? "To deliver" : "Stopped";
}

export function Inbox(): VNode {
  const page = useGet<TaskPage>(withQuery("/tasks", { inbox: true, limit: 50, ...useFilters(["before"]) }), 3000);
  return (
    <Page title="Inbox" about="Tasks that wait for your answer, review or delivery.">
      <Await on={page}>
        {({ tasks, next }) => (
          <>
            {tasks.length === 0 && (
              <Empty icon="inbox" title="Nothing waits for you">
                <p>Changes to review, questions from workers and approved work to deliver will show here.</p>
                <a class="button" href="/tasks">
                  See all tasks
                </a>
              </Empty>
            )}
            {GROUPS.map((group) => {
              const some = tasks.filter((task) => groupOf(task) === group);
              return (
                some.length > 0 && (
                  <Card key={group} title={group} about={some.length}>
                    <TaskList tasks={some} />
                  </Card>
                )
              );
            })}
            <Pager next={next} />
          </>
        )}
      </Await>
    </Page>
  );
}
