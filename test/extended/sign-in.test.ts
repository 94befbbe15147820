// OIDC against a real provider on two replicas, and the CLI's login, contexts and open.
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { Installation } from "../../scripts/lib/installation.mjs";
import { Team } from "../support/deployments.js";
import { Caller, idIn, model } from "../support/mcp.mjs";
import { startOidc, Visitor } from "../support/oidc.js";
import { end, printed } from "../support/servers.js";

const web = { groups: ["web"] };
const named = (preferred_username) => ({ ...web, preferred_username });
let team, provider, url, second, secondProcess, secondUrl;
let log = "";

beforeAll(async () => {
  const accounts = { engineer: web, mover: web, leaver: web, guesser: web, outsider: { groups: ["sales"] } };
  provider = await startOidc(accounts, { thin: true });
  const oidc = {
    ...provider.config,
    groups: { web: "member", leads: ["viewer", { role: "approver", repositories: "site" }] },
    link: { maintainer: "maintainer@example.com", auditor: "sub:audit-2" },
  };
  team = await Team.start({ config: { oidc }, env: provider.env, runner: false });
  team.serverProcess.stderr.on("data", (chunk) => (log += chunk));
  url = team.caller.env.COUNTERSIGN_URL;
  const { COUNTERSIGN_DATABASE_URL, COUNTERSIGN_NATS_URL } = team.server.env;
  const env = { ...provider.env, COUNTERSIGN_DATABASE_URL, COUNTERSIGN_NATS_URL };
  second = new Installation({ config: { oidc, public_url: url }, env });
  secondProcess = second.spawn(["serve", "--port", "0"]);
  secondUrl = (await printed(secondProcess, /Listening on (http:\/\/[\d.]+:\d+)/))[1];
});

afterAll(async () => {
  await end(secondProcess);
  await Promise.all([second?.remove(), team?.remove(), provider?.stop()]);
});

async function signIn(login, claims?) {
  if (claims) provider.accounts[login] = claims;
  const browser = new Visitor(url);
  const path = await browser.signIn(login);
  return { browser, error: /sign_in_error=(\w+)/.exec(path)?.[1], me: (await browser.session()).me };
}

describe("OIDC", () => {
  test("a sign-in begun on one replica ends on the other, at the page that was asked for", async () => {
    const browser = new Visitor(url);
    const callback = await browser.authorize("engineer", "/tasks/abc?tab=diff");
    browser.url = secondUrl;
    expect(await browser.follow(callback.replace(url, secondUrl))).toBe("/tasks/abc?tab=diff");
    const grants = [{ repository: "*", role: "member" }];
    expect((await browser.session()).me).toMatchObject({ kind: "user", name: "engineer", grants });
  });

  test("a wrong state, another browser, a replay and a denial sign nobody in", async () => {
    const [browser, other] = [new Visitor(url), new Visitor(url)];
    const callback = await browser.authorize("engineer");
    expect(await browser.follow(callback.replace("state=", "state=x"))).toBe("/?sign_in_error=expired");
    expect(await other.follow(callback)).toBe("/?sign_in_error=expired");
    other.cookies = new Map(browser.cookies);
    expect(await browser.follow(callback)).toBe("/");
    expect(await other.follow(callback)).toBe("/?sign_in_error=expired");
    expect((await other.session()).me).toBeNull();
    expect(await signIn(undefined)).toMatchObject({ error: "denied", me: null });
  });

  test("next cannot lead to another site", async () => {
    for (const next of ["https://a.invalid/", "//a.invalid", "/\\a.invalid", "/.//a.invalid", "/\t/a.invalid"]) {
      expect(await new Visitor(url).signIn("engineer", next), next).toBe("/");
    }
  });

  test("each sign-in replaces the roles, even one that is refused, and the ledger has each change", async () => {
    const { browser } = await signIn("mover");
    await signIn("mover");
    expect((await signIn("mover", { groups: "leads" })).me.grants).toEqual([
      { repository: "*", role: "viewer" },
      { repository: "site", role: "approver" },
    ]);
    expect(await signIn("mover", { groups: [] })).toMatchObject({ error: "no_role", me: null });
    expect((await browser.session()).me.grants).toEqual([]);
    const entries = (await team.sql("SELECT document FROM ledger_entry ORDER BY seq")).map((row) =>
      JSON.parse(row.document),
    );
    const changes = entries.filter(({ type, data }) => type === "roles_synced" && data.user.name === "mover");
    expect(changes.map(({ data }) => data.grants.length)).toEqual([1, 2, 0]);
  });

  test("a stranger gets no account, a disabled one no session, and the log says why", async () => {
    expect(await signIn("outsider")).toMatchObject({ error: "no_role", me: null });
    expect(await team.sql("SELECT 1 FROM principal WHERE name = 'outsider'")).toEqual([]);
    await expect.poll(() => log).toMatch(/outsider.*sales/);
    await signIn("leaver");
    await team.api("/users/leaver/disable", { json: {} });
    expect(await signIn("leaver")).toMatchObject({ error: "disabled", me: null });
  });

  test("nobody takes a name that an account has, and a new name changes no account", async () => {
    for (const name of ["owner", "Owner", "developer"]) {
      expect(await signIn("impostor", named(name)), name).toMatchObject({ error: "name_taken", me: null });
    }
    const { name } = (await signIn("odd", named("Qualité+1"))).me;
    expect(name).toMatch(/^qualite_1-[0-9a-f]{8}$/);
    expect((await signIn("odd", named("developer"))).me.name).toBe(name);
  });

  test("a link by name serves once, and one by subject takes an account", async () => {
    for (const name of ["maintainer", "auditor"]) await team.api("/users", { json: { name } });
    expect((await signIn("first", named("Maintainer@example.com"))).me.name).toBe("maintainer");
    expect((await signIn("later", named("maintainer@example.com"))).me.name).toBe("maintainer@example.com");
    expect((await signIn("audit-1", named("sub:audit-2"))).me.name).not.toBe("auditor");
    expect((await signIn("audit-2", web)).me.name).toBe("auditor");
  });
});

