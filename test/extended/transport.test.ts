// A team with TLS on both ways in, a key for each runner, and two replicas.
import { once } from "node:events";
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { connect } from "nats";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { Vault } from "../../control-plane/remotes/vault.js";
import { inboxOf, REQUEST_SUBJECT } from "../../proto/bus/nats-access.js";
import { NatsBus, WORK_STREAM } from "../../proto/bus/nats.js";
import { nkeyOf } from "../../proto/bus/nkey.js";
import { sha256 } from "../../proto/hash.js";
import { send } from "../../proto/http.js";
import { Installation } from "../../scripts/lib/installation.mjs";
import { createAuthority } from "../support/certificates.js";
import { Embedded, HOLD, SCRIPT_ROUTE, Team } from "../support/deployments.js";
import { end, freePort, printed, startNats, startPostgres } from "../support/servers.js";
import { CHANGE, GREEN, result } from "../support/stand-in.js";

const KEY = "sk-provider-0123456789";
const SEALING_KEY = "sealing-key-".repeat(3);
const PASSWORD = 'p@ss "$wörd\\ 1';
const authority = createAuthority();
const ca = readFileSync(authority.file, "utf8");
const pair = authority.issue("server");
// By default NATS allows two seconds for a handshake, which a busy machine can miss.
const NATS_TLS = `tls { cert_file: "${pair.cert_file}", key_file: "${pair.key_file}", timeout: 60 }\n`;

const cs = new Team();
let repository, replica, replicaProcess, token, natsUrl;

const newRunner = async (name) => (await (await cs.api("/tokens", { json: { kind: "runner", name } })).json()).token;

async function configureNats() {
  const file = join(cs.server.folder, "countersign.conf");
  const { stderr } = await cs.server.cli(["admin", "nats-config", "--output", file]);
  expect(statSync(file).mode & 0o777).toBe(0o600);
  await cs.nats.reload(NATS_TLS + readFileSync(file, "utf8"));
  return stderr;
}

beforeAll(async () => {
  const shared = `authorization { user: fleet, password: ${JSON.stringify(PASSWORD)} }`;
  [cs.postgres, cs.nats, cs.port] = await Promise.all([startPostgres(), startNats(NATS_TLS + shared), freePort()]);
  natsUrl = `tls://${cs.nats.address}`;
  const trust = { COUNTERSIGN_CA_FILE: authority.file };
  const config = {
    tls: pair,
    providers: { p: { protocol: "anthropic", base_url: "http://127.0.0.1", key_file: "key" } },
    routes: { script: SCRIPT_ROUTE },
    // Longer than any test, so that only a signal can tell a runner that its task is cancelled.
    fleet: { lease_seconds: 3600 },
  };
  const env = {
    ...trust,
    COUNTERSIGN_NATS_URL: `tls://fleet:${encodeURIComponent(PASSWORD)}@${cs.nats.address}`,
    COUNTERSIGN_DATABASE_URL: cs.postgres.url,
    COUNTERSIGN_SECRET_KEY: SEALING_KEY,
  };
  [cs.server, replica] = [new Installation({ config, env }), new Installation({ config, env })];
  for (const { home } of [cs.server, replica]) writeFileSync(join(home, "key"), KEY);
  replicaProcess = replica.spawn(["serve"]);
  await Promise.all([cs.startServer(), printed(replicaProcess, /Listening on/)]);

  const remote = { ...trust, COUNTERSIGN_URL: `https://127.0.0.1:${cs.port}` };
  token = await newRunner("runner-1");
  cs.runner = new Installation({ env: { ...remote, COUNTERSIGN_NATS_URL: natsUrl, COUNTERSIGN_TOKEN: token } });
  cs.caller = new Installation({ env: { ...remote, COUNTERSIGN_TOKEN: cs.ownerToken() } });
  repository = cs.repository({ "a.txt": "a\n" });
  await configureNats();
});

afterAll(async () => {
  await end(replicaProcess);
  await Promise.all([cs.remove(), replica.remove()]);
  authority.remove();
});

