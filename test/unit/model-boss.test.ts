import fs from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { parse } from "yaml";
import { importModelBoss } from "../../cli/commands/import.js";
import { checkAllowedFiles } from "../../cli/model-boss/allowed-files.js";
import { readTaskInput } from "../../cli/task-input.js";
import { audit } from "../../control-plane/evidence/audit.js";
import { pathMatcher } from "../../proto/path-matcher.js";
import { findCheckout } from "../../git/checkout.js";
import { Journals } from "../../git/journal.js";
import { readWorkingTree } from "../../git/snapshot.js";
import { readFile } from "../../git/worktree.js";
import { ServerConfig } from "../../proto/config.js";
import { deltaHashes } from "../../proto/delta.js";
import { readDocument } from "../../proto/document.js";
import { EXIT_CODES } from "../../proto/status.js";
import { git, writeFiles } from "../../scripts/lib/installation.mjs";
import { repository, Store } from "../support/checkouts.js";
import { filesOf, read, scratchFolder } from "../support/files.js";

afterEach(() => {
  vi.restoreAllMocks();
  vi.unstubAllEnvs();
});

const GATE = { argv: ["python3", "-m", "unittest"], cwd: ".", timeout_seconds: 300 };
const TASK = { version: 1, prompt: "Fold accents", allowed_paths: ["src/slug.py"], gates: [GATE] };
const SHARED = { version: 1, goal: "Slugs are ASCII", acceptance_criteria: ["é becomes e"] };
const PLAN = { ...SHARED, proposed_plan: "Use NFKD", risks: ["CJK titles"] };
const REVIEW = { ...SHARED, approved_plan: "Use NFKD", main_loop_verdict: "approve" };

function save(content, name = "file.json") {
  const path = join(scratchFolder(), name);
  fs.writeFileSync(path, typeof content === "string" ? content : JSON.stringify(content, null, 2));
  return path;
}

function linkTo(path) {
  fs.symlinkSync(path, `${path}.link`);
  return `${path}.link`;
}

const given = (flags, goal?) => readTaskInput(goal, flags, { root: "", prefix: "" });
const taskOf = async (flags, goal?) => (await given(flags, goal)).input;
const refusal = (message) => ({ status: "needs_context", message: expect.stringMatching(message) });

