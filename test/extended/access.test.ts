// Roles, tokens and sessions on PostgreSQL and NATS, with the test itself in the runners' place.
import { request } from "node:http";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { git, Installation } from "../../scripts/lib/installation.mjs";
import { Embedded, Team } from "../support/deployments.js";
import { buildApi, routeTable, ruleName } from "../support/routes.js";
import { freePort, printed } from "../support/servers.js";
import { CHANGE, GREEN, standIn } from "../support/stand-in.js";

const ROLES = ["viewer", "member", "approver", "admin"];
const [PAYROLL, GOAL] = ["payroll", "Raise every salary"];
const forge = new Installation();
const remotes = forge.folder;
const tokens: Record<string, string> = {};
const snapshots = {};
let cs, fleet, replica, replicaUrl, task;

async function call(token, path, json = undefined, more = {}) {
  const reply = await cs.api(path, { token, json, ...more });
  return { code: reply.status, ...(await reply.json()) };
}
const asOwner = (path, json = undefined) => call(cs.ownerToken(), path, json);

async function account(name, roles, terms = {}) {
  const grants = Object.entries(roles).map(([repository, role]) => ({ repository, role }));
  expect(await asOwner("/users", { name, grants })).toMatchObject({ code: 200 });
  return (tokens[name] = (await asOwner("/tokens", { kind: "user", name, ...terms })).token);
}

const submit = (token, repository, task = {}, more = {}) =>
  call(token, "/tasks", { task: { goal: GOAL, gates: ["true"], ...task }, snapshot: snapshots[repository], ...more });

async function gated(token, repository) {
  const { id } = await submit(token, repository);
  const worker = await fleet.claim();
  await worker.upload(CHANGE);
  await worker.finish();
  await (await fleet.claim()).finish({ gates: [GREEN] });
  const ready = await asOwner(`/tasks/${id}`);
  expect(ready).toMatchObject({ waiting_for: "approval" });
  return ready;
}

/** Cookies and the CSRF token, as a page keeps them. */
async function browser(token = undefined, headers = {}) {
  const jar = new Map();
  const page = {
    csrf: "",
    setCookies: [],
    async call(path, json = undefined, more = {}) {
      const cookie = [...jar].map((pair) => pair.join("=")).join("; ");
      const reply = await cs.api(path, {
        token: "",
        json,
        headers: { cookie, "x-csrf-token": page.csrf, ...headers, ...more },
      });
      page.setCookies = reply.headers.getSetCookie();
      for (const line of page.setCookies) jar.set(...line.split(";")[0].split("="));
      const body = await reply.json();
      page.csrf = body.csrf ?? page.csrf;
      return { code: reply.status, ...body };
    },
    jar,
  };
  await page.call("/session");
  if (token) expect(await page.call("/session", { token })).toMatchObject({ code: 200 });
  return page;
}

beforeAll(async () => {
  const schedules = {
    nightly: { cron: "0 0 1 1 *", repo: PAYROLL, user: "author", budget: 1, task: { goal: GOAL, gates: ["true"] } },
  };
  const config = { schedules, forges: { hosts: [remotes] }, access: { anonymous_requests_per_minute: 100_000 } };
  cs = await Team.start({ runner: false, config });
  const limits = { requests_per_minute: 30, anonymous_requests_per_minute: 30 };
  const { COUNTERSIGN_DATABASE_URL, COUNTERSIGN_NATS_URL } = cs.server.env;
  replica = new Installation({ config: { access: limits }, env: { COUNTERSIGN_DATABASE_URL, COUNTERSIGN_NATS_URL } });
  const port = await freePort();
  replicaUrl = `http://127.0.0.1:${port}`;
  const listening = printed(replica.spawn(["serve", "--port", String(port)]), /Listening on/);
  fleet = await standIn(cs);
  for (const name of [PAYROLL, "website"]) {
    git(remotes, "clone", "--quiet", "--bare", cs.repository({ "a.txt": "a\n" }), `${name}.git`);
    await asOwner("/remotes", { url: join(remotes, `${name}.git`) });
    snapshots[name] = (await asOwner(`/remotes/${name}/snapshots`, {})).snapshot;
  }
  for (const role of ROLES) {
    await account(role, { [PAYROLL]: role });
    await account(`${role}-of-all`, { "*": role });
  }
  await account("author", { [PAYROLL]: "member" });
  await account("outsider", { website: "admin" });
  await account("nobody", {});
  task = await gated(tokens.author, PAYROLL);
  await listening;
});
afterAll(async () => {
  await fleet?.bus.close();
  await replica?.remove();
  await forge.remove();
  await cs?.remove();
});

