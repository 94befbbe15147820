import type { VNode } from "preact";
import { taskPath } from "../../proto/task-path.js";
import type { TaskView } from "../../proto/task.js";
import type { ChildView } from "../../proto/tree.js";
import { count } from "../../proto/text.js";
import { costOf } from "../format.js";
import { useGet } from "../loading.js";
import { Badge, Mark } from "../ui/badge.js";
import { standingOfChild } from "./standing.js";

/** Only a child's own view lists its children. In a wider tree, those are a click away. */
const MOST_OPENED = 12;

export function Tree({ task: { children, strategy } }: { task: TaskView }): VNode {
  const deep = children.length <= MOST_OPENED && strategy !== "best_of" && strategy !== "council";
  return (
    <ul class="tree">
      {children.map((child) => (
        <li key={child.id ?? child.name}>
          <ChildRow {...child} />
          {deep && child.id && <Below id={child.id} live={child.outcome === "running"} />}
        </li>
      ))}
    </ul>
  );
}

function ChildRow(child: ChildView): VNode {
  const { id, name, route, after, message, outcome, lines, chosen } = child;
  const standing = standingOfChild(child);
  return (
    <div class="task-row">
      <Mark {...standing} />
      <div class="what">
        {id ? (
          <a class="clip" href={taskPath(id)} data-stop>
            {name}
          </a>
        ) : (
          <span class="clip">{name}</span>
        )}
        <p class="meta">
          {route && <span>{route}</span>}
          {after.length > 0 && <span>after {after.join(", ")}</span>}
          {chosen && <span>in the change</span>}
          {outcome !== "passed" && message && <span>{message}</span>}
        </p>
      </div>
      <span class="size">{lines > 0 && count(lines, "line")}</span>
      <span class="cost">{id && costOf(child)}</span>
      <span class="standing">
        <Badge {...standing} />
      </span>
    </div>
  );
}

function Below({ id, live }: { id: string; live: boolean }): VNode | null {
  const { data } = useGet<TaskView>(taskPath(id), live ? 5000 : undefined);
  return data?.children.length ? <Tree task={data} /> : null;
}