describe("masking", () => {
  let bus;
  beforeAll(async () => {
    bus = await NatsBus.connect(natsUrl, { runner: true, token, ca });
    return () => bus.close();
  });

  async function claim(lease) {
    const ask = (request) => bus.request({ version: 1, token, request: { lease, ...request } });
    expect(await ask({ type: "claim", instance: "test", boot: "first" })).toMatchObject({ type: "claimed" });
    const say = (sequence, text) =>
      ask({ type: "log", sequence, batch: { version: 1, entries: [{ kind: "output", text }] } });
    return { say, finish: (fields) => ask({ type: "result", result: result(fields) }) };
  }

  async function stored(id) {
    const rows = await cs.sql("SELECT document FROM log_batch WHERE task_id = $1 ORDER BY id", [id]);
    return rows.flatMap(({ document }) => JSON.parse(document).entries.map((entry) => entry.text)).join("");
  }

  test("secrets are masked across repeated batches on two replicas, and in results, and each log ends whole", async () => {
    const { id } = await cs.run(repository, "true", "--detach");
    // Neither was there when the replicas started.
    const [rotated, forge] = ["sk-rotated-0123456789", "forge-token-0123456789"];
    for (const { home } of [cs.server, replica]) writeFileSync(join(home, "key"), rotated);
    await cs.sql(
      "INSERT INTO remote (id, url, credential, added_by_id, added_at) SELECT id, 'url', $1, owner_id, now() FROM repository",
      [new Vault(cs.server.home, SEALING_KEY).seal({ token: forge }, "url")],
    );

    const worker = await claim("worker");
    const chunks = `${KEY} ${rotated}\n${forge} ${token} ${PASSWORD} ends in sk-prov`.match(/[^]{1,5}/g);
    for (const [sequence, chunk] of chunks.entries()) {
      await Promise.all([worker.say(sequence, chunk), worker.say(sequence, chunk)]);
      await worker.say(0, chunks[0]);
    }
    const headers = { "x-countersign-lease": "worker", "content-type": "application/octet-stream" };
    await cs.api("/lease/delta", { token, method: "POST", body: CHANGE, headers });
    await worker.finish({ message: `I found ${KEY}.` });
    const whole = "[secret] [secret]\n[secret] [secret] [secret] ends in sk-prov";
    expect(await stored(id)).toBe(whole);

    const verifier = await claim("verifier");
    await verifier.finish({ gates: [{ ...GREEN, outcome: "failed", exit_code: 1, output: `bad ${forge}` }] });
    const results = await cs.sql("SELECT result FROM invocation WHERE result IS NOT NULL ORDER BY queued_at");
    expect(results.map((row) => JSON.parse(row.result))).toMatchObject([
      { message: "I found [secret]." },
      { gates: [{ output: "bad [secret]" }] },
    ]);

    await (await claim("again")).say(0, " and in cst_");
    expect(await stored(id)).toBe(`${whole} and in `);
    await cs.api(`/tasks/${id}/cancel`, { json: {} });
    await expect.poll(() => stored(id)).toBe(`${whole} and in cst_`);
    expect(await cs.sql("SELECT * FROM log_tail")).toEqual([]);
    await cs.sql("DELETE FROM remote");
  });
});

test("a runner's key lets it ask the control plane, and nothing else", async () => {
  const key = nkeyOf(token);
  const nats = await connect({
    servers: cs.nats.address,
    tls: { ca, host: "127.0.0.1" },
    inboxPrefix: inboxOf(key.publicKey),
    authenticator: (nonce) => ({ nkey: key.publicKey, sig: key.sign(nonce) }),
  });
  onTestFinished(() => nats.close());
  const refused = [];
  void (async () => {
    for await (const { permissionContext } of nats.status()) {
      if (permissionContext) refused.push(permissionContext.subject);
    }
  })();
  const other = `${inboxOf(nkeyOf("another").publicKey)}.reply`;
  const reads = [">", "_INBOX.>", other, REQUEST_SUBJECT, "countersign.v1.next", "countersign.v1.task_changed.*"];
  const writes = [
    other,
    ...["revoked.id", "task_changed.id", "work.id", "roll_call"].map((name) => `countersign.v1.${name}`),
    ...["DELETE", "PURGE", "UPDATE"].map((verb) => `$JS.API.STREAM.${verb}.${WORK_STREAM}`),
    `$JS.API.CONSUMER.MSG.NEXT.${WORK_STREAM}.runners`,
  ];
  for (const subject of reads) nats.subscribe(subject, { callback() {} });
  nats.subscribe(REQUEST_SUBJECT, { queue: "control-plane", callback() {} });
  for (const subject of writes) nats.publish(subject, "{}");
  await expect.poll(() => refused).toEqual([...reads, REQUEST_SUBJECT, ...writes]);

  // Nor does the control plane reply anywhere but to an inbox. A message that it cannot read is otherwise refused at once.
  const signals = nats.subscribe("countersign.v1.revoked.id");
  nats.publish(REQUEST_SUBJECT, "{}", { reply: "countersign.v1.revoked.id" });
  for (let asked = 0; asked < 20; asked++) {
    expect((await nats.request(REQUEST_SUBJECT, "{}", { timeout: 20_000 })).json()).toMatchObject({ type: "refused" });
  }
  expect(signals.getReceived()).toBe(0);
});

