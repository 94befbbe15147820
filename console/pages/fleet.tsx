import type { VNode } from "preact";
import type { Job, ProviderView, Queue, RunnerView } from "../../proto/fleet.js";
import { taskPath } from "../../proto/task-path.js";
import { clip, count } from "../../proto/text.js";
import { get } from "../api.js";
import { dateTime, duration, firstLine, number, words } from "../format.js";
import { useLoad } from "../loading.js";
import { Badge, type Tone } from "../ui/badge.js";
import { Card, Figures, Page } from "../ui/page.js";
import { Await } from "../ui/states.js";
import { Meter, Table, type Column } from "../ui/table.js";
import { Ago, Elapsed } from "../ui/time.js";

interface State {
  runners: RunnerView[];
  queue: Queue;
  providers: ProviderView[];
}

const TONES: Partial<Record<string, Tone>> = {
  online: "good",
  ok: "good",
  draining: "warn",
  paused: "warn",
  low_disk: "bad",
  no_engine: "bad",
  offline: "bad",
  failing: "bad",
  no_key: "bad",
};

const stateBadge = ({ state }: { state: string }): VNode => (
  <Badge label={state === "ok" ? "Healthy" : words(state)} tone={TONES[state] ?? "plain"} />
);

const RUNNERS: Column<RunnerView>[] = [
  ["Runner", ({ name }) => <strong>{name}</strong>],
  ["State", stateBadge],
  [
    "Slots in use",
    ({ busy, slots }) => (
      <span class="inline">
        <Meter share={slots ? busy / slots : 0} /> {busy} of {slots ?? "?"}
      </span>
    ),
  ],
  ["Memory", ({ memory_mb }) => (memory_mb === null ? "–" : `${(memory_mb / 1024).toFixed(1)} GB`), "number"],
  ["Labels", ({ platform, labels }) => [platform ?? [], labels].flat().join(", ") || "–"],
  ["Host", ({ host }) => host ?? "–"],
  ["Release", ({ release }) => release ?? "–"],
  ["Last seen", ({ last_seen_at }) => (last_seen_at ? <Ago time={last_seen_at} /> : "never"), "number"],
];

const JOBS: Column<Job & { runner?: string }>[] = [
  [
    "Task",
    ({ task, goal, reason }) => (
      <>
        <a href={taskPath(task)}>{clip(firstLine(goal), 100)}</a>
        {reason && <p class="muted">{reason}</p>}
      </>
    ),
    "wide",
  ],
  [
    "State",
    ({ runner }) =>
      runner ? <Badge label={`On ${runner}`} tone="busy" /> : <Badge label="Queued" tone="plain" icon="clock" />,
  ],
  [
    "Job",
    ({ kind, route, priority }) =>
      [kind, route, priority !== "normal" && `${priority} priority`].filter(Boolean).join(", "),
  ],
  ["Repository", ({ repository }) => repository],
  ["Started by", ({ user }) => user],
  ["For", ({ since }) => <Elapsed since={since} />, "number"],
];

const PROVIDERS: Column<ProviderView>[] = [
  [
    "Provider",
    ({ name, routes }) => (
      <>
        <strong>{name}</strong>
        <p class="muted">{routes.join(", ")}</p>
      </>
    ),
    "wide",
  ],
  ["State", stateBadge],
  ["Why", ({ message, paused_until }) => message + (paused_until ? ` Until ${dateTime(paused_until)}.` : ""), "wide"],
  ["In flight", ({ in_flight }) => in_flight, "number"],
  ["Calls", ({ calls }) => number(calls), "number"],
  ["Failures", ({ failures }) => number(failures), "number"],
  ["Median", ({ median_seconds }) => (median_seconds === null ? "–" : duration(median_seconds * 1000)), "number"],
];

async function load(signal: AbortSignal): Promise<State> {
  const [{ runners }, queue, { providers }] = await Promise.all([
    get<Pick<State, "runners">>("/runners", signal),
    get<Queue>("/queue", signal),
    get<Pick<State, "providers">>("/providers", signal),
  ]);
  return { runners, queue, providers };
}

export function Fleet(): VNode {
  return (
    <Page title="Fleet" about="Runners, the queue and the providers' health, as they are now.">
      <Await on={useLoad("fleet", load, 3000)}>{(state) => <Overview {...state} />}</Await>
    </Page>
  );
}

function Overview({ runners, queue, providers }: State): VNode {
  const online = runners.filter(({ state }) => state === "online");
  const slots = online.reduce((sum, runner) => sum + (runner.slots ?? 0), 0);
  const usable = providers.filter(({ state }) => state === "ok" || state === "idle");
  const jobs = [...runners.flatMap(({ name, jobs }) => jobs.map((job) => ({ ...job, runner: name }))), ...queue.jobs];
  const unlisted = queue.running + queue.queued - jobs.length;
  return (
    <>
      <Figures
        of={[
          ["Runners online", number(online.length), `of ${number(runners.length)}`],
          ["Running", number(queue.running), `in ${count(slots, "slot")}`],
          [
            "Queued",
            number(queue.queued),
            queue.queued > 0 && online.length === 0 ? "with no runner to take them" : "on the whole server",
          ],
          ["Providers ready", number(usable.length), `of ${number(providers.length)}`],
        ]}
      />
      <Card title="Runners">
        {runners.length > 0 ? (
          <Table label="Runners" rows={runners} columns={RUNNERS} />
        ) : (
          <p class="blank">
            No runner has connected, so no task can start. On a host with Docker, run <code>countersign runner</code>.
          </p>
        )}
      </Card>
      <Card title="Queue" about={unlisted > 0 && `${count(unlisted, "more job")} not listed`}>
        {jobs.length > 0 ? (
          <Table label="Queue" rows={jobs} columns={JOBS} />
        ) : (
          <p class="blank">Nothing of your repositories runs or waits.</p>
        )}
      </Card>
      <Card title="Providers" about="The last hour">
        {providers.length > 0 ? (
          <Table label="Providers" rows={providers} columns={PROVIDERS} />
        ) : (
          <p class="blank">
            No provider is configured. They go under <code>providers</code> in the server's configuration.
          </p>
        )}
      </Card>
    </>
  );
}