describe("a Model Boss task", () => {
  test("is read as it is, and with either context keeps both its prompt and the goal", async () => {
    const task = save(TASK);
    const own = { allowed_paths: ["src/slug.py"], gates: [GATE] };
    expect(await taskOf({ task })).toMatchObject({ ...own, goal: "Fold accents", constraints: [] });
    const both = {
      ...own,
      ...SHARED,
      plan: "Use NFKD",
      constraints: [expect.stringContaining("Fold accents")],
    };
    expect(await taskOf({ task, context: save(PLAN) })).toMatchObject({ ...both, risks: ["CJK titles"] });
    expect(await taskOf({ task, context: save(REVIEW) })).toMatchObject(both);
    expect(await taskOf({ task }, "Typed")).toMatchObject({ goal: "Typed", constraints: both.constraints });
    expect(await taskOf({ context: save(PLAN) })).toMatchObject({ ...SHARED, plan: "Use NFKD" });
  });

  test("or context that is empty, or has its version in quotes, is refused for that", async () => {
    await expect(taskOf({ context: save("\r\n") })).rejects.toMatchObject(refusal(/file.json is empty\.$/));
    await expect(taskOf({ task: save({ ...TASK, version: "1" }) })).rejects.toThrow("must be 1; take the quotes off");
  });

  test("allows each file that it names and no other, whatever characters the name holds", async () => {
    const matcherOf = async (path) =>
      pathMatcher((await taskOf({ task: save({ ...TASK, allowed_paths: [path] }) })).allowed_paths, { broad: false });
    for (const [path, ...others] of [
      ["app/[id]/page.tsx", "app/i/page.tsx"],
      ["app/[...slug]/[[...all]]/page.tsx", "app/s/a]/page.tsx"],
      ["src/**", "src/a", "src/a/b"],
      ["*.{js,ts}", "a.js", "*.js"],
      ["[[:alpha:]]", "a"],
    ]) {
      expect([path, ...others].filter(await matcherOf(path))).toEqual([path]);
    }
    const names = fc.string({ unit: fc.constantFrom(..."ab*?[]{},()|+^$@-"), minLength: 1, maxLength: 5 });
    const short = ["a", "b", "aa", "ab", "ba", "a/b", "-", ",", "]", "a]"];
    const property = fc.asyncProperty(names, async (path) => {
      expect([...new Set([path, ...short])].filter(await matcherOf(path)).filter((p) => p !== `${path}/b`)).toEqual([
        path,
      ]);
    });
    await fc.assert(property, { seed: 41, numRuns: 300 });
  });

  test.each([
    ["an unknown key", { ...TASK, notes: null }, /file.json, line \d+: unknown key "notes"/],
    ["an unknown key in a gate", { ...TASK, gates: [{ ...GATE, env: {} }] }, /gates\[0\]: unknown key "env"/],
    ["a repeated key", '{"prompt": "a",\n"prompt": "b"}', /line 2: "prompt" is given twice/],
    ["over 1 MiB", { ...TASK, prompt: "x".repeat(1 << 20) }, /over the limit of 1 MiB/],
    ["no scope", { ...TASK, allowed_paths: undefined }, /allowed_paths: is required/],
    ["the root as its scope", { ...TASK, allowed_paths: ["."] }, /allowed_paths\[0\]: "." must name one file/],
    ["a folder as its scope", { ...TASK, allowed_paths: ["src/"] }, /must name one file/],
    ["a backslash", { ...TASK, allowed_paths: ["a\\b"] }, /would be read as another path/],
    ["a gate as shell text", { ...TASK, gates: [{ ...GATE, argv: "a && b" }] }, /argv: expected a list/],
    ["a later version", { ...TASK, version: 2 }, /version: must be 1/],
  ])("is refused with %s", async (_, content, message) => {
    await expect(given({ task: save(content) })).rejects.toMatchObject(refusal(message));
  });

  test("may not be a link, nor may a context or a configuration, but a task of ours may", async () => {
    const link = refusal(/file.json.link is a symbolic link/);
    await expect(given({ task: linkTo(save(TASK)) })).rejects.toMatchObject(link);
    await expect(given({ context: linkTo(save(PLAN)) })).rejects.toMatchObject(link);
    await expect(importModelBoss([linkTo(save({ schema_version: 1 }))], {})).rejects.toMatchObject(link);
    expect(await taskOf({ task: linkTo(save("goal: Ours\nallowed_paths: src/*")) })).toMatchObject({
      goal: "Ours",
      allowed_paths: ["src/*"],
    });
  });

  test("takes no context with an unknown key or a rejection, and a context overrides nothing in a task of ours", async () => {
    const context = (content, task?) => given({ context: save(content), task });
    await expect(context({ ...PLAN, risk: [] })).rejects.toThrow('unknown key "risk"');
    await expect(context({ ...REVIEW, main_loop_verdict: "revise" })).rejects.toThrow("must be approve");
    await expect(context(PLAN, save("goal: Other\nplan: Use NFKD"))).rejects.toThrow("differ in goal.");
    expect((await context(PLAN, save("gates: npm test"))).input).toMatchObject({ ...SHARED, gates: { length: 1 } });
  });
});

test("every Model Boss status has the same exit code here", () => {
  expect(EXIT_CODES).toMatchObject({
    ok: 0,
    needs_context: 2,
    provider_unavailable: 3,
    reviewer_unavailable: 3,
    sandbox_unavailable: 3,
    transport_error: 3,
    gate_failed: 4,
    scope_violation: 4,
    review_revise: 4,
    approval_stale: 4,
    destination_changed: 4,
    timeout: 5,
  });
});

