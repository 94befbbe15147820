import type { VNode } from "preact";
import { useLocation } from "preact-iso/router";
import { useState } from "preact/hooks";
import type * as z from "zod";
import type { LedgerCheck } from "../../proto/api.js";
import type { LedgerEntry } from "../../proto/ledger.js";
import { taskPath } from "../../proto/task-path.js";
import { clip, count } from "../../proto/text.js";
import { get, withQuery } from "../api.js";
import { dateTime } from "../format.js";
import { useAction, useGet } from "../loading.js";
import { seesEveryRepository, useMe } from "../session.js";
import { Pager, TextFilter, useFilters } from "../ui/filters.js";
import { Icon } from "../ui/icon.js";
import { Facts, Output, Page } from "../ui/page.js";
import { Await, Empty, Notice, Problem } from "../ui/states.js";

const PAGE = 50;

const VIEWS: [name: string, types?: string][] = [
  ["Everything"],
  ["Approvals", "approved"],
  ["Decisions", "submitted,approved,revised,cancelled,pushed"],
];

type Check = z.infer<typeof LedgerCheck>;

export function Audit(): VNode {
  const filters = useFilters(["type", "actor", "task", "since", "until", "before"]);
  // One more than is shown tells whether there is another page.
  const page = useGet<{ entries: LedgerEntry[] }>(
    withQuery("/ledger", { order: "newest", limit: PAGE + 1, ...filters }),
  );
  const whole = seesEveryRepository(useMe());
  const [check, setCheck] = useState<Check>();
  const { run, busy, error } = useAction();
  return (
    <Page
      title="Audit"
      about="The ledger: all that happened and who did it. Each entry holds the hash of the one before."
      actions={
        whole && (
          <button
            class="button"
            disabled={busy}
            onClick={() => run(async () => setCheck(await get<Check>("/ledger/check")))}
          >
            <Icon name="shield" /> Verify the chain
          </button>
        )
      }
    >
      <Problem error={error} />
      {check && <Verdict {...check} />}
      <Views />
      <div class="filters" role="search">
        <TextFilter name="type" type="search" label="Types, such as approved,pushed" />
        <TextFilter name="actor" label="Who" />
        <TextFilter name="task" label="Task" />
        <TextFilter name="since" type="date" label="From" />
        <TextFilter name="until" type="date" label="To" />
      </div>
      <Await on={page}>
        {({ entries }) =>
          entries.length === 0 ? (
            <NoEntries filtered={Object.keys(filters).length > 0} />
          ) : (
            <>
              <div class="card rows">
                <div class="entry-head" aria-hidden="true">
                  {["", "When", "What", "Who", "Task", "Details"].map((title) => (
                    <span>{title}</span>
                  ))}
                </div>
                {entries.slice(0, PAGE).map((entry) => (
                  <Entry key={entry.seq} {...entry} />
                ))}
              </div>
              <Pager next={entries.length > PAGE ? String(entries[PAGE - 1]?.seq) : null} />
            </>
          )
        }
      </Await>
    </Page>
  );
}

function Views(): VNode {
  const { path, query } = useLocation();
  return (
    <nav class="tabs" aria-label="Common types">
      {VIEWS.map(([name, type]) => (
        <a
          href={withQuery(path, { ...query, type, before: null })}
          aria-current={query.type === type ? "page" : undefined}
        >
          {name}
        </a>
      ))}
    </nav>
  );
}

function NoEntries({ filtered }: { filtered: boolean }): VNode {
  return filtered ? (
    <Empty icon="search" title="No entry matches">
      <a class="button" href="/audit">
        Clear the filters
      </a>
    </Empty>
  ) : (
    <Empty icon="shield" title="No entries yet">
      <p>Each step of a task shows here, in the repositories where you have a role.</p>
    </Empty>
  );
}

function Verdict({ entries, head, broken_at }: Check): VNode {
  return (
    <div role="status">
      {broken_at === null ? (
        <Notice tone="good" title={`The chain is whole, over ${count(entries, "record")}`}>
          <p>
            It ends at <code>{head}</code>
          </p>
        </Notice>
      ) : (
        <Notice tone="bad" title={`The chain breaks at entry ${String(broken_at)}`}>
          <p>That entry, or the one before it, was changed or removed after it was written.</p>
        </Notice>
      )}
    </div>
  );
}

function nameIn(actor: unknown): string | undefined {
  const name = (actor as { name?: unknown } | null | undefined)?.name;
  return typeof name === "string" ? name : undefined;
}

/** The values that are short enough to read in passing. */
function gistOf(data: LedgerEntry["data"]): string {
  const parts = Object.entries(data).flatMap(([key, value]) => {
    const plain = typeof value === "string" || typeof value === "number" ? String(value) : nameIn(value);
    const noise = key === "by" || key === "invocation" || key.endsWith("_at") || /[0-9a-f]{40}/.test(plain ?? "");
    return plain === undefined || noise ? [] : `${key}: ${clip(plain, 60)}`;
  });
  return parts.join(" · ");
}

function Entry({ seq, at, type, task, data, hash, previous }: LedgerEntry): VNode {
  return (
    <details class="entry">
      <summary data-stop>
        <Icon name="chevron" />
        <time class="muted" dateTime={at}>
          {dateTime(at)}
        </time>
        <code class="clip">{type}</code>
        <span class="clip">{nameIn(data.by)}</span>
        <code class="clip muted">{task}</code>
        <span class="clip muted">{gistOf(data)}</span>
      </summary>
      <div class="stack padded">
        <Facts
          of={[
            ["Entry", seq],
            ["Task", task && <a href={taskPath(task)}>{task}</a>],
            ["Hash", <code>{hash}</code>],
            ["Previous", <code>{previous}</code>],
          ]}
        />
        <Output text={JSON.stringify(data, null, 2)} />
      </div>
    </details>
  );
}
