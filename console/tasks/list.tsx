import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { taskPath } from "../../proto/task-path.js";
import type { TaskView } from "../../proto/task.js";
import { clip, count } from "../../proto/text.js";
import { LineCounts } from "../diff/counts.js";
import { costOf, firstLine, repositoryName } from "../format.js";
import { Badge, Mark } from "../ui/badge.js";
import { Icon } from "../ui/icon.js";
import { Ago } from "../ui/time.js";
import { standingOf } from "./standing.js";
import { Tree } from "./tree.js";

export function TaskList({ tasks }: { tasks: TaskView[] }): VNode {
  return (
    <ul class="rows">
      {tasks.map((task) => (
        <TaskRow key={task.id} task={task} />
      ))}
    </ul>
  );
}

function TaskRow({ task }: { task: TaskView }): VNode {
  const [open, setOpen] = useState(false);
  const standing = standingOf(task);
  return (
    <li>
      <div class="task-row">
        <Mark {...standing} />
        <div class="what">
          <a class="clip" href={taskPath(task.id)} data-stop>
            {clip(firstLine(task.goal), 200)}
          </a>
          <p class="meta">
            <code>{task.id}</code>
            <span>{repositoryName(task.repository)}</span>
            <span>{task.created_by.name}</span>
            {task.kind !== "change" && <span>{task.kind}</span>}
            <Ago time={task.created_at} />
            {task.children.length > 0 && (
              <button class="disclose" aria-expanded={open} onClick={() => setOpen(!open)}>
                <Icon name="chevron" /> {count(task.children.length, "subtask")}
              </button>
            )}
          </p>
        </div>
        <span class="size">{task.files.length > 0 && <LineCounts of={task.files} />}</span>
        <span class="cost">{costOf(task)}</span>
        <span class="standing">
          <Badge {...standing} />
        </span>
      </div>
      {open && <Tree task={task} />}
    </li>
  );
}