describe("every route", () => {
  const rank = (role) => ROLES.indexOf(role);
  /** Each caller's role on the task's repository, on every one, and on its best. */
  const CALLERS = [
    { name: "a stranger", anonymous: true },
    { name: "a revoked token", anonymous: true },
    { name: "a runner", runner: true },
    { name: "nobody" },
    { name: "outsider", some: "admin" },
    { name: "author", here: "member", some: "member", author: true },
    ...ROLES.map((role) => ({ name: role, here: role, some: role })),
    ...ROLES.map((role) => ({ name: `${role}-of-all`, here: role, every: role, some: role })),
    { name: "an admin's token for viewing", here: "viewer", every: "viewer", some: "viewer" },
    { name: "an admin's token for another repository", some: "admin" },
    { name: "a viewer's session", here: "viewer", some: "viewer" },
  ];

  function expected(access, { anonymous, runner, here, every, some, author }) {
    if (access === "public") return "allowed";
    if (anonymous || access === "signed") return 401;
    if (access === "runner" || runner) return access === "runner" && runner ? "allowed" : 403;
    if (access === "caller") return "allowed";
    const { role, own = role, of } = access === "admin" ? { role: "admin", of: "every" } : access;
    const held = { every, some, task: here, remote: here }[of];
    if (!held && (of === "task" || of === "remote")) return "hidden";
    return rank(held) >= rank(author && of === "task" ? own : role) ? "allowed" : 403;
  }

  let routes, session;
  beforeAll(async () => {
    routes = await routeTable();
    const mint = (terms) => asOwner("/tokens", { kind: "user", name: "admin-of-all", ...terms });
    const revoked = await mint({});
    await asOwner(`/tokens/${revoked.id}/revoke`, {});
    session = await browser(tokens.viewer);
    Object.assign(tokens, {
      "a revoked token": revoked.token,
      "a runner": fleet.token,
      "an admin's token for viewing": (await mint({ scope: "viewer" })).token,
      "an admin's token for another repository": (await mint({ repositories: ["website"] })).token,
    });
  });

  test("declares the rule that is written down for it", async () => {
    const lines = routes
      .filter(({ method }) => method !== "HEAD")
      .map(({ method, url, access }) => `${url} ${method}: ${ruleName(access)}`);
    await expect(`${lines.sort().join("\n")}\n`).toMatchFileSnapshot("../fixtures/routes.txt");
  });

  test("or the server does not start", async () => {
    const api = await buildApi();
    expect(() => api.get("/v1/new", () => "")).toThrow("/v1/new does not declare its access");
  });

  test.each(CALLERS)("answers $name as its rule says", async (caller) => {
    const token = tokens[caller.name];
    const cookie = [...session.jar].map((pair) => pair.join("=")).join("; ");
    const credential = caller.name.endsWith("session")
      ? { cookie, "x-csrf-token": session.csrf }
      : token && { authorization: `Bearer ${token}` };
    const tried = routes.filter(({ method }) => method === "GET" || method === "POST");
    expect(tried.length).toBeGreaterThan(70);
    const outcomes = await Promise.all(
      tried.map(async ({ method, url, access }) => {
        const path = url
          .replace(":id", task.id)
          .replace(":name", PAYROLL)
          .replace(/:\w+|\*/, "x");
        const query = url === "/v1/report" ? "?by=repository&since=2000-01-01&until=2100-01-01" : "";
        // A body that cannot be read gets a 400 once its sender is let in, so that nothing is changed.
        const reply = await fetch(`${cs.server.server().url}${path}${query}`, {
          method,
          redirect: "manual",
          body: method === "POST" ? "{" : undefined,
          headers: { ...credential, ...(method === "POST" && { "content-type": "application/json" }) },
        });
        const body = await reply.text();
        const hidden = reply.status === 404 && /No task's id starts|No repository is registered/.test(body);
        const refused = [401, 403].includes(reply.status) || reply.status >= 500;
        const told = caller.here
          ? []
          : [task.id, GOAL, PAYROLL, "nightly"].filter((secret) => !path.includes(secret) && body.includes(secret));
        return [
          [`${method} ${url}`, hidden ? "hidden" : refused ? reply.status : "allowed", told],
          [`${method} ${url}`, expected(access, caller), []],
        ];
      }),
    );
    expect(outcomes.map(([seen]) => seen)).toEqual(outcomes.map(([, wanted]) => wanted));
  });
});

