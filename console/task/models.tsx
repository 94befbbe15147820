import type { VNode } from "preact";
import type { TaskDetail } from "../../proto/api.js";
import { count } from "../../proto/text.js";
import type { ModelCall, Tokens } from "../../proto/usage.js";
import { costOf, number, words } from "../format.js";
import { Bullets, Card } from "../ui/page.js";
import { Table, type Column } from "../ui/table.js";

interface Use {
  role: string;
  model: string;
  calls: ModelCall[];
}

const tokens =
  (...kinds: (keyof Tokens)[]) =>
  ({ calls }: Use): string =>
    number(calls.flatMap((call) => kinds.map((kind) => call.tokens?.[kind] ?? 0)).reduce((sum, each) => sum + each, 0));

function cost({ calls }: Use): string {
  const known = calls.every(({ cost_micro_usd }) => cost_micro_usd !== null);
  const micro = calls.reduce((sum, call) => sum + (call.cost_micro_usd ?? 0), 0);
  return costOf({ cost_usd: known ? micro / 1e6 : null, cost_estimated: calls.some(({ estimated }) => estimated) });
}

const COLUMNS: Column<Use>[] = [
  ["Model", ({ model }) => <code>{model}</code>],
  ["As", ({ role }) => role],
  ["Calls", ({ calls }) => number(calls.length), "number"],
  ["Tokens in", tokens("input", "cache_write_5m", "cache_write_1h"), "number"],
  ["From cache", tokens("cache_read"), "number"],
  ["Tokens out", tokens("output"), "number"],
  ["Cost", cost, "number"],
];

export function Models({ task }: { task: TaskDetail }): VNode {
  const { model_calls: calls, invocations, routing } = task;
  const uses: Use[] = [];
  for (const call of calls) {
    const works = invocations.some(({ id }) => id === call.invocation);
    const role = works ? (task.strategy === "lead" ? "Lead" : "Worker") : "Reviewer";
    const model = call.answering_model ?? `${call.requested_model} (asked for)`;
    const use = uses.find((each) => each.role === role && each.model === model);
    if (use) use.calls.push(call);
    else uses.push({ role, model, calls: [call] });
  }
  const failed = calls.filter(({ outcome }) => outcome !== "ok" && outcome !== "open");
  return (
    <>
      <Card
        title="Models"
        about={`As the gateway saw them answer. In all${task.children.length > 0 ? ", with its subtasks" : ""}: ${costOf(task)}`}
      >
        {uses.length > 0 ? (
          <Table label="Models" rows={uses} columns={COLUMNS} />
        ) : (
          <p class="blank">This task has called no model.</p>
        )}
      </Card>
      {failed.length > 0 && (
        <Card title={count(failed.length, "failed call")}>
          <div class="padded">
            <Bullets
              of={[...new Set(failed.map(({ provider, outcome, error }) => `${provider}: ${error ?? words(outcome)}`))]}
            />
          </div>
        </Card>
      )}
      <Card title="Why this route">
        <div class="padded">
          <Bullets
            of={[
              ...(routing?.reasons.map(
                ({ step, route, reason }) => `${words(step)}${route ? ` ${route}` : ""}: ${reason}`,
              ) ?? []),
              [words(task.mode), task.mode_reason].filter(Boolean).join(": "),
            ]}
          />
        </div>
      </Card>
    </>
  );
}
