import { spawn } from "node:child_process";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { git, Installation, writeFiles } from "../../scripts/lib/installation.mjs";
import { approvedOn, approvedTree, FILES, register, revised, succeeded, withToken } from "../support/delivery.js";
import { Embedded, Team } from "../support/deployments.js";
import { scratchFolder } from "../support/files.js";
import { GitHubMock } from "../support/forge-mocks.js";
import { end, freePort, printed } from "../support/servers.js";

let forge, config;

beforeAll(async () => {
  forge = await new GitHubMock().start();
  config = { forges: { hosts: [{ url: forge.url, kind: "github" }] } };
});
afterAll(() => forge?.stop());

const refused = (code, pattern) => ({ code, message: expect.stringMatching(pattern) });

describe("embedded", () => {
  let cs;
  const push = ({ id }, ...flags) => cs.json(["push", id, ...flags]);
  const parentAndTree = (project, branch) => project.git("log", "-1", "--format=%P %T", branch);

  beforeAll(async () => {
    cs = await Embedded.start({ config });
  });
  afterAll(() => cs?.remove());

  test("a server that is killed at each step makes one branch and one pull request @slow", async () => {
    const project = await register(cs, forge, "killed");
    const task = await approvedOn(cs, "killed", "echo one >one.txt");
    const killAt = async (pattern, { arrives }, ...flags) => {
      forge.once(pattern, async (serve) => {
        if (arrives) await serve();
        await cs.killServer();
        // The server's git outlives it, and would repeat a request that was merely cut.
        return { code: 502, body: "" };
      });
      expect(await push(task, ...flags), String(pattern)).toMatchObject(
        refused(3, `a repeat is safe.\nNext: countersign push ${task.id} ${flags.join(" ")}$`),
      );
    };

    await killAt(/^POST .*receive-pack/, { arrives: false }, "--pr", "--branch", "never");
    await killAt(/^POST .*receive-pack/, { arrives: true }, "--pr", "--branch", "chosen");
    // The server has recorded no push, and still knows the branch and its commit as this task's.
    expect(await revised(cs, task, "echo two >two.txt")).toMatchObject({ push: null });
    await killAt(/^POST .*pulls$/, { arrives: false }, "--pr");
    await killAt(/^POST .*pulls$/, { arrives: true }, "--pr");
    await killAt(/^POST .*statuses/, { arrives: false }, "--pr");
    rmSync(join(cs.server.home, "cache"), { recursive: true });
    const done = succeeded(await push(task, "--pr"));

    expect(project.branches()).toEqual(["chosen", "main"]);
    expect(parentAndTree(project, "chosen")).toBe(`${project.tip()} ${await approvedTree(cs, task)}`);
    expect(forge.pulls("acme/killed")).toMatchObject([
      { branch: "chosen", body: expect.stringContaining(done.binding) },
    ]);
    expect(forge.statuses("acme/killed", done.push.commit)).toHaveLength(1);
    succeeded(await cs.json(["admin", "ledger", "check"]));
  });

  test("a commit that arrives during a push is not overwritten, and a revision or a lost answer does no harm @slow", async () => {
    const project = await register(cs, forge, "raced");
    const task = await approvedOn(cs, "raced", "echo one >one.txt");
    for (const [branch, step] of [
      ["early", /service=git-receive-pack/],
      ["late", /^POST .*receive-pack/],
    ]) {
      let theirs;
      forge.once(step, (serve) => (theirs = project.commit({ [branch]: "theirs\n" }, branch)) && serve());
      expect(await push(task, "--branch", branch)).toMatchObject(refused(4, /did not put there/));
      expect(project.tip(branch)).toBe(theirs);
    }
    forge.once(/^POST .*receive-pack/, async (serve) => (await revised(cs, task, "echo two >two.txt")) && serve());
    expect(await push(task)).toMatchObject(refused(4, /changed while it was being pushed/));

    forge.once(/^POST .*receive-pack/, async (serve) => (await serve()) && { code: 502, body: "" });
    expect(succeeded(await push(task)).push.commit).toBe(project.tip(`countersign/${task.id}`));
  });

  test("a pull request goes to the branch that the task started from, and a refresh moves the same one @slow", async () => {
    const project = await register(cs, forge, "moving");
    project.commit({ "feature.txt": "unreviewed\n" }, "feature");
    const task = await approvedOn(cs, "moving", "echo one >one.txt", { flags: ["--ref", "origin/feature"] });
    expect(await push(task, "--pr", "--base", "main")).toMatchObject(refused(2, /would carry other commits/));
    const { branch } = succeeded(await push(task, "--pr")).push;
    expect(forge.pulls("acme/moving")).toMatchObject([{ base: "feature" }]);

    const moved = project.commit({ "later.txt": "later\n" });
    project.git("branch", "--force", "feature", "main");
    const refreshed = await cs.json(["refresh", task.id, "--ref", "main"]);
    expect(await push(task)).toMatchObject(refused(2, /no approval/));
    await cs.approve(refreshed);
    succeeded(await push(task));
    expect(forge.pulls("acme/moving")).toMatchObject([
      { base: "main", body: expect.stringContaining(refreshed.binding) },
    ]);
    expect(parentAndTree(project, branch)).toBe(`${moved} ${await approvedTree(cs, task)}`);

    const upper = await approvedOn(cs, "moving", "echo two >two.txt");
    succeeded(await cs.json(["refresh", task.id, upper.id]));
    await cs.approve(await cs.json(["wait", upper.id]));
    expect(await push(upper)).toMatchObject(refused(2, `no committed base.*stacked on: ${task.id}`));
  });

  test("a revision is not taken for merged when only an earlier one was, and can be applied to a clone @slow", async () => {
    const project = await register(cs, forge, "earlier");
    const clone = join(cs.caller.folder, "behind");
    git(cs.caller.folder, "clone", "--quiet", project.bare, clone);
    const base = project.commit({ "later.txt": "later\n" });
    const task = await approvedOn(cs, "earlier", "echo one >one.txt");
    const { branch } = succeeded(await push(task)).push;
    await forge.openPull("acme/earlier", { branch });
    await forge.mergePull("acme/earlier", 1);
    await revised(cs, task, "echo two >two.txt");
    succeeded(await push(task));
    expect(await push(task, "--pr")).toMatchObject(refused(4, /is merged[^]*--branch NEW/));

    const apply = () => cs.json(["apply", task.id], clone);
    expect(await apply()).toMatchObject(refused(4, `git fetch && git switch --detach ${base} && countersign apply`));
    git(clone, "fetch", "--quiet");
    expect(await apply()).toMatchObject(refused(4, `has moved[^]*git switch --detach ${base}`));
    git(clone, "switch", "--quiet", "--detach", base);
    succeeded(await apply());
  });

  test("a checkout's task needs a registered remote and a committed base, and cannot dodge the default branch's gates @slow", async () => {
    const project = await forge.create("acme/local", FILES);
    const checkout = join(cs.caller.folder, "local");
    git(cs.caller.folder, "clone", "--quiet", project.bare, checkout);
    git(checkout, "remote", "set-url", "origin", project.url.replace("//", "//someone:dummy-secret@"));
    writeFiles(checkout, { "README.md": "An uncommitted edit\n" });
    const task = await cs.approve(await cs.run(checkout, "echo one >one.txt"));
    expect(await push(task)).toMatchObject(refused(2, `repo add ${project.url} `));

    succeeded(await withToken(cs, ["repo", "add", project.url], forge.token));
    const { message } = await push(task);
    expect(message).toContain("uncommitted edits");
    await cs.approve(await cs.json(/countersign (refresh \w+ --ref \w+)/.exec(message)[1].split(" "), checkout));

    project.commit({ ".countersign.yaml": "gates: [test -f README.md, test -f one.txt]\n" });
    const { push: pushed, stderr } = succeeded(await push(task, "--pr"));
    expect(project.git("diff", "--name-only", "main~1", pushed.commit)).toBe("one.txt");
    expect(stderr).toContain("gate: test -f one.txt");
    expect(forge.statuses("acme/local", pushed.commit)).toMatchObject([{ state: "failure" }]);
  });
});