describe("knowing an id or a hash", () => {
  const unseen = { code: 404, message: expect.stringContaining("No task's id starts") };

  test("starts no task on another's snapshot, trees or task", async () => {
    const { outsider } = tokens;
    expect(await submit(outsider, PAYROLL)).toMatchObject({ code: 404 });
    const batch = { separate: true, tasks: [{ name: "a", goal: "x", gates: ["true"], snapshot: snapshots[PAYROLL] }] };
    expect(await submit(outsider, "website", {}, { batch })).toMatchObject({ code: 404 });
    expect(await submit(outsider, "website", { from: task.id })).toMatchObject(unseen);
    const inBatch = { tasks: [{ name: "a", goal: "x", gates: ["true"], from: task.id }] };
    expect(await submit(outsider, "website", {}, { batch: inBatch })).toMatchObject(unseen);

    const { tree } = snapshots[PAYROLL];
    const own = await call(outsider, "/repositories", { key: "0".repeat(64), name: "/home/website", trees: [tree] });
    expect(own).toMatchObject({ code: 200, known_trees: [] });
    const snapshot = { ...snapshots[PAYROLL], repository: own.id };
    expect((await submit(outsider, "website", {}, { snapshot })).message).toContain("has not been uploaded");
    expect(
      await call(outsider, "/repositories", { key: "0".repeat(64), name: `/home/${PAYROLL}`, trees: [] }),
    ).toMatchObject({ code: 403 });
  });

  test("stacks nothing on it, and reads none of it in the ledger or over MCP", async () => {
    const own = await gated(tokens.outsider, "website");
    for (const onto of [{ on: task.id }, { snapshot: snapshots.website, under: [task.id] }]) {
      expect(await call(tokens.outsider, `/tasks/${own.id}/refresh`, onto)).toMatchObject(unseen);
    }
    expect(await call(tokens.outsider, `/ledger?task=${task.id}`)).toMatchObject(unseen);
    const read = async (token) => {
      const params = { name: "read", arguments: { id: task.id } };
      const reply = await fetch(`${cs.server.server().url}/mcp`, {
        method: "POST",
        headers: {
          authorization: `Bearer ${token}`,
          "content-type": "application/json",
          accept: "application/json, text/event-stream",
        },
        body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params }),
      });
      return reply.text();
    };
    expect(await read(tokens.viewer)).toContain("a.txt");
    expect(await read(tokens.outsider)).toContain("No task's id starts");
  });

  test("a member cannot pass a task off as a canary, nor learn another's schedule", async () => {
    const posed = await submit(tokens.author, PAYROLL, {}, { purpose: "canary" });
    expect(posed).toMatchObject({ code: 400, message: expect.stringContaining("/v1/canaries") });
    const run = await call(tokens.outsider, "/schedules/x/run", {});
    expect(run).toEqual({ code: 404, status: "needs_context", message: 'You have no schedule "x".' });
    expect(await asOwner("/tokens", { kind: "user", name: "admin", repositories: [] })).toMatchObject({ code: 400 });
  });

  test("a batch over two repositories is seen only by those who see both", async () => {
    const batch = { separate: true, tasks: [{ name: "a", goal: GOAL, gates: ["true"], snapshot: snapshots[PAYROLL] }] };
    const { id } = await submit(tokens["approver-of-all"], "website", {}, { batch });
    await asOwner(`/tasks/${id}/cancel`, {});
    expect(await call(tokens.outsider, `/tasks/${id}`)).toMatchObject(unseen);
    expect(JSON.stringify(await call(tokens.outsider, "/tasks"))).not.toContain(id);
    expect(await call(tokens["viewer-of-all"], `/tasks/${id}`)).toMatchObject({ code: 200, allowed: [] });
  });

  test("a change that was approved for one repository goes to another only through that one's approver", async () => {
    const both = await account("both", { website: "approver", [PAYROLL]: "member" });
    const { id, binding } = await gated(both, "website");
    expect(await call(both, `/tasks/${id}/approve`, { binding })).toMatchObject({ waiting_for: "apply" });
    expect(await call(both, `/tasks/${id}/push`, { repository: PAYROLL })).toMatchObject({
      code: 403,
      message: expect.stringContaining(`approver on ${PAYROLL}, and both is a member`),
    });
    expect(await call(both, `/tasks/${id}/push`, {})).toMatchObject({ code: 200 });
  });
});

