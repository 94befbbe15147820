// What each release stored and printed, as scripts/release-fixture.mjs recorded it, opened by today's build.
import { createHash } from "node:crypto";
import { cpSync, lstatSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { PGlite } from "@electric-sql/pglite";
import { afterAll, beforeAll, describe, expect, inject, test } from "vitest";
import { commitAll, git, Installation, writeFiles } from "../../scripts/lib/installation.mjs";
import { Embedded } from "../support/deployments.js";
import { scratchFolder } from "../support/files.js";

const FIXTURES = join(import.meta.dirname, "../fixtures");
const MIGRATIONS = join(import.meta.dirname, "../../control-plane/prisma/migrations");
const TOKEN = "cst_from_before_the_upgrade";

const sha256 = (text) => createHash("sha256").update(text).digest("hex");
const read = (...path) => readFileSync(join(...path), "utf8");

function checkOut(installation, { files, commit }) {
  const root = installation.repository(files);
  writeFiles(root, { ".git/released-commit": commit });
  git(root, "reset", "--hard", git(root, "hash-object", "-w", "-t", "commit", ".git/released-commit"));
  return root;
}

/** Leaves in `home` a database that has only the release's own migrations. */
async function restore(home, { postgres, tables, sequences }, roots) {
  cpSync(inject("emptyDatabase"), join(home, "database"), { recursive: true });
  const db = await PGlite.create(join(home, "database"));
  expect(read(home, "database/PG_VERSION").trim(), "a data folder opens only in its own major version").toBe(postgres);
  for (const { migration_name, checksum } of tables._prisma_migrations) {
    const sql = read(MIGRATIONS, migration_name, "migration.sql");
    expect(sha256(sql), `${migration_name} is released, and must not change`).toBe(checksum);
    await db.exec(sql);
  }
  await db.exec(`
    CREATE TABLE _prisma_migrations (
      id varchar(36) PRIMARY KEY, checksum varchar(64) NOT NULL, finished_at timestamptz,
      migration_name varchar(255) NOT NULL, logs text, rolled_back_at timestamptz,
      started_at timestamptz NOT NULL DEFAULT now(), applied_steps_count integer NOT NULL DEFAULT 0);
    -- Foreign keys are off, so that tables load in any order.
    SET session_replication_role = replica`);
  for (const [name, rows] of Object.entries(tables)) {
    await db.query(`INSERT INTO "${name}" SELECT * FROM json_populate_recordset(NULL::"${name}", $1)`, [rows]);
  }
  for (const { name, value } of sequences) await db.query("SELECT setval($1, $2)", [name, value]);
  // The two things that the fixture leaves out, hashed as the release hashed them.
  for (const [name, root] of Object.entries(roots)) {
    await db.query("UPDATE repository SET key = $1 WHERE key = $2", [
      sha256(`${hostname()}\0${root}/.git`),
      `/${name}`,
    ]);
  }
  await db.query("UPDATE token SET sha256 = $1 WHERE principal_id IN (SELECT id FROM principal WHERE admin)", [
    sha256(TOKEN),
  ]);
  await db.close();
}

describe.each(readdirSync(FIXTURES).filter((name) => name.startsWith("release-")))("the store of %s", (release) => {
  const store = JSON.parse(read(FIXTURES, release, "store.json"));
  const printed = JSON.parse(read(FIXTURES, release, "printed.json"));
  const old = Object.fromEntries(Object.keys(printed).map((name) => [name, printed[name].show]));
  const cs = new Embedded();
  const roots: Record<string, string> = {};
  const diff = async ({ id }) => (await cs.caller.cli(["diff", id])).stdout;
  const anotherCheckout = () => checkOut(cs.caller, store.repositories[0]);

  beforeAll(async () => {
    cs.caller = cs.server = cs.runner = new Installation();
    cs.server.configure({ ...store.config, forges: { hosts: [join(cs.server.folder, "remotes")] } });
    for (const repository of store.repositories) roots[repository.name] = checkOut(cs.caller, repository);
    await restore(cs.server.home, store, roots);
    cpSync(join(FIXTURES, release, "packs"), join(cs.server.home, "packs"), { recursive: true });
    writeFiles(cs.server.home, { token: TOKEN, ...(store.secret && { "secret-key": store.secret }) });
    await cs.startServer();
  });
  afterAll(() => cs.remove());

  test.each(Object.keys(old).filter((name) => ["waiting", "ended"].includes(old[name].state)))(
    "prints all that it printed for the task '%s'",
    async (name) => {
      const { code, show, ...texts } = printed[name];
      const [shown, diff, binary, logs] = await Promise.all(
        [["show", "--json"], ["diff"], ["diff", "--binary"], ["logs"]].map((args) => cs.caller.cli([...args, show.id])),
      );
      expect(JSON.parse(shown.stdout)).toMatchObject(show);
      expect(shown.code).toBe(code);
      expect({ diff: diff.stdout, binary_diff: binary.stdout, logs: logs.stdout }).toEqual(texts);
    },
  );

  test("takes the old token, and lists every task", async () => {
    const { tasks } = await (await cs.api("/tasks", { token: TOKEN })).json();
    const ids = (list) => list.map(({ id }) => id).sort();
    expect(ids(tasks)).toEqual(ids(Object.values(old)));
  });

  test("finishes the task that was running and the one that was queued", async () => {
    const names = ["interrupted", "queued"];
    const tasks = await cs.release(Promise.all(names.map((name) => cs.json(["wait", old[name].id]))));
    for (const [index, name] of names.entries()) {
      expect(tasks[index]).toMatchObject({ code: 0, waiting_for: "approval", attempt: 1 });
      expect(await diff(old[name])).toContain(`+${name}\n`);
    }
  });

  test("approves the old binding", async () => {
    const root = anotherCheckout();
    await cs.land(old.waiting, root);
    expect(read(root, "a.txt")).toBe("one\nwaiting\n");
  });

  test("pushes on the old approval, with its receipt if it had one", async () => {
    const { id, binding, approval } = old.approved;
    const bare = join(cs.caller.folder, "remotes/app.git");
    git(cs.caller.folder, "clone", "--quiet", "--bare", anotherCheckout(), bare);
    expect(await cs.json(["repo", "add", bare])).toMatchObject({ code: 0 });
    const { push, message } = await cs.json(["push", id, "--repo", "app"]);
    expect(push, message).toBeTruthy();
    const committer = `committer .* ${Math.floor(Date.parse(approval.at) / 1000)} \\+0000`;
    const signed = store.tables.receipt !== undefined;
    const trailers = `${binding}\\nCountersign-Approved-By: owner \\(user\\)${signed ? "\\nCountersign-Receipt: .+" : ""}`;
    expect(git(bare, "cat-file", "commit", push.commit)).toMatch(new RegExp(`\\n${committer}\\n[^]*${trailers}$`));
    const file = join(cs.caller.folder, "receipt.json");
    expect(await cs.json(["receipt", id, "--output", file])).toMatchObject(
      signed ? { code: 0 } : { code: 2, message: expect.stringContaining("earlier release") },
    );
    if (signed) expect(await cs.json(["verify", file])).toMatchObject({ code: 0 });
  });

  test("applies on the old approval", async () => {
    const root = anotherCheckout();
    expect(await cs.json(["apply", old.approved.id], root)).toMatchObject({ code: 0, applied: true });
    expect(readdirSync(root).sort()).toEqual([".git", "a.txt", "b.bin", "café.sh", "link"]);
    expect(read(root, "a.txt")).toBe("one\ntwo\n");
    expect([...readFileSync(join(root, "b.bin"))]).toEqual([0, 255]);
    expect(lstatSync(join(root, "café.sh")).mode & 0o100).toBeTruthy();
    expect(readlinkSync(join(root, "link"))).toBe("a.txt");
  });

  test("revises a failed task from its last delta @slow", async () => {
    const task = await cs.json(["revise", old.failed.id, "-m", "RUN:echo green >>a.txt"]);
    expect(task).toMatchObject({ code: 0, waiting_for: "approval" });
    expect(await diff(task)).toContain("+red\n+red\n+red\n+green\n");
  });

  test("refreshes a task, which keeps its own gate and takes the repository's new one @slow", async () => {
    writeFiles(roots.policy, { ".countersign.yaml": "gates: [test -s a.txt]\n" });
    const task = await cs.json(["refresh", old.policy.id], commitAll(roots.policy));
    expect(task, task.message).toMatchObject({ code: 0, waiting_for: "approval", patch_changed: false });
    expect(task.gates.map(({ argv }) => argv.join(" "))).toEqual(["test -s a.txt", "test -f own.txt"]);
    expect(await diff(task)).toBe(printed.policy.diff);
  });

  test("keeps the ledger's chain whole, and adds to it", async () => {
    const stored = store.tables.ledger_entry.map(({ document, hash }) => ({ ...JSON.parse(document), hash }));
    const { entries } = await (await cs.api("/ledger")).json();
    expect(entries.slice(0, stored.length)).toMatchObject(stored.sort((a, b) => a.seq - b.seq));
    expect(entries.length).toBeGreaterThan(stored.length);
    expect(await cs.json(["admin", "ledger", "check"])).toMatchObject({ code: 0, broken_at: null });
  });
});

test("calls from before budgets count against their user's and repository's day", async () => {
  const store = JSON.parse(read(FIXTURES, "release-0.2", "store.json"));
  const [task] = store.tables.task;
  const call = { task_id: task.id, invocation_id: `${task.id}-1`, provider: "p", requested_model: "m", outcome: "ok" };
  const paid = (cost_micro_usd, started_at, id) => ({
    ...call,
    id,
    estimated: false,
    price_table: "",
    cost_micro_usd,
    started_at,
  });
  const days = ["2026-01-01T00:00Z", "2026-01-01T23:59Z", "2026-01-02T00:00Z", "2026-01-02T01:00Z"];
  store.tables.model_call = [5, 7, 11, null].map((cost, at) => paid(cost, days[at], at));
  const home = scratchFolder();
  await restore(home, store, {});

  await using db = await PGlite.create(join(home, "database"));
  await db.exec("SET timezone = 'America/New_York'");
  for (const name of readdirSync(MIGRATIONS)
    .filter((name) => /^\d/.test(name))
    .slice(store.tables._prisma_migrations.length)) {
    await db.exec(read(MIGRATIONS, name, "migration.sql"));
  }
  const { rows } = await db.query("SELECT day::text, user_name, repository, micro_usd FROM daily_spend ORDER BY day");
  const repository = JSON.parse(task.document).repository_name.replace(/.*\//, "");
  expect(rows).toEqual([
    { day: "2026-01-01", user_name: "owner", repository, micro_usd: 12 },
    { day: "2026-01-02", user_name: "owner", repository, micro_usd: 11 },
  ]);
});
