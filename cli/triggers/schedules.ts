import { Name } from "../../proto/fields.js";
import { TaskView } from "../../proto/task.js";
import { ScheduleDetail, ScheduleList, type RunView, type ScheduleView } from "../../proto/trigger.js";
import { connect } from "../connect.js";
import { parseFlag } from "../flags.js";
import type { Options, Report } from "../output.js";
import { taskReport } from "../render/task.js";
import { seeThrough } from "../review.js";
import { clock, paragraphs, problems, table } from "./render.js";

export async function show(name: string | undefined, options: Options & { limit: number }): Promise<Report> {
  if (name === undefined) return list(options);
  const path = `${pathOf(name)}?limit=${String(options.limit)}`;
  const { schedule, runs } = await (await connect(options, { current: true })).get(path, ScheduleDetail);
  const rows = runs.map((run) => [
    clock(run.due_at, schedule.time_zone),
    outcome(run),
    run.task ?? "",
    [run.by && `Asked for by ${run.by}.`, run.reason].filter(Boolean).join(" "),
  ]);
  const text = paragraphs(
    overview([schedule]),
    table(["DUE", "RUN", "TASK", ""], rows) || `It has not run yet. To run it now: countersign schedules run ${name}`,
    ...problems([schedule]),
    schedule.last_good && `Its last good report: countersign show ${String(schedule.last_good.task)}`,
  );
  return { document: { version: 1, status: "ok", schedule, runs }, text };
}

async function list(options: Options): Promise<Report> {
  const { schedules } = await (await connect(options, { current: true })).get("/schedules", ScheduleList);
  const text = paragraphs(
    overview(schedules) || "There is no schedule. Add one under schedules in the configuration.",
    ...problems(schedules),
    schedules.some(({ last_run }) => last_run) && "For each run, and why one was missed: countersign schedules NAME",
  );
  return { document: { version: 1, status: "ok", schedules }, text };
}

export async function run(name: string, options: Options & { detach?: boolean }): Promise<Report> {
  const path = `${pathOf(name)}/run`;
  const client = await connect(options, { current: true });
  const task = await client.post(path, {}, TaskView);
  return options.detach ? taskReport(task) : seeThrough(client, task, options);
}

function pathOf(name: string): string {
  return `/schedules/${parseFlag("The schedule", Name, name)}`;
}

function overview(schedules: ScheduleView[]): string {
  const rows = schedules.map(({ name, repository, cron, time_zone, next_run, last_run, last_good, missed }) => [
    name,
    repository,
    `${cron} (${time_zone})`,
    clock(next_run, time_zone),
    last_run ? `${clock(last_run.due_at, time_zone)} ${outcome(last_run)}` : "none",
    String(missed),
    last_good?.task ?? "none",
  ]);
  return table(["NAME", "REPOSITORY", "WHEN", "NEXT RUN", "LAST RUN", "MISSED", "LAST GOOD"], rows);
}

function outcome({ state, status, slots }: RunView): string {
  if (state !== "missed") return state === "finished" ? String(status) : state;
  return slots === 0 ? "refused" : slots === 1 ? "missed" : `missed ${String(slots)} in a row`;
}
