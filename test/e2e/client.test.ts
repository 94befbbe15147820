// The built API client, by its package's name, and the examples of docs/api.md.
import { execFile } from "node:child_process";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { connect, Failure } from "../../client/index.js";
import { apiExample } from "../support/api-example.js";
import { register } from "../support/delivery.js";
import { Embedded, HOLD, script } from "../support/deployments.js";
import { read, scratchFolder } from "../support/files.js";
import { GitHubMock } from "../support/forge-mocks.js";

const FILES = { "package.json": '{ "scripts": { "test": "grep -q fixed src/date.txt" } }', "src/date.txt": "wrong\n" };

let forge, app, cs, connection;

beforeAll(async () => {
  forge = await new GitHubMock().start();
  cs = await Embedded.start({
    config: {
      forges: { hosts: [{ url: forge.url, kind: "github" }] },
      default_worker: "fixer",
      routes: { fixer: { agent: "command", command: ["sh", "-c", "echo fixed >src/date.txt"] } },
    },
  });
  app = await register(cs, forge, "app", FILES);
  connection = { url: cs.server.server().url, token: cs.ownerToken() };
});

afterAll(async () => {
  await cs?.remove();
  forge?.stop();
});

async function run(cwd, program, ...args) {
  const env = { PATH: process.env.PATH, COUNTERSIGN_URL: connection.url, COUNTERSIGN_TOKEN: connection.token };
  return (await promisify(execFile)(program, args, { cwd, env })).stdout;
}

test("the manual's example turns a goal into a pull request", async () => {
  const project = scratchFolder();
  mkdirSync(join(project, "node_modules"));
  symlinkSync(process.cwd(), join(project, "node_modules/countersign"));
  writeFileSync(join(project, "example.mjs"), apiExample("js"));
  const printed = await run(project, process.execPath, "example.mjs");
  expect(printed).toContain("-wrong\n+fixed\n");
  expect(printed).toContain(`${forge.url}/acme/app/pull/1\n`);
  const [{ push }] = (await connect(connection).list()).tasks;
  expect(app.git("show", `${push.branch}:src/date.txt`)).toBe("fixed");
});

test("the manual's HTTP example saves the OpenAPI document and follows a task @slow", async () => {
  const folder = scratchFolder();
  const printed = await run(folder, "bash", "-eo", "pipefail", "-c", apiExample("sh"));
  const last = JSON.parse([...printed.matchAll(/^data: (.*)$/gm)].at(-1)[1]);
  expect(last).toMatchObject({ type: "task", task: { waiting_for: "approval" } });
  const { openapi, paths } = JSON.parse(read(folder, "openapi.json"));
  expect(openapi).toMatch(/^3\.1\./);
  expect(paths["/v1/tasks"].post["x-access"]).toBeDefined();
});

test("a task is followed, revised and approved, and an older reading keeps its own diff and binding @slow", async () => {
  const client = connect(connection);
  const request = {
    ...{ repository: "app", ref: "main", worker: "script", idempotency_key: "once" },
    ...{ goal: script("echo working; echo first >new.txt"), gates: [{ argv: "test -f new.txt" }] },
  };
  const { id } = await client.start(request);
  expect((await client.start(request)).id).toBe(id);
  const events = [];
  for await (const event of client.follow(id)) events.push(event);
  expect(JSON.stringify(events.flatMap(({ entries = [] }) => entries))).toContain("working");
  const first = events.at(-1).task;

  await client.revise(id, script("echo second >new.txt"));
  const second = await client.wait(id);
  expect(String(await client.diff(first))).toContain("+first");
  expect(String(await client.diff(second))).toContain("+second");
  await expect(client.approve(id, first.binding)).rejects.toMatchObject({ status: "approval_stale" });
  await client.approve(id, second.binding);
  expect((await client.get(id)).deltas).toEqual([first.delta, second.delta]);

  const file = join(scratchFolder(), "receipt.json");
  writeFileSync(file, JSON.stringify(await client.receipt(id)));
  expect(await cs.json(["verify", file])).toMatchObject({ code: 0 });
});

test("a cancelled task is a result, and a refused request is a Failure that names its cause @slow", async () => {
  const client = connect(connection);
  const { id } = await client.start({ repository: "app", worker: "script", goal: script(HOLD), gates: ["true"] });
  const waited = client.wait(id);
  await client.cancel(id);
  expect(await waited).toMatchObject({ status: "cancelled", state: "ended" });
  expect((await client.list({ status: "cancelled" })).tasks).toMatchObject([{ id }]);

  await expect(client.start({ repository: "other", goal: "g" })).rejects.toThrow("other");
  await expect(client.start({ repository: "app", goal: "g", gatse: [] })).rejects.toThrow("gatse");
  await expect(connect({ ...connection, token: "wrong" }).list()).rejects.toBeInstanceOf(Failure);
});
