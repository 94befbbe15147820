// Searching tasks and the ledger, and what each role is given of them.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { checkExport } from "../../cli/admin/ledger-file.js";
import { commitAll, Installation, writeFiles } from "../../scripts/lib/installation.mjs";
import { Team } from "../support/deployments.js";
import { CHANGE, GREEN, standIn } from "../support/stand-in.js";

const GOALS = {
  cache: "Cache 100% of the user_id look-ups",
  near: "Cache 1000 of the userXid and user id look-ups",
  german: "Die STRASSE heißt Übergang",
  greek: "Διόρθωση ΟΔΟΣ και Исправить",
  chinese: "修复登录页面的错误",
  quoted: "Don't read C:\\temp & \u001b[2J\u2028it",
};

let cs, runner;
const [tokens, ids, snapshots] = [{}, {}, {}];
const call = async (who, path, json?) => (await cs.api(path, { token: tokens[who], json })).json();
const nameOf = (id) => Object.keys(ids).find((name) => ids[name] === id);
const list = async (who, query) =>
  (await call(who, `/tasks?${new URLSearchParams(query)}`)).tasks.map(({ id }) => nameOf(id));
const ledger = async (who, query = {}) => (await call(who, `/ledger?${new URLSearchParams(query)}`)).entries;
const as = (who) => ({ env: { COUNTERSIGN_TOKEN: tokens[who] } });

/** The first task of an account is started from a checkout, whose snapshot the others use. */
async function submit(who, repository, name, goal = name) {
  if (snapshots[who]) {
    const task = { goal, gates: [{ argv: ["true"] }] };
    ids[name] = (await call(who, "/tasks", { task, snapshot: snapshots[who] })).id;
    return;
  }
  const cwd = join(cs.caller.folder, repository);
  writeFiles(cwd, { "a.txt": "a\n" });
  const args = ["run", goal, "--gate", "true", "--detach"];
  ids[name] = (await cs.caller.json(args, { cwd: commitAll(cwd), ...as(who) })).id;
  const [{ document }] = await cs.sql("SELECT document FROM task WHERE id = $1", [ids[name]]);
  snapshots[who] = JSON.parse(document).snapshot;
}

async function passGates() {
  const worker = await runner.claim();
  await worker.upload(CHANGE);
  await worker.finish();
  await (await runner.claim()).finish({ gates: [GREEN] });
}

async function approve(who, name) {
  const { binding } = await call(who, `/tasks/${ids[name]}`);
  expect(await call(who, `/tasks/${ids[name]}/approve`, { binding })).toMatchObject({ status: "ok" });
}

beforeAll(async () => {
  cs = await Team.start({ runner: false });
  runner = await standIn(cs);
  const roles = { author: ["web", "member"], maintainer: ["web", "approver"], outsider: ["api", "approver"] };
  for (const [name, [repository, role]] of Object.entries({ ...roles, auditor: ["*", "viewer"] })) {
    await cs.api("/users", { json: { name, grants: [{ repository, role }] } });
    tokens[name] = (await (await cs.api("/tokens", { json: { kind: "user", name } })).json()).token;
  }
  await submit("outsider", "api", "foreign", "Cache the rates");
  await passGates();
  for (const name of ["approved", "waiting"]) {
    await submit("author", "web", name);
    await passGates();
  }
  await approve("maintainer", "approved");
  await submit("author", "web", "asking");
  await (await runner.claim()).finish({ outcome: "question", message: "Which one?" });
  for (const [name, goal] of Object.entries(GOALS)) await submit("author", "web", name, goal);
  await call("author", `/tasks/${ids.near}/cancel`, {});
});
afterAll(async () => {
  await runner?.bus.close();
  await cs?.remove();
});

