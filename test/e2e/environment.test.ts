import { chmodSync, existsSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { commitAll, writeFiles } from "../../scripts/lib/installation.mjs";
import { startEither } from "../support/conformance.js";
import { script } from "../support/deployments.js";
import { read } from "../support/files.js";
import { startRegistry } from "../support/registry.js";

const TOKEN = "registry-token-1f8e";
const needs = (name) => ["--gate", `node -e 'require("${name}")'`];
const setDependency = (name, version) => `npm pkg set dependencies.${name}=${version}`;
const kinds = async (id) => (await cs.json(["show", id])).invocations.map(({ kind }) => kind);

let cs, registry, outsider;
beforeAll(async () => {
  [registry, outsider] = await Promise.all([startRegistry({ token: TOKEN }), startRegistry()]);
  const marks = (name) => ({ scripts: { postinstall: `touch /home/worker/${name}-script-ran` } });
  await registry.publish(
    "old",
    "1.0.0",
    { ...marks("old"), bin: { "old-check": "index.js" } },
    { "index.js": "#!/usr/bin/env node" },
  );
  await registry.publish("new", "2.0.0", marks("new"));
  await registry.publish("shared", "1.0.0");
  const setup = { registries: { npm: { url: registry.url, token_env: "NPM_TOKEN" } } };
  cs = await startEither({ config: { setup }, env: { NPM_TOKEN: TOKEN } });
});
afterAll(async () => {
  await cs.remove();
  registry.close();
  outsider.close();
});

describe("a repository with a lock file", () => {
  let repo;
  beforeAll(() => {
    const scripts = { postinstall: "node tools/after.js", prepare: "exit 1", test: "old-check" };
    repo = cs.repository({
      ...registry.npmProject({ old: "1.0.0" }, { scripts }),
      "tools/after.js": 'fs = require("fs"); fs.writeFileSync("/home/worker/seen", fs.readdirSync(".").join(" "))',
      "secret-plan.txt": "not an input",
      "check.sh": "#!/bin/sh\necho ok | awk '{ print }' >/tmp/scratch && old-check",
    });
    chmodSync(join(repo, "check.sh"), 0o755);
  });

  test("has its dependencies in worker and verifier, and installs them once for tasks that start together", async () => {
    const tasks = await Promise.all(
      [1, 2, 3].map((n) => cs.run(repo, `npm test; cp ~/seen seen-${n}`, "--gate", "npm test", "--gate", "./check.sh")),
    );
    for (const task of tasks) expect(task, task.message).toMatchObject({ waiting_for: "approval" });
    expect(tasks[0].stderr).toContain("Detected npm from package-lock.json");
    expect(registry.downloads("old")).toBe(1);
    // Though node_modules is not ignored here.
    expect(tasks[0].files.map(({ path }) => path)).toEqual(["seen-1"]);
    expect(tasks[0].findings).toEqual([]);
    await cs.land(tasks[0], repo);
    expect(read(repo, "seen-1")).toBe(".git node_modules package-lock.json package.json tools");
  });

  test("installs nothing after a commit that changes no dependency, and only set-up reaches the registry", async () => {
    writeFiles(repo, { "package.json": read(repo, "package.json").replace('"old-check"', '"old-check && true"') });
    commitAll(repo);
    const before = registry.requests.length;
    const offline = `! curl -s --max-time 5 --proxy http://127.0.0.1:19284 ${registry.url}/old`;
    const tokenless = `! { env; cat ~/.npmrc; grep -rs "" ~ /tmp /workspace; } | grep ${TOKEN.slice(0, -1)}[e]`;
    const task = await cs.run(
      repo,
      `${offline} && touch done`,
      "--gate",
      "test -e /home/worker/old-script-ran",
      "--gate",
      tokenless,
      "--gate",
      offline,
    );
    expect(task, task.message).toMatchObject({ waiting_for: "approval" });
    expect(registry.requests).toHaveLength(before);
  });

  test("does not let a dependency that the worker planted reach the gates @slow", async () => {
    const task = await cs.run(
      repo,
      "mkdir node_modules/planted hidden; echo \\* >hidden/.gitignore; touch node_modules/planted/index.js hidden/a used.js",
      ...["--gate", "test ! -e hidden"],
      ...needs("planted"),
    );
    expect(task).toMatchObject({ status: "gate_failed", files: [{ path: "used.js" }] });
    expect(task.message).toContain("Cannot find module 'planted'");
    expect(task.message).toContain("It is red on the untouched snapshot too.");
  });

  test("takes a new dependency: set-up writes the lock file, and runs nothing that the delta brought @slow", async () => {
    const work = `
      if grep -q "Cannot\\|404" /tmp/packet; then npm pkg delete dependencies.misspelt; else ${setDependency("misspelt", "1")}; fi
      ${setDependency("new", "^2")}
      npm pkg set scripts.preinstall="touch /home/worker/own-script-ran"
      echo 'require("fs").writeFileSync("/home/worker/edited-script-ran", "")' >tools/after.js
      echo '{"forged": true}' >package-lock.json`;
    const onlyOld = 'test "$(ls /home/worker/*-ran)" = /home/worker/old-script-ran';
    const task = await cs.run(
      repo,
      work,
      "--allow",
      "package.json",
      "--allow",
      "tools",
      ...needs("new"),
      "--gate",
      onlyOld,
    );
    expect(task, task.message).toMatchObject({ waiting_for: "approval", attempt: 2 });
    expect(await kinds(task.id)).toEqual(["worker", "setup", "worker", "setup", "verifier"]);
    expect(task.findings).toContainEqual(expect.objectContaining({ check: "dependency", file: "package.json" }));
    const ofInputs = task.findings.filter(({ check }) => check === "setup_input");
    expect(Object.fromEntries(ofInputs.map(({ file, severity, reason }) => [file, `${severity}: ${reason}`]))).toEqual({
      "package.json": expect.stringMatching(/^flag: changes dependencies/),
      "package-lock.json": expect.stringMatching(/^flag: was written by set-up/),
      "tools/after.js": expect.stringMatching(/^flag: .* ran without this change/),
    });
    expect(registry.downloads("new")).toBe(1);
    expect(await cs.logs(task.id)).not.toContain(TOKEN);

    // The shared environment is none the wiser.
    const other = await cs.run(repo, "test ! -e node_modules/new; touch other");
    expect(other, other.message).toMatchObject({ waiting_for: "approval" });

    await cs.land(task, repo);
    expect(JSON.parse(read(repo, "package-lock.json")).packages["node_modules/new"]).toMatchObject({
      version: "2.0.0",
    });
    expect(existsSync(join(repo, "node_modules"))).toBe(false);
  });
});

describe("set-up's way out", () => {
  const withSetup = (setup, files = {}) => cs.repository({ ".countersign.yaml": JSON.stringify({ setup }), ...files });

  test("refuses another host and any write, names the setting, and calls no worker", async () => {
    const repo = withSetup([
      `sh -c 'curl -s -X PUT -d x ${registry.url}/old; curl -s ${registry.url}/absent; curl -sf ${outsider.url}/x'`,
    ]);
    const task = await cs.run(repo, "echo the worker ran");
    expect(task).toMatchObject({ code: 2, status: "needs_context" });
    expect(task.message).toContain(`${outsider.host} is not an allowed host. To allow it, add it to setup.allow_hosts`);
    expect(task.message).toContain("Set-up may only read");
    expect(outsider.requests).toEqual([]);
    expect(registry.requests.filter(({ method }) => method !== "GET")).toEqual([]);
    expect(registry.requests.at(-1)).toMatchObject({ path: "/absent", authorization: `Bearer ${TOKEN}` });
    expect(await cs.logs(task.id)).not.toMatch(new RegExp(`${TOKEN}|the worker ran`));
  });

  test("gives the cause of a failed install, and of a toolchain that the image lacks @slow", async () => {
    const failed = await cs.run(withSetup("cat docs/$(echo a).txt", { "docs/a.txt": "" }), "touch a");
    expect(failed).toMatchObject({ status: "needs_context" });
    expect(failed.message).toMatch(/failed with exit code 1[^]*No such file[^]*setup\.inputs/);

    const rust = cs.repository({ "Cargo.toml": "[package]\n", "Cargo.lock": "" });
    const lacking = await cs.run(rust, "touch a", "--gate", "cargo test");
    expect(lacking.message).toContain("The image has no cargo, which Cargo.lock needs");
    const unaffected = await cs.run(rust, "touch a");
    expect(unaffected).toMatchObject({ waiting_for: "approval" });
    expect(unaffected.stderr).toContain("The image has no cargo");
  });

  test("loses nothing when the registry is down: refresh takes it up with no worker @slow", async () => {
    const repo = cs.repository({ "package.json": "{}", ".npmrc": "fetch-retries=0" });
    registry.down = true;
    const task = await cs
      .run(repo, setDependency("shared", "1"), ...needs("shared"))
      .finally(() => (registry.down = false));
    expect(task).toMatchObject({ code: 3, status: "sandbox_unavailable", files: [{ path: "package.json" }] });
    expect(task.message).toContain(`${registry.host} cannot be reached`);
    expect(task.message).toContain(`countersign refresh ${task.id}`);
    await cs.land(await cs.json(["refresh", task.id], repo), repo);
    expect(read(repo, "package-lock.json")).toContain("node_modules/shared");
    expect(await kinds(task.id)).toEqual(["worker", "setup", "setup", "verifier"]);
  });
});

describe("gates and services", () => {
  test("a gate has its own folder and variables, and a red one is compared with the snapshot @slow", async () => {
    const policy = `
gates:
  - { argv: npm test, cwd: web, env: { VERSION: 3.10, EMPTY: } }
`;
    const repo = cs.repository({
      ".countersign.yaml": policy,
      "package.json": '{ "scripts": { "test": "true" } }',
      "web/package.json": JSON.stringify({
        scripts: { test: 'test "$VERSION${EMPTY-unset}" = 3.10 && test ! -e broken' },
      }),
    });
    const task = await cs.json(
      [
        "run",
        script(
          'grep -q "It passes on the untouched snapshot" /tmp/packet && mv web/broken web/mended || touch web/broken',
        ),
      ],
      repo,
    );
    expect(task, task.message).toMatchObject({ waiting_for: "approval", attempt: 2, files: [{ path: "web/mended" }] });
  });

  test("build output and coverage files, from the worker or a gate, fail nothing @slow", async () => {
    const litter =
      "mkdir -p dist coverage src/__pycache__; date +%N | tee dist/a.js coverage/lcov.info coverage.xml src/__pycache__/a.pyc";
    const repo = cs.repository({ "src/a.py": "" });
    const task = await cs.run(
      repo,
      `${litter}; mkdir src/build; touch src/build/b.py`,
      "--allow",
      "src",
      "--gate",
      litter,
    );
    expect(task, task.message).toMatchObject({ waiting_for: "approval", files: [{ path: "src/build/b.py" }] });
    expect(task.findings.map(({ file }) => file).sort()).toEqual([
      "coverage",
      "coverage.xml",
      "dist",
      "src/__pycache__",
    ]);
  });

  test("what set-up wrote is no part of the delta, and a worker's file beside it is @slow", async () => {
    const repo = cs.repository({ ".countersign.yaml": "setup: mkdir -p lib/made && touch lib/made/a 'lib/[b]'" });
    expect((await cs.run(repo, "touch lib/mine lib/b")).files).toMatchObject([{ path: "lib/b" }, { path: "lib/mine" }]);
  });

  test("a service is ready before the worker and the gates, and fresh for each", async () => {
    const counter =
      'n = 0; setTimeout(() => require("http").createServer((_, r) => r.end(String(++n))).listen(7070), 500)';
    const services = { counter: { run: "node counter.js", port: 7070, env: { COUNTER: "http://localhost:7070" } } };
    const repo = cs.repository({ ".countersign.yaml": JSON.stringify({ services }), "counter.js": counter });
    const first = 'test "$(curl -s $COUNTER)" = 1';
    const work = `if grep -q "counter ended" /tmp/packet; then git checkout HEAD counter.js; touch a; else ${first}; echo "throw 1" >counter.js; fi`;
    expect(await cs.run(repo, work, "--gate", first)).toMatchObject({ waiting_for: "approval", attempt: 2 });

    writeFiles(repo, { "counter.js": 'throw "no such table"' });
    const crashed = await cs.run(repo, "touch a");
    expect(crashed).toMatchObject({ status: "needs_context", files: [] });
    expect(crashed.message).toMatch(/The service counter ended with exit code 1[^]*no such table/);
  });
});