describe("import", () => {
  const hosted = (model, provider_family, role, more = {}) => ({
    transport: "host-subagent",
    band: role === "reviewer" ? "authority" : "balanced",
    roles: [role],
    read_only: role === "reviewer",
    model,
    provider_family,
    variant: "default",
    ...more,
  });
  const external = (command, role, more = {}) =>
    hosted(null, null, role, { transport: "external-cli", command, ...more });
  const PROFILE = {
    schema_version: 1,
    mode: "auto",
    routes: {
      judge: hosted("claude-opus-4-8", "anthropic", "reviewer", { effort: "high", timeout_seconds: 90 }),
      hands: hosted("claude-haiku-4-5", "anthropic", "worker", { band: "fast" }),
    },
    preferences: { reviewers: ["judge"], workers: ["hands"], scouts: [] },
  };

  async function imported(layers, options = {}) {
    const files = layers.map((layer, index) => save(layer, `${index}.json`));
    const { document, text } = await importModelBoss(files, { json: true, ...options });
    const lost = document.not_carried.map(({ setting }) => setting);
    return { ...document, text, lost };
  }

  test("prints a configuration that the server accepts, in which a higher layer replaces a route whole", async () => {
    const project = {
      schema_version: 1,
      mode: "max",
      routes: {
        judge: external(["codex", "exec"], "reviewer", { model: "gpt-5", provider_family: "openai", variant: "low" }),
        glm: external(["/opt/bin/claude-glm-bypass", "-p"], "worker", {
          model: "glm-4.7",
          credential_env: [{ child_name: "ANTHROPIC_AUTH_TOKEN", source_name: "TEAM_GLM_KEY" }],
        }),
        codemod: external(["./fix.sh", "3.10"], "worker", { timeout_seconds: 30 }),
      },
      preferences: { workers: ["glm"] },
    };
    const { text, config, lost } = await imported([project, PROFILE]);
    expect(config).toEqual({
      providers: {
        openai: { protocol: "openai", base_url: "https://api.openai.com/v1", key_env: "OPENAI_API_KEY" },
        glm: { protocol: "anthropic", base_url: "https://api.z.ai/api/anthropic", key_env: "TEAM_GLM_KEY" },
        anthropic: { protocol: "anthropic", base_url: "https://api.anthropic.com", key_env: "ANTHROPIC_API_KEY" },
      },
      routes: {
        judge: { provider: "openai", model: "gpt-5", rung: "orchestrator", effort: "low", timeout_seconds: 600 },
        glm: { provider: "glm", model: "glm-4.7", agent: "claude-code", rung: "workhorse", timeout_seconds: 600 },
        codemod: { agent: "command", command: ["./fix.sh", "3.10"], rung: "workhorse", timeout_seconds: 30 },
        hands: { provider: "anthropic", model: "claude-haiku-4-5", agent: "claude-code", rung: "grunt" },
      },
      default_worker: "glm",
      reviewers: ["judge"],
      mode: "max",
    });
    expect(await readDocument(save(text), ServerConfig)).toMatchObject(config);
    expect(lost.sort()).toEqual([
      "GLM_BASE_URL",
      "mode",
      "routes.codemod.command",
      "routes.judge.command",
      "the key for anthropic",
      "the key for glm",
      "the key for openai",
    ]);
  });

  test("gives each worker the agent that its command or its vendor stands for", async () => {
    const routes = {
      codex: external(["codex", "exec", "-"], "worker", { model: "gpt-5.5", effort: "high" }),
      gemini: external(["/usr/bin/gemini", "-p", "--sandbox"], "worker", { model: "gemini-2.5-pro" }),
      qwen: external(["qwen"], "worker", { model: "qwen3-coder-plus" }),
      seek: external(["qwen"], "worker", { model: "deepseek-v4-pro", provider_family: "deepseek" }),
      gpt: hosted("gpt-5", "openai", "worker"),
      grok: hosted("grok-4.7", "xai", "worker"),
    };
    const { text, config, lost } = await imported([{ schema_version: 1, routes }]);
    const reached = Object.values(config.routes).map(({ agent, provider }) => [
      agent,
      config.providers[provider].base_url,
    ]);
    expect(reached).toEqual([
      ["codex", "https://api.openai.com/v1"],
      ["gemini", "https://generativelanguage.googleapis.com"],
      ["qwen", "https://dashscope-intl.aliyuncs.com/compatible-mode/v1"],
      ["qwen", "https://api.deepseek.com"],
      ["codex", "https://api.openai.com/v1"],
      ["qwen", "https://api.x.ai/v1"],
    ]);
    expect(config.routes.codex).toMatchObject({ model: "gpt-5.5", effort: "high" });
    expect(lost.filter((setting) => setting.startsWith("routes."))).toEqual(["routes.gemini.command"]);
    expect(await readDocument(save(text), ServerConfig)).toMatchObject(config);
  });

  test("names each thing that it cannot carry over", async () => {
    const elsewhere = [{ child_name: "ANTHROPIC_BASE_URL", source_name: "PROXY_URL" }];
    const { config, lost } = await imported([
      {
        schema_version: 1,
        mode: "lite",
        routes: {
          "my worker": hosted("claude-sonnet-4-6", "anthropic", "worker", {
            roles: ["worker", "scout"],
            variant: "thinking",
            timeout_seconds: 100_000,
            retry_policy: { worker_attempts: 5, review_revisions: 0 },
            credential_env: [{ child_name: "NPM_TOKEN", source_name: "NPM_TOKEN" }],
            quota_weight: 2,
            aliases: ["the usual"],
          }),
          gpt: external(["claude", "-p"], "worker", { model: "gpt-5", provider_family: "openai" }),
          alias: hosted("opus", "anthropic", "reviewer"),
          stranger: hosted("m1", "acme", "reviewer"),
          proxied: hosted("claude-opus-4-8", "anthropic", "reviewer", { credential_env: elsewhere }),
          scout: hosted("claude-haiku-4-5", "anthropic", "scout"),
          unpinned: external(["claude-kimi-bypass", "-p"], "worker"),
        },
        preferences: { workers: ["gpt", "my worker"], reviewers: ["absent"], scouts: ["scout"] },
        capabilities: { gpt: {} },
      },
    ]);
    expect([Object.keys(config.routes), config.default_worker, config.reviewers]).toEqual([
      ["my-worker"],
      "my-worker",
      undefined,
    ]);
    const keys = "roles variant timeout_seconds credential_env quota_weight aliases".split(" ");
    const retries = ["retry_policy.worker_attempts", "retry_policy.review_revisions"];
    expect(lost.sort()).toEqual(
      [
        ...[...keys, ...retries].map((key) => `routes.my worker.${key}`),
        ...["my worker", "gpt", "alias", "stranger", "proxied", "scout", "unpinned"].map((id) => `routes.${id}`),
        ...["workers", "reviewers", "scouts"].map((key) => `preferences.${key}`),
        ...["mode", "capabilities.gpt", "the key for anthropic", "the key for kimi", "KIMI_BASE_URL"],
      ].sort(),
    );
  });

  test("--write keeps comments, settings, links and permissions, and a second time changes nothing", async () => {
    const mine = "# Ours\nproviders:\n  # none yet\nroutes:\n  hands: { agent: command, command: ls } # keep me\n";
    const target = save(mine, "config.yaml");
    fs.chmodSync(target, 0o640);
    const options = { write: true, config: linkTo(target) };
    const { added, lost } = await imported([PROFILE], options);
    expect(added).toEqual(["providers.anthropic", "routes.judge", "reviewers"]);
    expect(lost).toContain("routes.hands");
    const merged = fs.readFileSync(target, "utf8");
    expect(merged).toMatch(/^# Ours\n[^]*# none yet\n[^]*command: ls } # keep me\n/);
    expect(parse(merged)).toMatchObject({ routes: { hands: { command: "ls" }, judge: { effort: "high" } } });
    expect(fs.statSync(target).mode & 0o777).toBe(0o640);

    expect(await imported([PROFILE], options)).toMatchObject({ added: [], lost });
    expect(fs.readFileSync(target, "utf8")).toBe(merged);
  });

  test.each([
    ["on a line of its own", '{\n// why\n"mode": "max"}', "utf8"],
    ["after a value", '{"mode": "max" // why\n}', "utf8"],
    ["in a block", '{ /* why */ "mode": "max"}', "utf8"],
    ["in UTF-16", '\ufeff{\n// why\n"mode": "max"}', "utf16le"],
  ])("--write leaves JSON alone that has a comment %s", async (_, text, encoding) => {
    const [config, bytes] = [save(""), Buffer.from(text, encoding)];
    fs.writeFileSync(config, bytes);
    await expect(imported([PROFILE], { write: true, config })).rejects.toThrow("comments would be lost");
    expect(fs.readFileSync(config)).toEqual(bytes);
  });

  test("--write takes no URL or glob for a comment, and keeps Windows line ends in any encoding", async () => {
    const config = save("");
    const routes = { x: { agent: "command", command: "curl http://a/*/b" } };
    fs.writeFileSync(config, `\ufeff${JSON.stringify({ routes })}\r\n`, "utf16le");
    await imported([PROFILE], { write: true, config });
    const merged = fs.readFileSync(config, "utf8");
    expect(JSON.parse(merged)).toMatchObject({ routes });
    expect(merged).not.toMatch(/[^\r]\n/);
  });

  test("--write makes the home's file, keeps JSON as JSON, and leaves no partial file when it fails", async () => {
    const home = join(scratchFolder(), "home");
    vi.stubEnv("COUNTERSIGN_HOME", home);
    const { config } = await imported([PROFILE], { write: true });
    expect(parse(read(home, "config.yaml"))).toEqual(config);

    const folder = scratchFolder();
    writeFiles(folder, { "c.json": '{"default_worker": "x", "routes": {"x": {"agent": "command", "command": "ls"}}}' });
    const write = (...layers) => imported(layers, { write: true, config: join(folder, "c.json") });
    const before = filesOf(folder);
    await expect(write(PROFILE, { schema_version: 1, route: {} })).rejects.toThrow(
      '1.json, line 3: unknown key "route"',
    );
    vi.spyOn(fs, "renameSync").mockImplementationOnce(() => {
      throw new Error("disk full");
    });
    await expect(write(PROFILE)).rejects.toThrow("which is unchanged: disk full");
    expect(filesOf(folder)).toEqual(before);

    expect((await write(PROFILE)).lost).toContain("default_worker");
    expect(JSON.parse(read(folder, "c.json"))).toMatchObject({ ...config, default_worker: "x" });
  });
});

describe("an allowed file", () => {
  async function start(store, root, flags) {
    const sent = await store.send(root);
    await checkAllowedFiles(await findCheckout(root), await given(flags, "Work"), sent);
    return sent.sees;
  }
  const naming = (...allowed_paths) => ({ task: save({ ...TASK, allowed_paths }) });

  test("that git ignores is sent only after git add, and naming it says so", async () => {
    const [store, root] = [new Store(), repository({ ".gitignore": ".env\n*.log\n!kept.log\n", a: "" })];
    writeFiles(root, { ".env": "KEY=1", id_rsa: "key" });
    await expect(start(store, root, naming("a", ".env", "new.log", "id_rsa"))).rejects.toMatchObject(
      refusal(/\n.env is ignored.*--force.*\nnew.log is ignored.*\nid_rsa is untracked and looks like a secret.*$/),
    );
    const stderr = vi.spyOn(process.stderr, "write").mockReturnValue(true);
    await checkAllowedFiles(await findCheckout(root), await given({ allow: [".env", "a"] }, "Work"), { heldBack: [] });
    expect(stderr.mock.calls.join("")).toMatch(/ignored by git.*: .env\n$/);
    expect(Object.keys(await start(store, root, naming("a", "kept.log")))).toEqual([".gitignore", "a"]);

    git(root, "add", "--force", "--intent-to-add", ".env");
    expect(await start(store, root, naming(".env"))).toMatchObject({ ".env": "KEY=1" });
    await store.land(root, { ".env": "KEY=2" });
    expect(read(root, ".env")).toBe("KEY=2");
  });

  test.each(["--assume-unchanged", "--skip-worktree"])("whose edits %s hides is refused", async (flag) => {
    const [store, root] = [new Store(), repository({ a: "old" })];
    git(root, "update-index", flag, "a");
    writeFiles(root, { a: "hidden" });
    await expect(start(store, root, naming("a"))).rejects.toMatchObject(refusal(/a is marked assume-unchanged or/));
    expect((await store.land(root, { a: "new" })).conflicts).toEqual(["a"]);
    expect(read(root, "a")).toBe("hidden");
  });

  test("cannot be a folder, or be reached by another case or Unicode form", async () => {
    const [store, root] = [new Store(), repository({ "src/caf\u00e9": "" })];
    await expect(start(store, root, naming("src"))).rejects.toMatchObject(refusal(/src is a folder/));
    const { snapshot } = await store.send(root);
    const decomposed = Buffer.from("src/cafe\u0301").toString("latin1");
    const { delta, refused } = await store.seal(snapshot, { "src/NEW": "x", [decomposed]: "x" });
    const spec = await taskOf(naming("src/new", "src/caf\u00e9"));
    expect([...refused, ...audit({ spec, policy: { protect: [] } }, delta.changes)]).toMatchObject([
      { file: "src/cafe\u0301", severity: "refuse" },
      { file: "src/NEW", severity: "refuse" },
    ]);
  });
});

describe("the user's git settings", () => {
  test("for diffs and quoting change neither the hashes nor the patch", async () => {
    async function evidence(settings) {
      const store = new Store();
      const root = repository({ "é.txt": "one\n\ntwo\n", old: "same\n" }, settings);
      const global = Object.entries(settings).map(([key, value]) => `[${key.replace(".", "]\n")} = ${value}\n`);
      vi.stubEnv("GIT_CONFIG_GLOBAL", save(global.join("")));
      writeFiles(root, { "ü.txt": "untracked\n" });
      const { snapshot } = await store.send(root);
      const edits = { [Buffer.from("é.txt").toString("latin1")]: "one\n\n2\n", old: null, new: "same\n" };
      const { delta } = await store.seal(snapshot, edits);
      const patch = [];
      for await (const chunk of store.bare.patch(snapshot.tree, delta.result_tree, {})) patch.push(chunk);
      return { tree: snapshot.tree, ...deltaHashes(delta), patch: patch.join("") };
    }
    const plain = await evidence({});
    expect(plain.patch).toContain("+2");
    const odd = { noprefix: "true", context: "0", renames: "false", suppressBlankEmpty: "true", external: "false" };
    const settings = Object.fromEntries(Object.entries(odd).map(([key, value]) => [`diff.${key}`, value]));
    for (const quotePath of ["true", "false"]) {
      const all = { ...settings, "core.quotePath": quotePath, "core.abbrev": "20", "color.ui": "always" };
      expect(await evidence(all)).toEqual(plain);
    }
  });

  test("for white space neither loosen a conflict nor alter the approved bytes", async () => {
    const store = new Store();
    const root = repository(
      { a: "x = 1\n", ".gitattributes": "* whitespace=trailing-space,tab-in-indent\n" },
      { "apply.whitespace": "fix", "apply.ignoreWhitespace": "change" },
    );
    const approved = "x = 1  \n \ty\t\n\n\n";
    const { delta } = await store.seal((await store.send(root)).snapshot, { a: approved });
    writeFiles(root, { a: "x  =  1\n" });
    expect([(await store.apply(root, delta)).conflicts, read(root, "a")]).toEqual([["a"], "x  =  1\n"]);
    writeFiles(root, { a: "x = 1\n" });
    await store.apply(root, delta);
    expect(read(root, "a")).toBe(approved);
  });
});

describe("writing a change", () => {
  function planned(paths = ["a", "sub/b", "z"]) {
    const [root, home] = [scratchFolder(), scratchFolder()];
    writeFiles(root, { a: "old", "sub/b": "old", z: "old" });
    const file = { link: false, mode: 0o644, content: Buffer.from("new") };
    const steps = paths.map((path) => ({ path, before: readFile(root, path), file }));
    const journals = new Journals(home);
    return { root, home, journals, write: () => journals.write(root, "task", steps) };
  }

  /** Runs `action` once, just before a file is moved into place at `path`. */
  function beforeRename(path, action) {
    const { renameSync } = fs;
    const spy = vi.spyOn(fs, "renameSync").mockImplementation((from, to) => {
      if (String(to) === path) {
        spy.mockRestore();
        action();
      }
      renameSync(from, to);
    });
  }

  function interrupted() {
    const plan = planned();
    beforeRename(join(plan.root, "z"), () => {
      throw new Error("power cut");
    });
    expect(plan.write).toThrow("power cut");
    return plan;
  }

  const moved = (path) =>
    expect.objectContaining({ status: "destination_changed", details: expect.objectContaining({ paths: [path] }) });

  test.each([
    ["content", "z", (root) => writeFiles(root, { z: "own" })],
    ["mode", "z", (root) => fs.chmodSync(join(root, "z"), 0o755)],
    ["existence", "fresh", (root) => writeFiles(root, { fresh: "own" })],
  ])("stops if a file's %s changes after the last check, just before the write", (_, path, change) => {
    const { root, journals, write } = planned(["a", "fresh", "z"]);
    change(root);
    const before = filesOf(root);
    expect(write).toThrow(moved(path));
    expect([journals.rollBack(root), filesOf(root)]).toEqual([undefined, before]);
  });

  test("keeps an edit that is saved while earlier files are being written", () => {
    const { root, journals, write } = planned();
    beforeRename(join(root, "a"), () => writeFiles(root, { z: "own" }));
    expect(write).toThrow(moved("z"));
    journals.rollBack(root);
    expect(["a", "sub/b", "z"].map((path) => read(root, path))).toEqual(["old", "old", "own"]);
  });

  test("reads each file back, and fails if it is not what was approved", () => {
    const { root, write } = planned();
    beforeRename(join(root, "z"), () => writeFiles(root, { a: "damaged" }));
    expect(write).toThrow("a does not hold what was written");
  });

  test("is not undone or hidden by a clean-up that fails, which names what it left", async () => {
    const { root, home, journals, write } = planned();
    git(root, "init", "--quiet");
    const warning = vi.spyOn(process, "emitWarning").mockReturnValue();
    const { rmSync } = fs;
    const stuck = vi.spyOn(fs, "rmSync").mockImplementation((path, options) => {
      if (options?.recursive && read(root, "z") === "new") throw new Error("busy");
      rmSync(path, options);
    });
    let scratch;
    await journals.exclusively(root, async () => {
      using tree = await readWorkingTree(await findCheckout(root));
      ({ scratch } = tree);
      write();
    });
    onTestFinished(scratch[Symbol.dispose]);
    expect(await journals.recover()).toEqual([]);
    expect(warning.mock.calls.join("\n")).toMatch(/Could not remove .*journals.*: busy\nCould not remove .*: busy/);

    stuck.mockRestore();
    expect([await journals.recover(), fs.readdirSync(join(home, "journals"))]).toEqual([[], []]);
    expect(read(root, "z")).toBe("new");
  });

  test.each(["sub", "."])("is not rolled back through a link that took the place of %s", async (folder) => {
    const { root, journals } = interrupted();
    const [elsewhere, swapped] = [scratchFolder(), join(root, folder)];
    writeFiles(elsewhere, { b: "new" });
    const before = filesOf(elsewhere);
    fs.rmSync(swapped, { recursive: true });
    fs.symlinkSync(elsewhere, swapped);
    const [{ edited, backups }] = await journals.recover();
    expect(filesOf(elsewhere)).toEqual(before);
    expect(edited).toContain("sub/b");
    expect(read(backups, "1")).toBe("old");
  });
});