describe("a token", () => {
  test("is refused by every replica once it is revoked or has expired, with the sessions made from it", async () => {
    const token = await account("leaver", { "*": "viewer" }, { expires_in_seconds: 600 });
    const page = await browser(token);
    const { token: id, expires_at } = await call(token, "/me", undefined, { url: replicaUrl });
    expect(await page.call("/me")).toMatchObject({ name: "leaver", expires_at });
    const asked = await cs.server.json(["admin", "token", "revoke", token]);
    expect(asked).toMatchObject({ code: 2, message: expect.stringMatching(/of the user leaver, and 1 more .*--yes/s) });
    expect(await call(token, "/me")).toMatchObject({ code: 200 });
    expect(await cs.server.json(["admin", "token", "revoke", id, "--yes"])).toMatchObject({ code: 0 });
    expect(await call(token, "/me", undefined, { url: replicaUrl })).toMatchObject({ code: 401 });
    expect(await page.call("/me")).toMatchObject({ code: 401 });

    const brief = await asOwner("/tokens", { kind: "user", name: "leaver", expires_in_seconds: 600 });
    expect(await call(brief.token, "/me")).toMatchObject({ code: 200 });
    await cs.sql("UPDATE token SET expires_at = now() WHERE starts_with(sha256, $1)", [brief.id]);
    expect(await call(brief.token, "/me")).toMatchObject({ code: 401 });
    const { tokens: listed } = await asOwner("/tokens?name=leaver&all=true");
    expect(listed.map(({ state }) => state)).toEqual(["expired", "revoked", "revoked"]);
  });

  test("loses an open event stream when its role is taken away", async () => {
    const token = await account("watcher", { [PAYROLL]: "viewer" });
    const { id } = await submit(tokens.author, PAYROLL);
    const stream = await cs.api(`/tasks/${id}/events?logs_after=0`, { token });
    await asOwner("/users/watcher/grants", { repositories: [PAYROLL], role: null });
    const { lease } = await fleet.claim();
    const batch = { version: 1, entries: [{ kind: "message", text: "for members only" }] };
    expect(await fleet.ask({ type: "log", lease, sequence: 0, batch })).toMatchObject({ type: "ok" });
    const events = await stream.text();
    expect(events).toContain(id);
    expect(events).not.toContain("for members only");
    await asOwner(`/tasks/${id}/cancel`, {});
  });

  test("of a runner stops at once, and its work is queued again", async () => {
    const made = await asOwner("/tokens", { kind: "runner", name: "stolen" });
    const { id } = await submit(tokens.author, PAYROLL);
    await fleet.ask({ type: "claim", instance: "i", boot: "b", lease: "taken" }, made.token);
    const manifest = async () =>
      (
        await call(made.token, "/lease/manifest", undefined, {
          url: replicaUrl,
          headers: { "x-countersign-lease": "taken" },
        })
      ).code;
    expect(await manifest()).toBe(200);
    await asOwner(`/tokens/${made.id}/revoke`, {});
    expect([401, 410]).toContain(await manifest());
    expect(await fleet.ask({ type: "heartbeat", lease: "taken" }, made.token)).toMatchObject({ type: "refused" });
    expect(await asOwner(`/tasks/${id}`)).toMatchObject({ state: "queued", attempt: 1 });
    await asOwner(`/tasks/${id}/cancel`, {});
  });

  test("of a service account starts a task with no fingerprint, and signs no browser in", async () => {
    const { token } = await cs.server.json([
      "admin",
      "token",
      "create",
      "ci",
      "--kind",
      "service",
      "--repo",
      PAYROLL,
      "--expires",
      "90d",
    ]);
    const started = await submit(token, PAYROLL);
    expect(started).toMatchObject({ code: 200, created_by: { kind: "agent", name: "ci", service: true } });
    await call(token, `/tasks/${started.id}/cancel`, {});
    expect(await submit(token, "website")).toMatchObject({ code: 404 });
    expect(await (await browser()).call("/session", { token })).toMatchObject({ code: 403 });
    expect((await asOwner("/tokens", { kind: "user", name: "ci" })).message).toContain("--kind service");
  });

  test("is limited in rate, as is an address with none, and a body in size", async () => {
    const token = await account("eager", {});
    for (const each of [token, "cst_guess"]) {
      const replies = await Promise.all(
        Array.from({ length: 40 }, () => cs.api("/me", { token: each, url: replicaUrl })),
      );
      const refused = replies.filter(({ status }) => status === 429);
      expect(refused.length).toBeGreaterThanOrEqual(10);
      expect(Number(refused[0].headers.get("retry-after"))).toBeGreaterThan(0);
      expect(await refused[0].json()).toMatchObject({
        status: "transport_error",
        message: expect.stringContaining("requests_per_minute"),
      });
    }
    expect(await call(tokens.viewer, "/me", undefined, { url: replicaUrl })).toMatchObject({ code: 200 });
    expect(await call("", "/session", { token: "x".repeat(2000) })).toMatchObject({ code: 413 });
  });
});