describe("a search of tasks", () => {
  test.each([
    ["cache", ["near", "cache"]],
    ["LOOK cach", ["near", "cache"]],
    ["100%", ["cache"]],
    ["%", ["cache"]],
    ["user_id", ["cache"]],
    ["straße über", ["german"]],
    ["οδος исправ", ["greek"]],
    ["登录", ["chinese"]],
    ["录登", []],
    ["don't c:\\temp &", ["quoted"]],
    ["cache absent", []],
    ["\u001b", []],
  ])("for %j finds %j", async (q, found) => {
    expect(await list("author", { q })).toEqual(found);
  });

  test("finds the start of an id, a common word on each page, and goals that an earlier release stored", async () => {
    expect(await list("author", { q: ids.greek.slice(0, 8).toUpperCase() })).toEqual(["greek"]);
    expect(await list("author", { q: ids.foreign })).toEqual([]);
    const { tasks, next } = await call("auditor", "/tasks?q=cache&limit=1");
    expect([nameOf(tasks[0].id), await list("auditor", { q: "cache", before: next })]).toEqual([
      "near",
      ["cache", "foreign"],
    ]);
    await cs.sql("UPDATE task SET words = NULL");
    expect(await list("author", { q: "ÜBERGANG" })).toEqual(["german"]);
  });

  test.each([
    ["auditor", { state: "waiting" }, ["waiting", "approved", "foreign"]],
    ["auditor", { status: "cancelled" }, ["near"]],
    ["auditor", { repository: "api" }, ["foreign"]],
    ["auditor", { user: "outsider" }, ["foreign"]],
    ["auditor", { open: true, q: "cache" }, ["cache", "foreign"]],
    ["maintainer", { mine: true }, []],
    ["maintainer", { repository: "api" }, []],
    ["outsider", {}, ["foreign"]],
    ["maintainer", { inbox: true }, ["waiting"]],
    ["author", { inbox: true }, ["asking", "waiting", "approved"]],
    ["outsider", { inbox: true }, ["foreign"]],
    ["auditor", { inbox: true }, []],
  ])("by the %s with %j finds %j", async (who, query, found) => {
    expect(await list(who, query)).toEqual(found);
  });

  test("from the command line takes words and filters, and names a bad flag", async () => {
    const [found, bad] = await Promise.all([
      cs.caller.json(["list", "cache", "the", "--repo", "web", "--open"], as("auditor")),
      cs.caller.json(["list", "--state", "done"], as("auditor")),
    ]);
    expect(found).toMatchObject({ tasks: [{ id: ids.cache }], next: null });
    expect(bad).toMatchObject({ code: 2, message: expect.stringMatching(/^--state: .*queued/) });
  });

  test("pages through tasks of one instant, while more arrive, with none skipped or repeated", async () => {
    await cs.sql("UPDATE task SET created_at = '2020-01-01' WHERE state = 'queued'");
    const all = await list("auditor", {});
    const paged = [];
    for (let before = ""; before !== null;) {
      const page = await call("auditor", `/tasks?limit=2${before && `&before=${before}`}`);
      paged.push(...page.tasks.map(({ id }) => nameOf(id)));
      await submit("author", "web", `late ${paged.length}`);
      before = page.next;
    }
    expect([paged.length, paged]).toEqual([10, all]);
    expect((await cs.api("/tasks?before=yesterday")).status).toBe(400);
  });
});

test("a report counts only the repositories that its reader may see", async () => {
  const seen = async (who) =>
    (await call(who, "/report?by=repository&since=2020-01-01&until=2999-01-01")).rows.map(({ name }) => name);
  expect(await Promise.all(["auditor", "author", "outsider"].map(seen))).toEqual([["api", "web"], ["web"], ["api"]]);
});