test("team replicas share only PostgreSQL and a key, and push a task once between them @slow", async () => {
  const [oldKey, newKey] = ["o", "n"].map((letter) => `dummy-key-${letter.repeat(32)}`);
  const team = await Team.start({ config, env: { COUNTERSIGN_SECRET_KEY: oldKey } });
  const replica = new Installation({
    config,
    env: { COUNTERSIGN_DATABASE_URL: team.postgres.url, COUNTERSIGN_NATS_URL: team.nats.url },
  });
  onTestFinished(() => replica.remove().then(() => team.remove()));
  const startReplica = async (key) => {
    await replica.cli(["stop"]);
    const child = replica.spawn(["serve"], { env: { COUNTERSIGN_SECRET_KEY: key } });
    return { COUNTERSIGN_URL: (await printed(child, /Listening on (\S+)\. /))[1] };
  };

  const project = await register(team, forge, "team");
  const task = await approvedOn(team, "team", "echo one >one.txt");
  const push = (env?) => team.caller.json(["push", task.id, "--pr"], { env });
  expect(await push(await startReplica(newKey))).toMatchObject(refused(2, /same COUNTERSIGN_SECRET_KEY/));
  const stranger = { COUNTERSIGN_TOKEN: await team.token("user", "other") };
  expect(await team.caller.json(["repo", "remove", "team"], { env: stranger })).toMatchObject(
    refused(2, /needs the role admin on team, and other is an approver/),
  );

  const [{ document }] = await team.sql("SELECT document FROM task");
  await team.sql("UPDATE task SET document = $1", [document.replace("Make a change", "Make another")]);
  expect(await push()).toMatchObject({ status: "approval_stale" });
  await team.sql("UPDATE task SET document = $1", [document]);
  expect(project.branches()).toEqual(["main"]);

  // As a replica that died in mid-push leaves it.
  await team.sql("INSERT INTO push_lock VALUES ($1, 'another replica', now() + interval '2 seconds')", [task.id]);
  const there = await startReplica(`${newKey},${oldKey}`);
  const before = forge.requests.length;
  const results = await Promise.all([push(), push(there), push(), push(there)]);
  expect(new Set(results.map((result) => succeeded(result).push.commit))).toEqual(
    new Set([project.tip(`countersign/${task.id}`)]),
  );
  const writes = forge.requests.slice(before).filter(({ line }) => /^POST .*(receive-pack|pulls|statuses)/.test(line));
  expect(writes).toHaveLength(3);
  expect(await team.sql("SELECT credential FROM remote")).toEqual([{ credential: expect.stringMatching(/^v1\./) }]);
  expect(
    JSON.stringify(await team.sql("SELECT * FROM remote, ledger_entry")) + team.serverProcess.printed,
  ).not.toContain(forge.token);
});

