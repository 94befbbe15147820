import type { VNode } from "preact";
import { taskPath } from "../../proto/task-path.js";
import type { TaskView } from "../../proto/task.js";
import { listSome } from "../../proto/text.js";
import { costOf, repositoryName, usd, words } from "../format.js";
import { Mark } from "../ui/badge.js";
import { Icon } from "../ui/icon.js";
import { Bullets, Facts, type Fact } from "../ui/page.js";

const two = (first: string, second?: string | null): VNode => (
  <>
    {first} {second && <small>{second}</small>}
  </>
);

export function Summary({ task }: { task: TaskView }): VNode {
  const { worker, reviewer, approvals, budget_usd, allowed_paths } = task;
  const links = (ids: string[]): VNode[] | false =>
    ids.length > 0 &&
    ids.map((id) => (
      <p>
        <a href={taskPath(id.replace(/:.*/, ""))}>{id}</a>
      </p>
    ));
  return (
    <aside class="summary" aria-label="Summary">
      <Facts
        of={[
          [
            "Repository",
            two(
              repositoryName(task.repository),
              [task.remote?.ref, task.base_commit?.slice(0, 8)].filter(Boolean).join(" at "),
            ),
          ],
          ["Kind", task.kind !== "change" && words(task.kind)],
          [
            task.strategy === "lead" ? "Lead" : "Worker",
            !task.authored &&
              two(worker.route, [worker.agent !== "none" && worker.agent, worker.model].filter(Boolean).join(", ")),
          ],
          ["Reviewer", reviewer && two(reviewer.route, reviewer.model)],
          ["Mode", two(words(task.mode), `${task.risk} risk`)],
          ["Cost", two(costOf(task), budget_usd === null ? null : `of ${usd(budget_usd)}`)],
          ["Revisions", task.revisions],
          ["Scope", allowed_paths.includes(".") ? "The whole repository" : <code>{listSome(allowed_paths, 8)}</code>],
          ["Started from", links(task.from === null ? [] : [task.from])],
          ["Stacked on", links(task.stacked_on)],
          [
            "Approved by",
            approvals.length > 0 &&
              approvals.map(({ by }) => (
                <p class="inline">
                  <Mark tone="good" /> {by.name}
                </p>
              )),
          ],
        ]}
      />
    </aside>
  );
}

/** All that was asked beyond the page's title. */
export function Brief({ task, title }: { task: TaskView; title: string }): VNode | null {
  const list = (items: string[]): VNode | false => items.length > 0 && <Bullets of={items} />;
  const facts: Fact[] = [
    ["Goal", task.goal.trim() !== title && <p class="prose">{task.goal}</p>],
    ["Plan", task.plan && <p class="prose">{task.plan}</p>],
    ["Criteria", list(task.acceptance_criteria)],
    ["Risks", list(task.risks)],
    ["Notes", list(task.notes)],
  ];
  const given = facts.filter(([, value]) => value).map(([name]) => name.toLowerCase());
  if (given.length === 0) return null;
  return (
    <details class="card">
      <summary>
        <Icon name="chevron" /> What was asked <span class="muted">{given.join(", ")}</span>
      </summary>
      <div class="padded footer">
        <Facts of={facts} />
      </div>
    </details>
  );
}
