// One laptop's store is backed up, grows into a team's, is cleaned there, and goes back to a laptop.
import fs from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { afterAll, beforeAll, expect, inject, test } from "vitest";
import { checkArchive, readArchive, writeArchive } from "../../proto/backup-archive.js";
import { Installation } from "../../scripts/lib/installation.mjs";
import { Embedded, Team } from "../support/deployments.js";
import { read } from "../support/files.js";
import { GitServer, TOKEN } from "../support/git-server.js";
import { end } from "../support/servers.js";

const FIXTURE = join(import.meta.dirname, "../fixtures/backup-1.tar.gz");
const PASSPHRASE = { COUNTERSIGN_BACKUP_PASSPHRASE: "a dummy passphrase" };
const forge = new GitServer();
let laptop: Embedded, team: Team, root, other, approved, cancelled, file, before;

const admin = (installation, args, env = {}) => installation.json(["admin", ...args], { env });
const get = async (cs, path) => (await cs.api(path)).text();
const logsOf = async (cs, { id }) =>
  (await get(cs, `/tasks/${id}/events?follow=false&logs_after=0`)).match(/^data: ?{"type":"log".*$/gm);
const evidence = (cs) =>
  Promise.all(
    [approved, cancelled].map(async (task) => ({
      task: JSON.parse(await get(cs, `/tasks/${task.id}`)),
      diff: await get(cs, `/tasks/${task.id}/diff?binary=true`),
      receipt: await get(cs, `/tasks/${task.id}/receipt`),
      logs: await logsOf(cs, task),
    })),
  );

/** A copy of the backup with a sound checksum, and each part as `edit` leaves it. */
async function edited(edit) {
  const copy = `${file}.edited`;
  await writeArchive(fs.createWriteStream(copy), async (add) => {
    for await (const part of readArchive(file)) {
      edit(part);
      await add(part);
    }
  });
  return copy;
}

async function restoredLaptop(from) {
  const cs = new Embedded();
  cs.caller = cs.server = cs.runner = new Installation();
  fs.cpSync(inject("emptyDatabase"), join(cs.server.home, "database"), { recursive: true });
  const restored = await admin(cs.server, ["restore", from]);
  return { cs, restored, [Symbol.asyncDispose]: () => cs.remove() };
}

beforeAll(async () => {
  const env = { COUNTERSIGN_SECRET_KEY: "another-dummy-secret-of-over-32-characters" };
  await forge.start();
  const config = { forges: { hosts: [{ url: forge.url, kind: "git" }] } };
  [laptop, team] = await Promise.all([Embedded.start({ config }), Team.start({ config, runner: false, env })]);
  const { url } = forge.create("acme/site", { "index.html": "hello\n" });
  expect((await laptop.api("/remotes", { json: { url, credential: { token: TOKEN } } })).status).toBe(200);
  root = laptop.repository({ "a.txt": "one\n" });
  other = laptop.repository({ "src/b.txt": "old\n", "untouched.txt": "large\n" });
  [approved, cancelled] = await Promise.all([
    laptop.run(root, `echo "it's {naïve} \\\\ 🙂"; echo two >>a.txt; printf '\\0\\377' >b.bin`, "--allow", "."),
    laptop.run(other, "echo working; echo new >src/b.txt", "--allow", "."),
  ]);
  await Promise.all([laptop.approve(approved), laptop.json(["cancel", cancelled.id])]);
  before = await evidence(laptop);
  file = join(laptop.caller.folder, "laptop.tar.gz");
});
afterAll(() => Promise.all([laptop?.remove(), team?.remove(), forge.stop()]));

test("a backup is private, hides its secrets, and replaces no file unasked", async () => {
  const made = await admin(laptop.caller, ["backup", file], PASSPHRASE);
  expect(made, made.message).toMatchObject({ code: 0, tasks: 2, deltas: 2, receipts: 1, passphrase: true });
  expect(fs.statSync(file).mode & 0o777).toBe(0o600);
  const text = gunzipSync(fs.readFileSync(file)).toString();
  for (const secret of ["PRIVATE KEY", TOKEN, read(laptop.server.home, "secret-key").trim(), laptop.ownerToken()]) {
    expect(text).not.toContain(secret);
  }
  expect(await admin(laptop.caller, ["backup", file])).toMatchObject({ code: 2, file });
  expect((await admin(laptop.caller, ["backup", "-"])).message).toContain("cannot go to standard output");
});

test("an export of the ledger replaces no file unasked", async () => {
  const kept = join(laptop.caller.folder, "kept.jsonl");
  fs.writeFileSync(kept, "an earlier export");
  expect(await admin(laptop.caller, ["ledger", "export", "-o", kept])).toMatchObject({ code: 2, file: kept });
  expect(fs.readFileSync(kept, "utf8")).toBe("an earlier export");
  expect(await admin(laptop.caller, ["ledger", "export", "-o", kept, "--yes"])).toMatchObject({ code: 0, whole: true });
  expect(fs.readdirSync(laptop.caller.folder).filter((name) => name.endsWith(".partial"))).toEqual([]);
});

test("the embedded runner cannot be revoked", async () => {
  const { message } = await (await laptop.api("/runners/embedded/revoke", { json: {} })).json();
  expect(message).toContain("Next: countersign admin runner drain embedded");
});

test("a restore that is refused changes nothing", async () => {
  const refusal = async (from, cause, flags = ["--yes", "--no-passphrase"], env = {}) =>
    expect((await admin(team.server, ["restore", from, ...flags], env)).message).toContain(cause);
  await refusal(file, "in use by countersign", undefined, { COUNTERSIGN_HOME: join(team.server.folder, "second") });
  await end(team.serverProcess);
  const ledger = await team.sql("SELECT hash FROM ledger_entry ORDER BY seq");

  await refusal(file, "This removes all", ["--no-passphrase"]);
  await refusal(file, "not the backup's passphrase", ["--yes"], { COUNTERSIGN_BACKUP_PASSPHRASE: "another one" });
  fs.writeFileSync(`${file}.cut`, fs.readFileSync(file).subarray(0, -200));
  await refusal(`${file}.cut`, "cut short");
  await refusal(await edited(({ manifest }) => manifest?.migrations.push("9999_future")), "9999_future");
  await refusal(await edited(({ table, rows }) => table === "ledger_entry" && rows.shift()), "breaks at entry 1");
  expect(await team.sql("SELECT hash FROM ledger_entry ORDER BY seq")).toEqual(ledger);
});

test("a laptop's store moves into PostgreSQL whole, and work goes on", async () => {
  const { keys } = JSON.parse(await get(laptop, "/keys"));
  const restored = await admin(team.server, ["restore", file, "--yes"], PASSPHRASE);
  expect(restored, restored.message).toMatchObject({ code: 0, not_carried: { signing_keys: [], missing_packs: 0 } });
  for (const [table, count] of (await checkArchive(file)).rows) {
    const expected = { push_lock: 0, ledger_entry: count + 1 }[table] ?? count;
    expect(await team.sql(`SELECT FROM "${table}"`), table).toHaveLength(expected);
  }
  await team.startServer();
  expect(JSON.parse(await get(team, "/runners")).runners).toMatchObject([{ name: "embedded", state: "offline" }]);
  expect(await evidence(team)).toEqual(before);
  expect(JSON.parse(await get(team, "/keys")).keys).toEqual(keys);
  expect((await team.api("/remotes/site/snapshots", { json: {} })).status).toBe(200);

  team.caller.env.COUNTERSIGN_TOKEN = laptop.ownerToken();
  team.runner.env.COUNTERSIGN_TOKEN = await team.token("runner", "runner-1");
  await team.startRunner();
  const next = await team.run(root, "echo three >c.txt", "--allow", ".");
  expect(next, next.message).toMatchObject({ waiting_for: "approval" });
  expect(await team.json(["apply", approved.id], root)).toMatchObject({ code: 0, applied: true });
  expect(read(root, "a.txt")).toBe("one\ntwo\n");
  expect(JSON.parse(await get(team, "/ledger/check"))).toMatchObject({ broken_at: null });
  expect(await get(team, "/ledger")).toMatch(/backup_taken.*backup_restored/);
});

test("a clean-up spares waiting work, and keeps every diff", async () => {
  await end(team.serverProcess);
  await team.sql(`
    UPDATE task SET updated_at = now() - interval '100 days';
    UPDATE repository SET used_at = now() - interval '100 days' WHERE id IN (SELECT repository_id FROM task);
    INSERT INTO blob_chunk VALUES (repeat('a', 64), 0, 'orphan')`);
  const [waiting] = await team.sql("SELECT id FROM task WHERE state = 'waiting'");
  await team.startServer();
  const logs = await logsOf(team, waiting);
  const counts = async (flag) => {
    const { items, message } = await admin(team.caller, ["clean", "--older-than", "90d", flag]);
    expect(items, message).toBeDefined();
    return Object.fromEntries(items.map(({ kind, count }) => [kind, count]));
  };
  const [{ document }] = await team.sql("SELECT document FROM task WHERE id = $1", [waiting.id]);
  const rewrite = (text) => team.sql("UPDATE task SET document = $1 WHERE id = $2", [text, waiting.id]);
  for (const tie of [{ from: `${cancelled.id}:1` }, { stacked_on: [cancelled.id] }]) {
    await rewrite(JSON.stringify({ ...JSON.parse(document), ...tie }));
    const { items } = await (await team.api("/clean", { json: { dry_run: true, older_than_seconds: 60 } })).json();
    expect(items.map(({ kind, count }) => `${kind} ${count}`)).toEqual(["logs 1", "manifests 1", "orphans 1"]);
  }
  await rewrite(document);

  const expected = { logs: 2, manifests: 2, snapshots: 1 };
  expect(await counts("--dry-run")).toMatchObject(expected);
  expect((await admin(team.caller, ["clean", "--older-than", "90d"])).message).toMatch(/^This removes[^]*logs +2/);
  expect(await counts("--yes")).toMatchObject(expected);
  expect(await counts("--dry-run")).toEqual({});

  expect(await team.sql("SELECT FROM blob_chunk WHERE sha256 = repeat('a', 64)")).toEqual([]);
  expect(await logsOf(team, waiting)).toEqual(logs);
  expect(await team.logs(cancelled.id)).toContain("A clean-up removed this task's logs");
  expect(await get(team, `/tasks/${cancelled.id}/diff?binary=true`)).toBe(before[1].diff);
  expect(await get(team, `/tasks/${cancelled.id}/snapshot`)).toContain("a clean-up removed");
  expect(await get(team, "/ledger")).toContain('"cleaned"');
  expect((await admin(team.caller, ["retention"])).settings).toMatchObject({ logs: null, sessions: 30 * 86_400 });
  expect(await team.run(other, "cat untouched.txt >copy.txt", "--allow", ".")).toMatchObject({ code: 0 });
});

test("a reloaded retention removes old deliveries, runs and sessions, but none that is still of use", async () => {
  const old = "now() - interval '40 days'";
  await team.sql(`
    INSERT INTO webhook_delivery (id, webhook, type, body, state, created_at) VALUES
      ('sent', 'chat', 'ping', '{}', 'delivered', ${old}), ('lost', 'chat', 'ping', '{}', 'failed', ${old}),
      ('due', 'chat', 'ping', '{}', 'pending', ${old}), ('new', 'chat', 'ping', '{}', 'delivered', now());
    INSERT INTO schedule_run (schedule, due_at, slots, state, status, reason)
      SELECT 'nightly', ${old}, 1, 'finished', status, reason FROM (VALUES
        ('ok', 'first'), ('ok', 'last good'), ('gate_failed', 'third'), ('gate_failed', 'last')) AS runs (status, reason);
    INSERT INTO token (sha256, principal_id, use, expires_at)
      SELECT sha256, (SELECT id FROM principal WHERE name = 'owner'), use, at FROM (VALUES
        ('x-expired', 'session', ${old}), ('x-live', 'session', now() + interval '1 day'), ('x-api', 'api', ${old})
      ) AS tokens (sha256, use, at)`);
  const path = join(team.server.home, "config.yaml");
  const retention = { webhook_deliveries: "30d", schedule_runs: "30d" };
  team.server.configure({ ...JSON.parse(fs.readFileSync(path, "utf8")), retention });
  await team.api("/config/reload", { json: {} });
  await team.api("/clean", { json: { dry_run: false } });

  const left = async (query) => (await team.sql(`${query} ORDER BY 1`)).flatMap(Object.values);
  expect(await left("SELECT id FROM webhook_delivery")).toEqual(["due", "new"]);
  expect(await left("SELECT reason FROM schedule_run")).toEqual(["last", "last good"]);
  expect(await left("SELECT sha256 FROM token WHERE sha256 LIKE 'x-%'")).toEqual(["x-api", "x-live"]);
  await team.sql("DELETE FROM token WHERE sha256 LIKE 'x-%'");
});

test("a remote admin's backup restores to a laptop, where old receipts hold without their key @slow", async () => {
  const remote = join(team.caller.folder, "team.tar.gz");
  expect((await admin(team.caller, ["backup", remote], PASSPHRASE)).message).toContain("server's own home");
  expect(await admin(team.caller, ["backup", remote])).toMatchObject({ code: 0, tasks: 4 });
  await using copy = await restoredLaptop(remote);
  expect(copy.restored.message).toMatch(/Not carried: the private half[^]*Not carried: the forge token of site/);
  await copy.cs.startServer();
  expect(await get(copy.cs, `/tasks/${approved.id}/receipt`)).toBe(before[0].receipt);
  expect((await copy.cs.api(`/tasks/${approved.id}/delivery`)).status).toBe(200);
  expect(await get(copy.cs, `/tasks/${cancelled.id}/diff?binary=true`)).toBe(before[1].diff);
});

test("the first format still restores, with no superuser, and is migrated forward", async () => {
  await end(team.runnerProcess);
  await end(team.serverProcess);
  await team.sql("CREATE ROLE plain LOGIN");
  await team.sql("CREATE DATABASE fresh OWNER plain");
  team.postgres.url = team.postgres.url.replace("postgres@localhost/postgres", "plain@localhost/fresh");
  team.server.env.COUNTERSIGN_DATABASE_URL = team.postgres.url;
  const restored = await admin(team.server, ["restore", FIXTURE], PASSPHRASE);
  expect(restored, restored.message).toMatchObject({ code: 0, tasks: 2, not_carried: { signing_keys: [] } });
  await team.startServer();
  const [{ task_id }] = await team.sql("SELECT task_id FROM receipt");
  expect((await team.api(`/tasks/${task_id}/delivery`)).status).toBe(200);
  expect(await get(team, `/tasks/${task_id}/diff`)).toContain("+two\n");
});
