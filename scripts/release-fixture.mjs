// Records what a release stores and prints, for test/e2e/upgrade.test.ts. Run it once for each release.
// Usage: node scripts/release-fixture.mjs BUILT_RELEASE test/fixtures/release-X.Y
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { git, Installation } from "./lib/installation.mjs";

assert(process.argv.length === 4, "Usage: node scripts/release-fixture.mjs BUILT_RELEASE NEW_FOLDER");
const [release, folder] = process.argv.slice(2).map((path) => resolve(path));

class Release extends Installation {
  spawn(args, { cwd = this.folder } = {}) {
    const options = { cwd, env: this.env, stdio: ["ignore", "pipe", "pipe"] };
    return spawn(process.execPath, [join(release, "dist/cli/main.js"), ...args], options);
  }
}

// The worker runs the last `RUN:` line of its packet. With one slot, a busy worker keeps the next task queued.
const config = {
  default_worker: "line",
  routes: { line: { agent: "command", command: ["sh", "-c", 'sed -n "s/.*RUN://p" | tail -n 1 | sh -e'] } },
  runner: { slots: 1 },
};
const FILES = {
  plain: { "a.txt": "one\n", "old.txt": "old\n" },
  policy: { "a.txt": "one\n", ".countersign.yaml": "gates: [test -f a.txt]\nprotect: [vault]\n" },
};
const EVERY_CHANGE =
  "echo two >>a.txt; rm old.txt; printf '\\000\\377' >b.bin; echo true >café.sh; chmod +x café.sh; ln -s a.txt link";

const old = new Release({ config });
const roots = Object.fromEntries(Object.entries(FILES).map(([name, files]) => [name, old.repository(files)]));
const run = (line, gate, { cwd = roots.plain, flags = [] } = {}) =>
  old.json(["run", `RUN:${line}`, "--gate", gate, ...flags], { cwd });

async function makeTasks() {
  const flags = ["--detach"];
  const tasks = {
    waiting: await run("echo waiting >>a.txt", "true"),
    approved: await run(EVERY_CHANGE, "./café.sh"),
    applied: await run("echo applied >>a.txt", "true"),
    failed: await run("echo red >>a.txt", "grep green a.txt"),
    question: await run("echo half >>a.txt; echo 'NEEDS_CONTEXT: Which colour?'", "true"),
    cancelled: await run("echo cancelled >>a.txt", "true"),
    policy: await run("echo own >own.txt", "test -f own.txt", { cwd: roots.policy }),
  };
  for (const { id, binding } of [tasks.approved, tasks.applied]) await old.json(["approve", id, "--binding", binding]);
  assert((await old.json(["apply", tasks.applied.id], { cwd: roots.plain })).applied);
  git(roots.plain, "checkout", "--", ".");
  await old.json(["cancel", tasks.cancelled.id]);
  const hold = "echo started; until [ -e /tmp/go ]; do sleep 0.1; done; echo interrupted >>a.txt";
  tasks.interrupted = await run(hold, "true", { flags });
  while (!(await old.cli(["logs", tasks.interrupted.id])).stdout.includes("started")) await sleep(200);
  tasks.queued = await run("echo queued >>a.txt", "grep queued a.txt", { flags });
  return tasks;
}

async function printedFor({ id }) {
  const commands = [["show", "--json"], ["diff"], ["diff", "--binary"], ["logs"]];
  const [show, diff, binary, logs] = await Promise.all(commands.map((args) => old.cli([...args, id])));
  const task = JSON.parse(show.stdout);
  return { code: show.code, show: task, diff: diff.stdout, binary_diff: binary.stdout, logs: logs.stdout };
}

async function readDatabase() {
  const { PGlite } = createRequire(join(release, "package.json"))("@electric-sql/pglite");
  const db = await PGlite.create(join(old.home, "database"));
  const rows = async (sql) => (await db.query(sql)).rows;
  const tables = {};
  for (const { name } of await rows("SELECT tablename AS name FROM pg_tables WHERE schemaname = 'public' ORDER BY 1")) {
    tables[name] = (await rows(`SELECT to_json(t) AS row FROM "${name}" t`)).map(({ row }) => row);
  }
  const sequences = await rows("SELECT sequencename AS name, last_value::int AS value FROM pg_sequences");
  await db.close();
  // The key is a hash of the host's name and the checkout's path, so whoever loads the rows supplies it.
  for (const row of tables.repository) row.key = row.name;
  return { postgres: readFileSync(join(old.home, "database/PG_VERSION"), "utf8").trim(), tables, sequences };
}

/** One line for each row or field, and none of this machine's paths. */
function save(name, value) {
  const format = (item, depth) => {
    if (depth === 0 || typeof item !== "object" || item === null) return JSON.stringify(item);
    const list = Array.isArray(item);
    const lines = Object.entries(item).map(([key, each]) => (list ? "" : `"${key}": `) + format(each, depth - 1));
    return (list ? "[\n" : "{\n") + lines.join(",\n") + (list ? "\n]" : "\n}");
  };
  const text = Object.entries(roots).reduce((all, [key, root]) => all.replaceAll(root, `/${key}`), format(value, 3));
  assert(!text.includes(old.folder) && !text.includes(release), `${name} holds a path of this machine`);
  writeFileSync(join(folder, name), `${text}\n`);
}

try {
  mkdirSync(folder);
  const tasks = {};
  for (const [name, task] of Object.entries(await makeTasks())) tasks[name] = await printedFor(task);
  assert.equal(tasks.queued.show.state, "queued");
  await old.cli(["stop"]);
  const repositories = Object.entries(roots).map(([name, root]) => {
    return { name, files: FILES[name], commit: `${git(root, "cat-file", "commit", "HEAD")}\n` };
  });
  // It seals only this throwaway store's signing key.
  const secret = readFileSync(join(old.home, "secret-key"), "utf8");
  save("store.json", { config, repositories, secret, ...(await readDatabase()) });
  save("printed.json", tasks);
  cpSync(join(old.home, "packs"), join(folder, "packs"), { recursive: true });
} finally {
  await old.remove();
}
