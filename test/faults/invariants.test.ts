// The checks themselves: each must notice the harm that it is there for.
import { spawn } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { Memory } from "../soak/memory.js";
import { Fleet, PROBE } from "./harness/fleet.js";
import { violations } from "./harness/invariants.js";
import { submission, Users, type Job } from "./harness/jobs.js";
import { Part } from "./harness/part.js";
import { until } from "./harness/scenes.js";

let fleet: Fleet, users: Users, pushed: Job, applied: Job, declined: Job;
beforeAll(async () => {
  fleet = await Fleet.start({ replicas: 1, runners: 1 });
  users = new Users(fleet);
  await users.register();
  [pushed, applied, declined] = (["push", "apply", "decline"] as const).map((fate) => users.start({ fate }));
  expect(await violations(fleet, users)).toEqual([]);
}, 600_000);
afterAll(() => fleet?.remove());

const remote = (...args: string[]) => users.repositories[0].project.git(...args);
const branchOf = ({ id }: Job) => `refs/heads/countersign/${id}`;
const bill = ({ name }: Job, more: number) => fleet.provider.bills.set(name, fleet.provider.bills.get(name) + more);
const rewrite = ({ id }: Job, fields: object) =>
  fleet.sql("UPDATE task SET document = document::jsonb || $2 WHERE id = $1", [id, fields]);
const enterAgain = ({ id }: Job, type: string) =>
  fleet.sql(
    `INSERT INTO ledger_entry
     SELECT (jsonb_populate_record(entry, jsonb_build_object('seq', (SELECT max(seq) + 1 FROM ledger_entry)))).*
     FROM ledger_entry entry WHERE task_id = $1 AND document::jsonb->>'type' = $2 LIMIT 1`,
    [id, type],
  );
const image = async () => (await fleet.docker.listImages())[0].Id;

const HARMS: [string, () => unknown][] = [
  ["the ledger's chain is broken", () => enterAgain(declined, "phase")],
  ['the ledger has 2 "ended" entries', () => enterAgain(pushed, "ended")],
  ["an invocation was sealed twice", () => enterAgain(pushed, "sealed")],
  ["the ledger has it landing 2 times", () => enterAgain(applied, "applied")],
  ["it is ended, as timeout", () => rewrite(declined, { status: "timeout" })],
  ["a fault used one of the worker's attempts", () => rewrite(declined, { attempt: 2 })],
  [
    "3 submissions made 4 tasks",
    () =>
      fleet
        .request("/tasks", submission({ ...declined, name: "job-0" }))
        .then(({ id }) => users.must(`/tasks/${id}/cancel`, {})),
  ],
  ["its approval is not the one that its user gave", () => (pushed.approved = applied.approved)],
  ["its branch was written 1 times", () => remote("update-ref", branchOf(declined), branchOf(pushed))],
  ["its branch holds another change", () => remote("update-ref", branchOf(pushed), "main")],
  ["nobody asked for stray", () => remote("branch", "stray", "main")],
  ["the default branch moved", () => remote("update-ref", "refs/heads/main", branchOf(declined))],
  ["its checkout holds another change", () => writeFileSync(join(applied.checkout, `${applied.name}.txt`), "half")],
  ["(push, lite): it was charged", () => bill(pushed, 1)],
  ["(apply, lite): it was charged", () => bill(applied, -1)],
  [
    "as an estimate",
    async () => {
      await fleet.sql("UPDATE model_call SET estimated = true WHERE task_id = $1", [declined.id]);
      bill(declined, 1);
    },
  ],
  ["the budgets count", () => fleet.sql("UPDATE daily_spend SET micro_usd = micro_usd + 1")],
  ["an open model call", () => fleet.sql("UPDATE model_call SET outcome = 'open' WHERE task_id = $1", [declined.id])],
  [
    "the container /stray",
    async () => fleet.docker.createContainer({ name: "stray", Image: await image(), Cmd: ["true"] }),
  ],
  ["the volume stray", () => fleet.docker.createVolume({ Name: "stray" })],
  ["a capture on runner-1", () => writeFileSync(join(fleet.runners[0].installation.home, "runner/spool/stray"), "")],
  ["runner-1 crashed", () => (fleet.runners[0].signal("SIGKILL"), until(() => !fleet.runners[0].up))],
];

async function judgeAgain() {
  for (const job of users.jobs) job.judged = false;
  return (await violations(fleet, users, 0)).join("\n");
}

test.each(HARMS)("it is noticed that %s", async (sentence, harm) => {
  expect(await judgeAgain()).not.toContain(sentence);
  await harm();
  expect(await judgeAgain()).toContain(sentence);
});

test("a process that leaks is noticed, and one that does not is not", async () => {
  const parts = [0, 2].map((megabytes) => leaking(megabytes));
  onTestFinished(() => Promise.all(parts.map((part) => part.stop())));
  await Promise.all(parts.map((part) => part.start()));
  const memory = new Memory(parts);
  for (let sample = 0; sample < 20; sample++) await memory.sample();
  expect(memory.violations()).toEqual([expect.stringMatching(/^keeps-2 grew by .* MB held$/)]);
});

/** It keeps this much more at each sample, and ends within two minutes. */
function leaking(megabytes: number) {
  const source = `
    const kept = [];
    process.on("SIGUSR2", () => kept.push(Buffer.alloc(${megabytes} * 2 ** 20, 1)));
    setTimeout(() => kept, 120_000);
    console.log("ready");`;
  return new Part(`keeps-${megabytes}`, () => spawn(process.execPath, [...PROBE, "-e", source], { env: {} }), /ready/);
}