describe("a browser", () => {
  test("gets a cookie that scripts cannot read, and changes nothing without its own session's CSRF token", async () => {
    const page = await browser(tokens.approver);
    expect(page.setCookies.join()).toMatch(
      /^countersign_\d+=cst_[^;]+; Path=\/; Expires=[^;]+; HttpOnly; SameSite=Lax/,
    );
    const approve = (headers) => page.call(`/tasks/${task.id}/approve`, { binding: "stale" }, headers);
    expect(await approve({})).toMatchObject({ status: "approval_stale" });
    expect(await approve({ "x-csrf-token": "" })).toMatchObject({ code: 403 });
    expect(await approve({ origin: "http://127.0.0.1:1" })).toMatchObject({ code: 403 });
    expect(await approve({ origin: "null" })).toMatchObject({ code: 403 });
    const other = await browser(tokens.viewer);
    page.jar.set("countersign_csrf", other.jar.get("countersign_csrf"));
    expect(await approve({ "x-csrf-token": other.csrf })).toMatchObject({ code: 403 });
    expect(await call("", "/session", { token: tokens.viewer })).toMatchObject({ code: 403 });
  });

  test("spends a ticket once, and its cookie is no API token, nor any use after it signs out", async () => {
    const ticket = (await call(tokens.viewer, "/tickets", {})).url.split("#ticket=")[1];
    expect(await call(ticket, "/me")).toMatchObject({ code: 401 });
    const page = await browser(ticket);
    expect(await (await browser()).call("/session", { token: ticket })).toMatchObject({ code: 401 });
    const [name, session] = [...page.jar].find(([, value]) => value.startsWith("cst_"));
    expect(await call(session, "/me")).toMatchObject({ code: 401 });
    expect(await page.call("/session/end", {})).toMatchObject({ code: 200 });
    page.jar.set(name, session);
    expect(await page.call("/me")).toMatchObject({ code: 401 });
    expect(await call(tokens.viewer, "/me")).toMatchObject({ code: 200 });
  });

  test("cannot reach an embedded server under another name", async () => {
    const embedded = await Embedded.start({ config: { public_url: "https://laptop.example" } });
    const ask = (headers) =>
      new Promise((resolve, reject) => {
        const authorization = `Bearer ${embedded.ownerToken()}`;
        request(`${embedded.server.server().url}/v1/session`, { headers: { authorization, ...headers } }, (reply) =>
          resolve(reply.resume()),
        )
          .on("error", reject)
          .end();
      });
    try {
      expect(await ask({ host: "rebound.example" })).toMatchObject({ statusCode: 403 });
      expect(await ask({ host: "localhost", origin: "https://page.example" })).toMatchObject({ statusCode: 403 });
      const { statusCode, headers } = await ask({ host: "laptop.example", origin: "https://laptop.example" });
      expect(statusCode).toBe(200);
      expect(headers["set-cookie"][0]).toContain("; Secure");
      expect(headers["content-security-policy"]).toMatch(/^default-src 'none';script-src 'self';/);
    } finally {
      await embedded.remove();
    }
  });
});