describe("login", () => {
  const post = (path, json, at = url) => team.api(path, { token: "", json, url: at });
  const start = async () => (await post("/logins", { host: "laptop" })).json();
  const laptop = () => {
    const installation = new Installation();
    onTestFinished(() => installation.remove());
    return installation;
  };
  const file = (cli) => join(cli.home, "contexts.json");
  const withToken = (cli) =>
    cli.json(["login", url, "--name", "team", "--token-env", "T"], { env: { T: team.caller.env.COUNTERSIGN_TOKEN } });

  test("a code is stored hashed, needs a browser, works once, and expires", async () => {
    const { browser } = await signIn("engineer");
    const { code, secret } = await start();
    const stored = JSON.stringify(await team.sql("SELECT * FROM login"));
    for (const text of [code, code.replace("-", ""), secret]) expect(stored).not.toContain(text);
    expect((await team.api("/logins/confirm", { json: { code } })).status).toBe(403);
    expect(await (await post("/logins/token", { secret })).json()).toEqual({ token: null });
    expect((await browser.post("/logins/confirm", { code: code.toLowerCase() })).status).toBe(200);
    expect((await browser.post("/logins/confirm", { code })).status).toBe(400);
    const { token } = await (await post("/logins/token", { secret }, secondUrl)).json();
    expect(await (await team.api("/me", { token })).json()).toMatchObject({ name: "engineer" });
    expect((await post("/logins/token", { secret })).status).toBe(400);

    const late = await start();
    await team.sql("UPDATE login SET expires_at = now() - interval '1 second'");
    expect((await browser.post("/logins/confirm", { code: late.code })).status).toBe(400);
  });

  test("guesses and waiting logins are bounded", async () => {
    onTestFinished(() => team.sql("DELETE FROM login"));
    const { browser } = await signIn("guesser");
    let code;
    for (let n = 0; n < 20; n++) {
      ({ code } = await start());
      expect((await browser.post("/logins/confirm", { code: "AAAA-AAAA" })).status).toBe(400);
    }
    expect((await browser.post("/logins/confirm", { code })).status).toBe(429);
    expect((await post("/logins", { host: "laptop" })).status).toBe(429);
  });

  test("the CLI signs in by a code, opens the console, and revokes its token at logout", async () => {
    const cli = laptop();
    const child = cli.spawn(["login", url]);
    const exited = new Promise((resolve) => child.on("close", resolve));
    let said = "";
    child.stderr.on("data", (chunk) => (said += chunk));
    await expect.poll(() => said).toContain(`${url}/device`);
    await (await signIn("engineer")).browser.post("/logins/confirm", { code: /code (\S+)/.exec(said)[1] });
    expect(await exited, said).toBe(0);
    expect(statSync(file(cli)).mode & 0o777).toBe(0o600);
    const { token } = JSON.parse(readFileSync(file(cli), "utf8")).contexts[0].credential;

    const link = await cli.json(["open"]);
    expect(link).toMatchObject({ code: 0, opened: false });
    const session = await new Visitor(url).post("/session", { token: link.url.split("#ticket=")[1] });
    expect((await session.json()).me.name).toBe("engineer");

    expect(await cli.json(["logout"])).toMatchObject({ code: 0, revoked: true });
    expect((await team.api("/me", { token })).status).toBe(401);
    expect((await cli.json(["list"])).message).toMatch(/signed out[^]*countersign login/);
  });

  test("a typed token makes a context, which variables override, and over MCP is no person's", async () => {
    const cli = laptop();
    expect(await withToken(cli)).toMatchObject({ code: 0, context: "team" });
    const env = { COUNTERSIGN_URL: url, COUNTERSIGN_TOKEN: team.ownerToken() };
    expect(await cli.json(["whoami"], { env })).toMatchObject({ context: null, me: { name: "owner" } });
    expect((await cli.json(["whoami", "--server", "team"], { env })).me.name).toBe("developer");
    const alone = await cli.json(["whoami"], { env: { COUNTERSIGN_URL: secondUrl } });
    expect(alone.message).toContain("COUNTERSIGN_TOKEN must be too");

    const repo = cli.repository({ "a.txt": "a\n", ".countersign.yaml": 'gates: ["true"]\n' });
    const caller = await Caller.stdio(cli, repo);
    const reply = await caller.call("delegate", { goal: "Edit a.txt", model, wait_seconds: 0 });
    await caller.client.close();
    expect(idIn(reply), reply).toBeDefined();
    const [{ document }] = await team.sql("SELECT document FROM task WHERE id = $1", [idIn(reply)]);
    expect(JSON.parse(document).created_by).toMatchObject({
      name: "developer",
      fingerprint: expect.stringContaining(model),
    });

    expect(await cli.json(["logout"])).toMatchObject({ code: 0, revoked: false });
    expect((await team.api("/me", { token: team.caller.env.COUNTERSIGN_TOKEN })).status).toBe(200);
  });

  test("contexts are listed, chosen and removed, and bad input changes nothing @slow", async () => {
    const cli = laptop();
    await withToken(cli);
    const before = readFileSync(file(cli), "utf8");
    for (const [args, message] of [
      [["login", secondUrl, "--name", "team"], "is for"],
      [["login", url, "--name", "local"], "own server"],
      [["login", url, "--token", "cst_typed"], "arguments"],
      [["login", "cst_typed"], "no http or https URL"],
      [["login", "http://countersign.invalid"], "--allow-cleartext"],
      [["login", url, "--ca-file", file(cli)], "no certificate"],
      [["stop", "--server", "team"], "only on this machine"],
      [["admin", "bootstrap", "operator", "--server", "team"], "only on this machine"],
      [["context", "use", "other"], "local, team"],
      [["context", "remove", "team"], "--yes"],
    ]) {
      const refused = await cli.json(args);
      expect(refused).toMatchObject({ code: 2, message: expect.stringContaining(message) });
      expect(refused.message).not.toContain("cst_typed");
    }
    expect(readFileSync(file(cli), "utf8")).toBe(before);
    expect((await cli.json(["init", "--dry-run", "--agent", "none"])).notes.join()).toContain(url);
    expect((await cli.json(["doctor"])).checks).toContainEqual(
      expect.objectContaining({ check: "database", state: "ok" }),
    );

    writeFileSync(file(cli), before.replace("cst_", "cst_revoked"));
    expect((await cli.json(["list"])).message).toMatch(/revoked\.\nNext: countersign login --server team$/);
    writeFileSync(file(cli), before.replace('"expires_at": null', '"expires_at": "2020-01-01T00:00:00.000Z"'));
    expect((await cli.json(["list"])).message).toMatch(/expired[^]*countersign login --server team/);
    await cli.json(["context", "use", "local"]);
    expect((await cli.json(["context", "list"])).contexts).toMatchObject([
      { name: "local", in_use: true },
      { name: "team", in_use: false, state: "expired" },
    ]);
    await cli.json(["context", "remove", "team", "--yes"]);
    expect(JSON.parse(readFileSync(file(cli), "utf8")).contexts).toEqual([]);
  });

  test.runIf(process.platform === "linux")("open keeps the ticket out of xdg-open's arguments @slow", async () => {
    const cli = laptop();
    await withToken(cli);
    const seen = join(cli.folder, "seen");
    const visit = `fetch(process.argv[2], { redirect: "manual" }).then((reply) => require("fs").appendFileSync("${seen}", " " + reply.headers.get("location")))`;
    const opener = `#!${process.execPath}\nrequire("fs").writeFileSync("${seen}", process.argv[2]);\n${visit}`;
    writeFileSync(join(cli.folder, "xdg-open"), opener, { mode: 0o755 });
    const env = { DISPLAY: ":0", PATH: cli.folder };
    expect(await cli.json(["open"], { env })).toMatchObject({ code: 0, opened: true });
    await expect.poll(() => readFileSync(seen, "utf8")).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/ http\S+\/#ticket=/);
    expect(await cli.json(["open"], { env: { BROWSER: join(cli.folder, "xdg-open") } })).toMatchObject({
      opened: true,
    });
    await expect.poll(() => readFileSync(seen, "utf8")).toContain(`${url}/#ticket=`);
  });
});
