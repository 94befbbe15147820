import type { ComponentChildren, VNode } from "preact";
import { useLocation } from "preact-iso/router";
import { useContext, useEffect, useRef, useState } from "preact/hooks";
import type { TaskDetail } from "../../proto/api.js";
import { TASK_ID, taskPath } from "../../proto/task-path.js";
import type { TaskView } from "../../proto/task.js";
import { clip } from "../../proto/text.js";
import { ApiError, post, withQuery } from "../api.js";
import { useComments } from "../diff/comments.js";
import { firstLine, repositoryName } from "../format.js";
import { Recount } from "../shell.js";
import { isActive, standingOf } from "../tasks/standing.js";
import { Tree } from "../tasks/tree.js";
import { Badge } from "../ui/badge.js";
import { Page, useTitle } from "../ui/page.js";
import { Await, Empty } from "../ui/states.js";
import { Ago } from "../ui/time.js";
import { Activity } from "./activity.js";
import { Attempts } from "./attempts.js";
import { Actions, type Decide } from "./decisions.js";
import { useLiveTask, type Live } from "./live.js";
import { Models } from "./models.js";
import { workOf } from "./moves.js";
import { Receipt } from "./receipt.js";
import { Review } from "./review.js";
import { Status } from "./status.js";
import { Brief, Summary } from "./summary.js";
import { Timeline } from "./timeline.js";

const TITLE_LENGTH = 160;

export function TaskPage({ id }: { id: string }): VNode {
  return <Follower key={id} id={id} />;
}

function Follower({ id }: { id: string }): VNode {
  const live = useLiveTask(id);
  if (!TASK_ID.test(id) || (live.error instanceof ApiError && [400, 404].includes(live.error.code))) {
    return (
      <Page title="Task not found">
        <Empty icon="search" title={`No one task goes by ${clip(id, 40)}`}>
          <p>The id may be mistyped, or the task may be in a repository where you have no role.</p>
          <a class="button" href="/tasks">
            See all tasks
          </a>
        </Empty>
      </Page>
    );
  }
  return (
    <div class="page wide">
      <Await on={live}>{(task) => <Task task={task} live={live} />}</Await>
    </div>
  );
}

function Task({ task, live }: { task: TaskDetail; live: Live }): VNode {
  const location = useLocation();
  const recount = useContext(Recount);
  const title = clip(firstLine(task.goal), TITLE_LENGTH);
  useTitle(title);
  useEffect(recount, [task.state, task.waiting_for, task.approvals.length]);

  // Once work has been on screen, it stays there until the reader asks for what came after it.
  const held = useRef<TaskDetail>(undefined);
  const [, redraw] = useState({});
  const release = (): void => {
    held.current = undefined;
    redraw({});
  };
  const shown = held.current && workOf(held.current) !== workOf(task) ? held.current : task;
  const comments = useComments(shown.delta);

  const decide: Decide = async (action, body) => {
    try {
      const reply = await post<TaskView | { task: TaskView }>(taskPath(task.id, `/${action}`), body);
      if (action === "revise") {
        comments.clear();
        release();
        location.route(location.path, true);
      }
      live.update("task" in reply ? reply.task : reply);
    } catch (error) {
      live.reload();
      throw error;
    }
  };

  const review = <Review task={task} shown={shown} comments={comments} decide={decide} showLatest={release} />;
  const all: [key: string, name: string, count: number, panel: ComponentChildren][] = [
    ["review", task.answers ? "Answer" : "Changes", 0, review],
    [
      "subtasks",
      "Subtasks",
      task.children.length,
      task.children.length > 0 && (
        <div class="card">
          <Tree task={task} />
        </div>
      ),
    ],
    ["activity", "Activity", 0, <Activity task={task} />],
    ["attempts", "Attempts", task.invocations.filter(({ requested }) => requested).length, <Attempts task={task} />],
    ["models", "Models", 0, <Models task={task} />],
    ["receipt", "Receipt", 0, task.approval && <Receipt task={task} />],
  ];
  const tabs = all.filter(([, , , panel]) => panel);
  const readable = held.current ?? (workOf(task) !== null && (!isActive(task) || task.binding !== null));
  const usual = readable ? "review" : task.children.length > 0 ? "subtasks" : "activity";
  const [tab, , , panel] =
    tabs.find(([key]) => key === location.query.tab) ?? tabs.find(([key]) => key === usual) ?? [];
  if ((held.current ?? tab === "review") && workOf(shown) !== null) held.current = shown;

  return (
    <>
      <div class="page-head">
        <div>
          <p class="meta">
            <a href="/tasks">Tasks</a>
            {task.parent && <a href={taskPath(task.parent)}>Part of {task.parent}</a>}
            <code>{task.id}</code>
          </p>
          <h1>{title}</h1>
          <div class="byline">
            <span role="status">
              <Badge {...standingOf(task)} />
            </span>
            <span class="muted">
              {task.created_by.name} started this in {repositoryName(task.repository)} <Ago time={task.created_at} />
            </span>
          </div>
        </div>
        <Actions task={task} decide={decide} />
      </div>
      <Timeline task={task} />
      <div class="split">
        <div class="stack">
          <Status task={task} decide={decide} />
          <Brief task={task} title={title} />
          <nav class="tabs" aria-label="Parts of the task">
            {tabs.map(([key, name, count]) => (
              <a
                key={key}
                href={withQuery(location.path, { tab: key })}
                aria-current={key === tab ? "page" : undefined}
              >
                {name} {count > 0 && <span class="count">{count}</span>}
              </a>
            ))}
          </nav>
          {panel}
        </div>
        <Summary task={task} />
      </div>
    </>
  );
}