test("a git:// remote takes a branch, which a repeat does not bring back once it is merged and deleted @slow", async () => {
  const [folder, port] = [scratchFolder(), await freePort()];
  const flags = ["--verbose", "--export-all", "--enable=receive-pack", "--listen=127.0.0.1", `--port=${port}`];
  const daemon = spawn(join(git(folder, "--exec-path"), "git-daemon"), [...flags, `--base-path=${folder}`], {
    env: { PATH: process.env.PATH },
  });
  onTestFinished(() => end(daemon));
  await printed(daemon, /Ready/);
  const plain = await Embedded.start({ config: { forges: { hosts: [`git://127.0.0.1:${port}`] } } });
  onTestFinished(() => plain.remove());
  git(folder, "clone", "--bare", plain.repository({ "a.txt": "a\n" }), "app.git");
  const bare = join(folder, "app.git");

  await plain.json(["repo", "add", `git://127.0.0.1:${port}/app.git`]);
  const task = await plain.run(undefined, "touch b", "--repo", "app");
  await plain.approve(task);
  const { push } = await plain.json(["push", task.id]);
  git(bare, "update-ref", "HEAD", push.commit);
  git(bare, "branch", "--delete", push.branch);
  expect(await plain.json(["push", task.id])).toMatchObject({ code: 0, push });
  expect(git(bare, "branch", "--list", push.branch)).toBe("");
});