test("NATS is refused without its authority, or with a wrong password", async () => {
  await expect(NatsBus.connect(natsUrl)).rejects.toThrow("set COUNTERSIGN_CA_FILE");
  await expect(NatsBus.connect(`tls://fleet:wrong@${cs.nats.address}`, { ca })).rejects.toThrow(
    "Next: correct the user",
  );
});

test("with its own key and TLS, a runner does a task, answers a roll call, hears a cancel, and stops when its key goes", async () => {
  await cs.startRunner();
  const server = await NatsBus.connect(cs.server.env.COUNTERSIGN_NATS_URL, { ca });
  onTestFinished(() => server.close());
  const [task, runners] = await Promise.all([cs.run(repository, `echo ${KEY} | tee a.txt`), server.rollCall()]);
  expect(task, task.message).toMatchObject({ waiting_for: "approval" });
  expect(runners).toMatchObject([{ checks: expect.arrayContaining([expect.objectContaining({ check: "engine" })]) }]);
  await cs.logged(task.id, "[secret]\n");
  expect((await cs.caller.cli(["diff", task.id])).stdout).toContain(`+${KEY}`);

  const held = await cs.run(repository, HOLD, "--detach");
  await cs.logged(held.id, "started");
  await cs.api(`/tasks/${held.id}/cancel`, { json: {} });
  await cs.noContainerLeft();

  const exited = once(cs.runnerProcess, "close");
  await cs.nats.reload(`${NATS_TLS}authorization { users: [{ user: fleet, password: ${JSON.stringify(PASSWORD)} }] }`);
  expect(await exited).toEqual([2, null]);
  expect(cs.runnerProcess.printed).toMatch(/refused this runner's key.*\nNext: .*countersign admin nats-config/);
});

test("an older token gets its key when its runner is refused, and a revoked one is left out @slow", async () => {
  const older = `cst_${"x".repeat(43)}`;
  await cs.sql("UPDATE token SET sha256 = $1, nats_key = NULL WHERE sha256 = $2", [
    sha256(older),
    sha256(await newRunner("older")),
  ]);
  expect(await configureNats()).toContain("older is left out");
  const start = () => cs.runner.json(["runner"], { env: { COUNTERSIGN_TOKEN: older } });
  expect(await start()).toMatchObject({ code: 2, message: expect.stringContaining("does not list this token") });
  expect(await configureNats()).toBe("");
  await (await NatsBus.connect(natsUrl, { runner: true, token: older, ca })).close();

  await cs.api(`/tokens/${sha256(older).slice(0, 12)}/revoke`, { json: {} });
  await cs.nats.reload(NATS_TLS + (await cs.server.cli(["admin", "nats-config"])).stdout);
  expect(await start()).toMatchObject({ code: 2, message: expect.stringContaining("expired or been revoked") });
});

async function waitOverMcp(url, owner, agent?) {
  const headers = {
    authorization: `Bearer ${owner}`,
    "content-type": "application/json",
    accept: "application/json, text/event-stream",
  };
  const params = { name: "wait", arguments: { ids: ["0123abcd"] } };
  const body = Buffer.from(JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params }));
  return text(await send(new URL(`${url}/mcp`), { method: "POST", headers, body, agent }));
}

test("/mcp reaches its own API when it is called over TLS", async () => {
  const agent = new (await import("node:https")).Agent({ ca });
  expect(await waitOverMcp(`https://127.0.0.1:${cs.port}`, cs.ownerToken(), agent)).toMatch(/no task/i);
});

test("an embedded server with TLS needs no authority for its own commands and runner @slow", async () => {
  const embedded = await Embedded.start({ config: { tls: pair } });
  onTestFinished(() => embedded.remove());
  const task = await embedded.run(embedded.repository({ "a.txt": "a\n" }), "echo b >a.txt");
  expect(task, task.message).toMatchObject({ waiting_for: "approval" });
});

test("serve names the console, and warns of an address that is not loopback's @slow", async () => {
  const config = { public_url: "http://localhost:8080" };
  const { COUNTERSIGN_DATABASE_URL, COUNTERSIGN_SECRET_KEY } = cs.server.env;
  const server = new Installation({ config, env: { COUNTERSIGN_DATABASE_URL, COUNTERSIGN_SECRET_KEY } });
  onTestFinished(() => server.remove());
  // The system takes it for 127.0.0.1, and the server does not.
  const child = server.spawn(["serve", "--host", "127.1"]);
  await printed(child, /^(?=[^]*The console is at http:\/\/localhost:8080\/)(?=[^]*it has no TLS)/);
  expect(await server.json(["list"])).toMatchObject({ code: 0 });
});
