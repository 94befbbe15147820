import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test, vi } from "vitest";
import { connect, Failure } from "../../client/index.js";
import { freePort } from "../support/servers.js";

const AT = "2026-01-01T00:00:00.000Z";
const TASK = {
  ...{ version: 1, id: "a1", status: "ok", state: "running", phase: "work", message: "", goal: "g", mode: "lite" },
  ...{ waiting_for: null, binding: null, cost_usd: 0, cost_estimated: false, budget_usd: null, findings: [] },
  ...{ repository: "app", base_commit: null, worker: { route: "r", agent: "command", model: null } },
  ...{ allowed_paths: [], required_gates: [], attempt: 1, revisions: 0, question: null, worker_summary: null },
  ...{ delta: null, files: [], gates: [], approval: null, applied: false, phases: [] },
  ...{ created_by: { kind: "user", name: "owner" }, created_at: AT, updated_at: AT },
};
const frames = (...events) => events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("");
const log = (cursor) => ({ type: "log", cursor, invocation: "i", at: AT, entries: [] });
const task = (state) => ({ type: "task", task: { ...TASK, state } });

/** Answers each request with the next of `replies`. */
async function standIn(...replies) {
  const requests = [];
  const server = createServer((request, reply) => replies[requests.push(request) - 1](reply)).listen(0, "127.0.0.1");
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, "listening");
  return { requests, url: `http://127.0.0.1:${server.address().port}`, token: "dummy" };
}

test("follow carries on from its last log when the stream is cut, or the server restarts", async () => {
  const server = await standIn(
    (reply) => reply.write(frames(log(7), task("running")), () => reply.socket.end()),
    (reply) => reply.end(frames(log(8), { type: "from_a_later_release" }, { type: "server_stopping" })),
    (reply) => reply.end(frames(task("waiting"))),
  );
  const seen = [];
  for await (const event of connect(server).follow("a1")) seen.push(event.cursor ?? event.task.state);
  expect(seen).toEqual([7, "running", 8, "waiting"]);
  expect(server.requests.map(({ url }) => url)).toEqual([0, 7, 8].map((n) => `/v1/tasks/a1/events?logs_after=${n}`));
});

test("wait ends with its signal's reason, with a refusal, and at once if no server ever answered", async () => {
  const stop = new AbortController();
  const server = await standIn(
    (reply) => reply.write(frames(task("running")), () => stop.abort(new Error("enough"))),
    (reply) => reply.end(frames(task("running"))),
    (reply) => reply.writeHead(401).end(JSON.stringify({ status: "needs_context", message: "revoked" })),
  );
  await expect(connect(server).wait("a1", stop)).rejects.toThrow(/^enough$/);
  await expect(connect(server).wait("a1")).rejects.toMatchObject({ status: "needs_context", message: "revoked" });
  const nowhere = connect({ url: `http://127.0.0.1:${await freePort()}`, token: "dummy" });
  await expect(nowhere.wait("a1")).rejects.toMatchObject({ status: "transport_error" });
});

test("a bad argument is named, and nothing is sent", async () => {
  const server = await standIn();
  const client = connect(server);
  await expect(client.cancel("../queue")).rejects.toThrow("id: must be a task's id");
  await expect(client.get(undefined)).rejects.toBeInstanceOf(Failure);
  await expect(client.start({ goal: "g" })).rejects.toThrow(/^repository: /);
  await expect(client.diff(TASK)).rejects.toThrow("had no change");
  await expect(client.diff("a1")).rejects.toThrow("pass the task");
  expect(server.requests).toEqual([]);
  expect(() => connect({ url: "localhost:7420", token: "t" })).toThrow("url: must be an http or https URL");
  expect(() => connect({ ...server, token: "Bearer secret" })).toThrow(/^token: must be one word of ASCII\.$/);
  expect(() => connect({ ...server, fingerprint: "opus" })).toThrow("FAMILY:MODEL:VARIANT");
});

test("the variables' token goes only to their own server, and a fingerprint is declared", async () => {
  const empty = (reply) => reply.end('{"tasks": []}');
  const server = await standIn(empty, empty);
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv("COUNTERSIGN_URL", `${server.url}/behind/a/proxy/`).stubEnv("COUNTERSIGN_TOKEN", "from-variable\n");
  expect(() => connect({ url: server.url })).toThrow("token: must be set");
  await connect().list({ open: true, q: "a b", before: undefined });
  await connect({ ...server, fingerprint: "anthropic:opus:default" }).list();
  expect(server.requests).toMatchObject([
    { url: "/behind/a/proxy/v1/tasks?open=true&q=a+b", headers: { authorization: "Bearer from-variable" } },
    { headers: { authorization: "Bearer dummy", "x-countersign-fingerprint": "anthropic:opus:default" } },
  ]);
});

test("a task with an allowed path in a submodule is refused before it starts, however the path is spelt", async () => {
  const tree = "1".repeat(40);
  const snapshot = { version: 1, repository: "r", base_commit: null, tree, policy_tree: tree, lineage: [] };
  const snapshotted = (reply) => reply.end(JSON.stringify({ snapshot, notes: [], submodules: ["libs/a"] }));
  const server = await standIn(...Array(4).fill(snapshotted), (reply) => reply.end(JSON.stringify(TASK)));
  const start = (allowed_paths) => connect(server).start({ repository: "app", goal: "g", allowed_paths });
  for (const paths of [["src", "libs/a"], ["./libs\\a\\*.c"], "libs/a/"]) {
    await expect(start(paths)).rejects.toThrow("is in the submodule libs/a,");
  }
  expect(await start(["libs/", "libs/ab"])).toMatchObject({ id: "a1" });
});