test("a first admin adds, promotes and disables a user, and the ledger says who did", async () => {
  const { token } = await cs.server.json(["admin", "bootstrap", "operator"]);
  const operator = new Installation({ env: { COUNTERSIGN_URL: cs.server.server().url, COUNTERSIGN_TOKEN: token } });
  const admin = (...args) => operator.json(["admin", ...args]);
  const before = (await asOwner("/ledger/check")).entries;
  expect((await admin("user", "add", "intern", "--repo", "website")).message).toContain("member on website");
  const intern = (await admin("token", "create", "intern")).token;
  expect(await call(intern, "/me")).toMatchObject({ grants: [{ repository: "website", role: "member" }] });

  const grant = (repository) =>
    call(tokens.outsider, "/users/intern/grants", { repositories: [repository], role: "approver" });
  expect([(await grant("*")).code, (await grant(PAYROLL)).code, (await grant("website")).code]).toEqual([
    403, 403, 200,
  ]);
  expect(await admin("user", "disable", "intern")).toMatchObject({
    code: 2,
    message: expect.stringContaining("1 live token"),
  });
  expect(await admin("user", "disable", "intern", "--yes")).toMatchObject({ code: 0, user: { disabled: true } });
  expect(await call(token, "/tokens", { kind: "user", name: "intern" })).toMatchObject({ code: 400 });
  await call(token, "/users/intern/enable", {});
  expect(await call(intern, "/me")).toMatchObject({ code: 401 });

  expect(await call(token, "/users/owner/disable", {})).toMatchObject({ code: 400 });
  expect(await asOwner("/session/end", {})).toMatchObject({ code: 400 });
  const { entries } = await asOwner(`/ledger?after=${before}`);
  expect(entries.map(({ type, data }) => `${type} ${data.by.name}`)).toEqual([
    "user_added operator",
    "token_created operator",
    "role_set outsider",
    "user_disabled operator",
    "user_enabled operator",
  ]);
  await operator.remove();
});
