import type { VNode } from "preact";
import type { TaskDetail } from "../../proto/api.js";
import { taskPath } from "../../proto/task-path.js";
import { withQuery } from "../api.js";
import { between, duration, words } from "../format.js";
import { Badge, type Standing } from "../ui/badge.js";
import { Card, Output } from "../ui/page.js";
import { Empty } from "../ui/states.js";
import { GateCheck, Verdict } from "./checks.js";

type Invocation = TaskDetail["invocations"][number];

export function describeInvocation({ invocations }: TaskDetail, { id, kind, requested }: Invocation): string {
  if (!requested) return kind === "verifier" ? "Gates" : words(kind);
  const number = invocations.filter((each) => each.requested).findIndex((each) => each.id === id) + 1;
  return `Attempt ${String(number)} on ${requested.route}`;
}

function standingOf({ state, result }: Invocation): Standing {
  if (state === "queued") return { label: "Queued", tone: "plain", icon: "clock" };
  if (state === "leased") return { label: "Running", tone: "busy" };
  if (!result) return { label: "Stopped", tone: "plain" };
  if (result.outcome === "question") return { label: "Asked", tone: "warn", icon: "question" };
  if (result.outcome !== "completed") return { label: words(result.outcome), tone: "bad" };
  if (result.gates.some(({ outcome }) => outcome !== "passed")) return { label: "Red", tone: "bad" };
  return { label: result.gates.length > 0 ? "Green" : "Finished", tone: "good" };
}

/** Every sandbox and review that the task has had, oldest first, with each delta that it left. */
export function Attempts({ task }: { task: TaskDetail }): VNode {
  const { invocations, reviews, deltas } = task;
  const read = (delta: string): VNode => (
    <a class="button small" href={withQuery(taskPath(task.id), { tab: "review", delta })}>
      Read delta {deltas.indexOf(delta) + 1}
    </a>
  );
  const others = deltas.filter((delta) => !invocations.some(({ id }) => id === delta));
  const steps = [
    ...invocations.map((invocation) => {
      const { id, runner, answered_by, result, queued_at, claimed_at, ended_at } = invocation;
      const about = [...answered_by, runner, claimed_at && ended_at && duration(between(claimed_at, ended_at))];
      const card = (
        <Card
          key={id}
          title={describeInvocation(task, invocation)}
          about={about.filter(Boolean).join(" · ")}
          actions={
            <>
              {deltas.includes(id) && read(id)}
              <Badge {...standingOf(invocation)} />
            </>
          }
        >
          <div class="rows">
            {result?.message && (
              <div class="padded">
                <Output text={result.message} />
              </div>
            )}
            {result?.gates.map((gate) => (
              <GateCheck {...gate} />
            ))}
          </div>
        </Card>
      );
      return { at: queued_at, card };
    }),
    ...reviews.map((review) => ({
      at: review.at,
      card: (
        <div key={review.id} class="card">
          <Verdict review={review} open />
        </div>
      ),
    })),
  ];
  if (steps.length + others.length === 0) return <Empty icon="clock" title="No attempt has started" />;
  return (
    <>
      {steps.toSorted((a, b) => between(b.at, a.at)).map(({ card }) => card)}
      {others.length > 0 && (
        <Card title="Deltas that no worker of its own made" actions={others.map(read)}>
          <p class="padded muted">A refresh, its subtasks or its lead made these.</p>
        </Card>
      )}
    </>
  );
}