describe("the ledger", () => {
  test("gives a narrow role only its tasks' entries", async () => {
    const all = await ledger("auditor");
    expect(all.map(({ seq }) => seq)).toEqual(all.map((_, index) => index + 1));
    expect(await ledger("outsider")).toEqual(all.filter(({ task }) => task === ids.foreign));
    expect(await ledger("outsider", { type: "user_added" })).toEqual([]);
    expect((await cs.api(`/ledger?task=${ids.cache}`, { token: tokens.outsider })).status).toBe(404);
  });

  test("is filtered by type, actor and day, in either order", async () => {
    const all = await ledger("auditor");
    expect(await ledger("auditor", { actor: "maintainer" })).toMatchObject([{ type: "approved", task: ids.approved }]);
    const decisions = all.filter(({ type }) => type === "cancelled" || type === "submitted").reverse();
    const query = { type: "cancelled, submitted", order: "newest", before: decisions[2].seq, limit: 6 };
    expect(await ledger("auditor", query)).toEqual(decisions.slice(3, 9));
    const [since, until] = [all[0], all.at(-1)].map(({ at }) => at.slice(0, 10));
    expect(await ledger("auditor", { since, until })).toEqual(all);
    expect([
      await ledger("auditor", { until: "2020-01-01" }),
      await ledger("auditor", { since: "2999-01-01" }),
    ]).toEqual([[], []]);
  });

  test("says who approved what, and shows a goal as text", async () => {
    const args = ["admin", "ledger", "list", "--type", "approved,submitted", "--since", "7d"];
    const { stdout } = await cs.caller.cli(args, as("author"));
    expect(stdout).toMatch(new RegExp(`approved +${ids.approved} +maintainer +binding=[0-9a-f]{12}`));
    expect(stdout).not.toContain("\u001b");
  });

  test("exports a chain that is checked with no server, and that shows any edit", async () => {
    const file = join(cs.caller.folder, "ledger.jsonl");
    const written = await cs.caller.json(["admin", "ledger", "export", "-o", file], as("auditor"));
    const lines = readFileSync(file, "utf8").trimEnd().split("\n");
    const all = await ledger("auditor");
    expect(lines.map((line) => JSON.parse(line))).toEqual(all);
    expect(all.at(-1)).toMatchObject({
      type: "ledger_exported",
      hash: written.head,
      data: { by: { name: "auditor" } },
    });

    const offline = new Installation({ env: { COUNTERSIGN_URL: "no server" } });
    const checked = await offline.json(["admin", "ledger", "check", "--file", file]).finally(() => offline.remove());
    expect(checked).toMatchObject({ code: 0, whole: true, entries: all.length, head: written.head });

    for (const [edited, why] of [
      [lines.with(4, lines[4].replace('"at":"2', '"at":"1')), "entry 5: it was changed"],
      [lines.toSpliced(4, 1), "entry 5: it was removed"],
      [lines.toSpliced(4, 0, lines[3]), "entry 4: it is repeated"],
      [lines.with(4, lines[4].slice(0, 50)), "entry 5: the line in its place is no entry"],
      [lines.slice(0, -1), "ends before the record of its export"],
      [[], "is no export"],
    ]) {
      writeFileSync(file, edited.join("\n"));
      await expect(checkExport(file)).rejects.toThrow(why);
    }
  });

  test("exports to a pipe what a filter and a role leave, and records nothing that it cannot write", async () => {
    const folder = join(cs.caller.folder, "folder");
    mkdirSync(folder);
    const before = await ledger("auditor", { type: "ledger_exported" });
    const [piped, refused] = await Promise.all([
      cs.caller.cli(["admin", "ledger", "export", "--type", "submitted"], as("outsider")),
      cs.caller.json(["admin", "ledger", "export", "-o", folder], as("outsider")),
    ]);
    expect(refused).toMatchObject({ code: 2, message: expect.stringContaining("not a regular file") });
    writeFileSync(join(folder, "part"), piped.stdout);
    const tasks = [];
    expect(await checkExport(join(folder, "part"), ({ task }) => tasks.push(task))).toMatchObject({ whole: false });
    expect(tasks).toEqual([ids.foreign, null]);
    expect(await ledger("auditor", { type: "ledger_exported" })).toHaveLength(before.length + 1);
  });
});
