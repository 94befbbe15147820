// What must hold once the faults are over and every user is done, whatever the faults were.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { git } from "../../../scripts/lib/installation.mjs";
import type { Fleet } from "./fleet.js";
import type { Job, Users } from "./jobs.js";

/** A runner looks for what it has left behind every 30 seconds. */
const CLEAN_UP_MS = 90_000;
const ENDINGS = { push: "ok", apply: "ok", decline: "cancelled", abandon: "cancelled", red: "gate_failed" };

/** Each broken promise, as a sentence. A job is judged once, so one test's failure is not the next one's too. */
export async function violations(fleet: Fleet, users: Users, cleanUpMs = CLEAN_UP_MS): Promise<string[]> {
  await users.finish();
  const found = await leftovers(fleet, cleanUpMs);
  for (const job of users.jobs.filter(({ judged }) => !judged)) {
    job.judged = true;
    const problems = job.surprise ? [job.surprise] : await problemsOf(fleet, users, job);
    found.push(...problems.map((problem) => `${job.name}, task ${job.id} (${job.fate}, ${job.mode}): ${problem}`));
  }
  for (const { name, crashes } of fleet.members) {
    found.push(...crashes.splice(0).map((end) => `${name} crashed, ${end}`));
  }
  return [...found, ...(await totals(fleet, users))];
}

async function problemsOf(fleet: Fleet, users: Users, job: Job) {
  const task = await users.must(`/tasks/${job.id}`);
  const rows = await fleet.sql("SELECT document FROM ledger_entry WHERE task_id = $1 ORDER BY seq", [job.id]);
  const entries = rows.map(({ document }) => JSON.parse(document));
  return [...endsOnce(job, task, entries), ...landsOnce(job, task, entries), ...spends(fleet, job, task)];
}

function* endsOnce({ fate }: Job, task, entries) {
  const ofType = (wanted) => entries.filter(({ type }) => type === wanted);
  if (task.state !== "ended" || (fate in ENDINGS && task.status !== ENDINGS[fate])) {
    yield `it is ${task.state}, as ${task.status}: ${task.message}`;
  }
  for (const type of ["submitted", "ended"]) {
    if (ofType(type).length !== 1) yield `the ledger has ${ofType(type).length} "${type}" entries`;
  }
  for (const type of ["claimed", "sealed", "finished"]) {
    const invocations = ofType(type).map(({ data }) => data.invocation);
    if (new Set(invocations).size < invocations.length) yield `an invocation was ${type} twice`;
  }
  if (fate !== "red" && task.attempt !== 1) yield `a fault used one of the worker's attempts: it is at ${task.attempt}`;
  const worked = task.invocations.filter(({ kind, result }) => kind === "worker" && result?.outcome === "completed");
  if (worked.length > task.attempt) yield `${worked.length} workers' results were accepted`;
}

function* landsOnce({ name, id, fate, mode, edit, approved, checkout, repository: { project } }: Job, task, entries) {
  const types = entries.map(({ type }) => type);
  const landings = types.filter((type) => type === "pushed" || type === "applied").length;
  if (landings !== (approved ? 1 : 0)) yield `the ledger has it landing ${landings} times`;
  if (task.approval?.binding !== approved) yield "its approval is not the one that its user gave";
  const verdicts = task.reviews.map(({ checkpoint, decision }) => `${checkpoint} ${decision}`).join(", ");
  if (approved && mode === "max" && verdicts !== "plan approve, final approve") yield `its reviews are: ${verdicts}`;

  const branch = `countersign/${id}`;
  const log = join(project.bare, "logs/refs/heads", branch);
  const moves = existsSync(log) ? readFileSync(log, "utf8").trim().split("\n").length : 0;
  if (moves !== (fate === "push" ? 1 : 0)) yield `its branch was written ${moves} times`;
  if (fate === "push" && moves > 0) {
    const change = project.git("log", "--format=%H", "--patch", "--unified=0", `main..${branch}`);
    const lines = change.split("\n").filter((line) => /^([+-]|[0-9a-f]{40}$)/.test(line));
    const wanted = [task.push?.commit, "--- /dev/null", `+++ b/${name}.txt`, `+${name}`];
    if (lines.join("\n") !== wanted.join("\n")) yield `its branch holds another change:\n${change}`;
  }
  if (fate === "apply") {
    const status = git(checkout, "status", "--porcelain");
    const intact =
      status === `${edit ? " M README.md\n" : ""}?? ${name}.txt` &&
      readFileSync(join(checkout, `${name}.txt`), "utf8") === `${name}\n`;
    if (!intact) yield `its checkout holds another change: ${status}`;
  }
}

function* spends({ provider }: Fleet, { name }: Job, { cost_usd, cost_estimated }) {
  const [charged, owed] = [Math.round(cost_usd * 1e6), provider.bills.get(name) ?? 0];
  if (cost_estimated ? charged < owed : charged !== owed) {
    yield `it was charged ${charged} millionths${cost_estimated ? " as an estimate" : ""}, and the provider counts ${owed}`;
  }
}

async function totals(fleet: Fleet, users: Users) {
  const found = [];
  const [{ tasks, daily, calls }] = await fleet.sql(`
    SELECT (SELECT count(*)::int FROM task) AS tasks, (SELECT coalesce(sum(micro_usd), 0) FROM daily_spend) AS daily,
           (SELECT coalesce(sum(cost_micro_usd), 0) FROM model_call) AS calls`);
  if (tasks !== users.jobs.length) found.push(`${users.jobs.length} submissions made ${tasks} tasks`);
  if (daily !== calls) found.push(`the budgets count ${daily} millionths, and the calls add up to ${calls}`);
  const { broken_at } = await users.must("/ledger/check");
  if (broken_at !== null) found.push(`the ledger's chain is broken at ${broken_at}`);
  const asked = new Set(["main", ...users.jobs.map(({ id }) => `countersign/${id}`)]);
  for (const { project } of users.repositories) {
    for (const branch of project.branches()) if (!asked.has(branch)) found.push(`nobody asked for ${branch}`);
    if (project.git("rev-list", "--count", "main") !== "1") found.push("the default branch moved");
  }
  return found;
}

async function leftovers(fleet: Fleet, cleanUpMs: number) {
  for (const deadline = Date.now() + cleanUpMs; ; await sleep(500)) {
    const rows = await fleet.sql(`
      SELECT 'the invocation ' || id AS name FROM invocation WHERE state IN ('queued', 'leased')
      UNION ALL SELECT 'the review ' || id FROM open_review
      UNION ALL SELECT 'an open model call of ' || task_id FROM model_call WHERE outcome = 'open'`);
    const volumes = fleet.engine ? ((await fleet.docker.listVolumes()).Volumes ?? []) : [];
    const left = [
      ...rows.map(({ name }) => name),
      ...(await fleet.containers()).map(({ Names, State }) => `the container ${Names} (${State})`),
      ...volumes.map(({ Name }) => `the volume ${Name}`),
      ...fleet.runners.flatMap(({ name, installation }) =>
        readdirSync(join(installation.home, "runner/spool")).map(() => `a capture on ${name}`),
      ),
    ];
    if (left.length === 0 || Date.now() >= deadline) return left.map((name) => `${name} is left`);
  }
}
