// Leads on the fleet, batches and attempts, in real containers. Providers are scripted.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { LEAD_PATH, LEAD_TOOL } from "../../proto/tree.js";
import { approve, startProvider } from "../../scripts/lib/scripted-provider.mjs";
import { Embedded, HOLD, script, SCRIPT_ROUTE, standsBy } from "../support/deployments.js";
import { read } from "../support/files.js";

/** A briefing quotes its workers' scripts, so a lead's has a mark of its own. */
const LEAD_ROUTE = { agent: "command", command: SCRIPT_ROUTE.command.map((word) => word.replace("RUN:", "LEAD:")) };
const leading = (source) => script(source).replace("RUN:", "LEAD:");
const tool = (verb, document) => `${LEAD_TOOL} ${verb} <<'EOF'\n${JSON.stringify(document)}\nEOF\n`;
const SPEC = tool("spec", { plan: "As asked", success_gates: ["true"] });
const told = (text) => `grep -q '${text}' /tmp/packet`;
const APPROVE_WHEN_READY = `if ${told("has passed its gates, and")}; then ${LEAD_TOOL} approve; exit; fi\n`;

let cs, provider;
beforeAll(async () => {
  provider = await startProvider(() => approve());
  const claude = (model, rung) => ({ agent: "claude-code", provider: "anthropic", model, rung });
  cs = await Embedded.start({
    env: { TEST_KEY: "dummy-provider-key" },
    config: {
      providers: {
        anthropic: { protocol: "anthropic", base_url: provider.url, key_env: "TEST_KEY" },
        openai: { protocol: "openai", base_url: `${provider.url}/v1`, key_env: "TEST_KEY" },
      },
      routes: {
        haiku: claude("claude-haiku-4-5", "grunt"),
        opus: claude("claude-opus-4-8", "orchestrator"),
        gpt: { provider: "openai", model: "gpt-5.5", rung: "orchestrator" },
        mate: { ...SCRIPT_ROUTE, rung: "workhorse" },
        foreman: { ...LEAD_ROUTE, rung: "workhorse" },
        boss: { ...LEAD_ROUTE, rung: "orchestrator" },
        chief: { ...LEAD_ROUTE, rung: "executive" },
      },
      runner: { slots: 2 },
    },
  });
});
afterAll(async () => {
  provider?.close();
  await cs?.remove();
});

const get = async (path) => (await cs.api(path)).json();
const outcomes = ({ children }) => Object.fromEntries(children.map(({ name, outcome }) => [name, outcome]));

describe("a lead on the fleet", () => {
  test("Claude Code leads three workers to one countersigned patch, past two that fail only together", async () => {
    const repo = cs.repository({
      "math.js": "exports.add = (a, b) => a + b;\n",
      "check.js": `for (const f of require("fs").readdirSync(".")) if (/^(total|math)\\.js$/.test(f)) require("./" + f);\n`,
    });
    const subtasks = [
      { name: "rename", goal: "DO:sed -i s/add/sum/ math.js:", allowed_paths: ["math.js"] },
      { name: "total", goal: `DO:echo 'require("./math").add(1, 2);' >total.js:`, allowed_paths: ["total.js"] },
      { name: "notes", goal: "DO:echo Sums. >NOTES.md:", allowed_paths: ["NOTES.md"] },
    ].map((subtask) => ({ ...subtask, gates: ["node check.js"] }));
    const mend = { ...subtasks[1], name: "mend", goal: "DO:sed -i s/add/sum/ total.js:", after: ["rename"] };
    const spec = { plan: "Rename add", success_gates: ["node check.js"], failure_gates: ["grep -q add math.js"] };
    const stepOf = (prompt) => {
      if (!prompt.includes("You lead this task")) return /DO:(.*):/.exec(prompt)[1];
      if (prompt.includes("has passed its gates, and")) return `git diff HEAD; ${LEAD_TOOL} approve`;
      if (prompt.includes("add is not a function")) return tool("dispatch", mend);
      return `echo mine >lead.txt\n${tool("spec", spec)}${tool("dispatch", subtasks)}`;
    };
    provider.script = ({ checkpoint, prompt, turn }) => {
      if (checkpoint) return approve();
      return turn === 0 ? { tool: "Bash", input: { command: stepOf(prompt) } } : { text: "It is done." };
    };

    const task = await cs.json(["run", "Refactor the math module. opus, haiku.", "--mode", "max"], repo);
    expect(task, task.message).toMatchObject({
      code: 0,
      waiting_for: "apply",
      goal: "Refactor the math module.",
      files: [{ path: "NOTES.md" }, { path: "math.js" }, { path: "total.js" }],
      children: ["rename", "total", "notes", "mend"].map((name) => ({ name, outcome: "passed", route: "haiku" })),
      reviews: [{ checkpoint: "plan" }, { checkpoint: "final", fingerprint: "openai:gpt-5.5:default" }],
    });
    expect(task.phases.filter(({ phase }) => phase === "gate").map(({ outcome }) => outcome)).toEqual([
      "failed",
      "passed",
    ]);
    expect(task.cost_usd).toBeGreaterThan(task.children.reduce((sum, { cost_usd }) => sum + cost_usd, 0));

    const calls = provider.calls.filter(({ checkpoint }) => !checkpoint);
    expect(calls.findLast(({ model }) => model.includes("opus")).raw).toContain("+exports.sum");
    for (const { raw } of calls.filter(({ model }) => model.includes("haiku"))) {
      expect(raw).not.toContain("Refactor the math module");
      expect(raw.match(/DO:/g)).toHaveLength(1);
    }
    const { payload } = JSON.parse((await cs.caller.cli(["receipt", task.id])).stdout);
    expect(JSON.parse(Buffer.from(payload, "base64")).predicate).toMatchObject({
      lead: { name: "lead:opus", known_by: "observed", fingerprint: "anthropic:claude-opus-4-8:default" },
      started_by: { name: "owner" },
      worker: null,
      worker_models: [{ served: "claude-haiku-4-5" }],
      parts: { length: 4 },
    });
    expect(await cs.json(["apply", task.id], repo)).toMatchObject({ applied: true });
    expect(read(repo, "total.js")).toBe('require("./math").sum(1, 2);\n');
  });

  test("each rule of the ladder is refused to a sandbox that breaks it", async () => {
    const attempt = (label, command) => `echo "${label}: $({ ${command}\n} 2>&1 && echo ALLOWED)"\n`;
    const dispatching = (label, fields) => attempt(label, tool("dispatch", { name: "x", goal: "x", ...fields }).trim());
    const raw = (path, body) =>
      `node -e 'fetch("http://127.0.0.1:'$PORT'${path}", { method: "POST", body: ${JSON.stringify(JSON.stringify(body))} }).then(async (reply) => { console.log(reply.status, await reply.text()); process.exitCode = 1 })'`;
    const port = `PORT=$(tr '\\0' '\\n' </proc/$(pgrep -nf shim)/cmdline | grep -x '[0-9]*' | head -n 1)\n`;
    const grunt =
      port +
      attempt("grunt", raw(LEAD_PATH, { version: 1, args: ["dispatch"], input: "{name: x, goal: x}" })) +
      attempt("author", raw(LEAD_PATH, { version: 1, args: ["approve"], input: "" })) +
      attempt("push", raw("/v1/tasks/0/push", {})) +
      "echo x >src/a/x";
    const foreman =
      APPROVE_WHEN_READY +
      SPEC +
      dispatching("unwritten", {}) +
      dispatching("peer", { allowed_paths: ["src/a/"], worker: "mate" }) +
      dispatching("depth", { allowed_paths: ["src/a/"], attempts: 2 }) +
      dispatching("inner scope", { allowed_paths: ["src/b/"] }) +
      attempt("sibling", `${LEAD_TOOL} drop middle`) +
      tool("dispatch", { name: "leaf", goal: script(grunt), allowed_paths: ["src/a/"], gates: ["true"] });
    const chief =
      APPROVE_WHEN_READY +
      dispatching("no spec", {}) +
      SPEC +
      dispatching("upward", { worker: "chief", gates: ["true"] }) +
      dispatching("grunt as lead", { lead: "script" }) +
      dispatching("no allowlist", { lead: "foreman", allowed_paths: ["."] }) +
      dispatching("scope", { allowed_paths: ["docs/"] }) +
      dispatching("budget", { budget_usd: 3 }) +
      dispatching("stranger", { from: "0" }) +
      attempt("early", `${LEAD_TOOL} approve`) +
      tool("dispatch", { name: "middle", goal: leading(foreman), lead: "foreman", allowed_paths: ["src/a/"] });

    const repo = cs.repository({ "src/a/x": "", "src/b/x": "" });
    const task = await cs.json(["run", leading(chief), "--lead", "chief", "--allow", "src/", "--budget", "2"], repo);
    expect(task, task.message).toMatchObject({ mode: "lite", waiting_for: "apply", files: [{ path: "src/a/x" }] });
    const middle = await get(`/tasks/${task.children[0].id}`);
    const ids = [task.id, middle.id, middle.children[0].id];
    const logs = (await Promise.all(ids.map((id) => cs.logs(id)))).join("\n");
    expect(logs).not.toContain("ALLOWED");
    for (const refusal of [
      /no spec: Write the spec first/,
      /upward: .*on the executive rung, and the lead, chief, delegates only below executive/,
      /grunt as lead: .*a grunt never delegates/,
      /no allowlist: .*\. is not within the allowed paths/,
      /scope: .*docs\/ is not within the allowed paths above it: src\//,
      /budget: .*more than the \$2/,
      /stranger: .*from/,
      /early: Only a combined change/,
      /unwritten: .*only within a written allowlist/,
      /peer: .*delegates only below workhorse/,
      /depth: .*at most 3 tasks deep/,
      /inner scope: .*src\/b\/ is not within/,
      /sibling: "middle" is no subtask of yours/,
      /grunt: 403 A grunt never delegates/,
      /author: 403 A grunt never/,
      /push: 403/,
    ]) {
      expect(logs).toMatch(refusal);
    }
    for (const action of ["approve", "revise"]) {
      const json = action === "approve" ? { binding: task.binding } : { message: "More" };
      expect((await (await cs.api(`/tasks/${middle.id}/${action}`, { json })).json()).message).toContain(
        "is a part of task",
      );
    }
  });

  test("a question climbs from worker to caller, holds no container, and leads never starve their workers", async () => {
    const worker = `if ${told("Answer: blue")}; then echo blue >colour; else echo 'NEEDS_CONTEXT: Which colour?'; fi`;
    const lead = `${APPROVE_WHEN_READY}
      if ${told("Answer: blue")}; then ${LEAD_TOOL} revise paint blue; exit; fi
      if ${told("Which colour?")}; then echo 'NEEDS_CONTEXT: Which colour, please?'; exit; fi
${SPEC}${tool("dispatch", { name: "paint", goal: script(worker), gates: ["true"] })}`;
    const repo = cs.repository({ "a.txt": "a\n" });
    // As many leads as there are slots.
    const tasks = await Promise.all([1, 2].map(() => cs.json(["run", leading(lead), "--lead", "boss"], repo)));
    expect(tasks).toMatchObject(Array(2).fill({ code: 2, question: "Which colour, please?" }));
    await cs.noContainerLeft();
    const answered = await cs.json(["answer", tasks[0].id, "blue"]);
    expect(answered, answered.message).toMatchObject({ waiting_for: "apply", files: [{ path: "colour" }] });
    expect((await cs.json(["answer", answered.id, "red"])).message).toContain("has no open question");
  });
});

describe("a batch", () => {
  const batch = (repo, document, ...flags) => {
    const file = join(cs.caller.folder, "batch.json");
    writeFileSync(file, JSON.stringify(document));
    return cs.caller.cli(["batch", file, ...flags], { cwd: repo });
  };

  test("builds each task on those before it, and lands as one change", async () => {
    const repo = cs.repository({ "log.txt": "0\n" });
    const { code, stdout } = await batch(repo, {
      gates: ["test -s log.txt"],
      final_gates: ["grep -q 2 copy.txt"],
      tasks: [
        { name: "copy", goal: script("cp log.txt copy.txt"), allowed_paths: "copy.txt", after: "two" },
        { name: "one", goal: script("echo 1 >>log.txt"), allowed_paths: "log.txt" },
        { name: "two", goal: script("echo 2 >>log.txt"), allowed_paths: "*.txt", after: "one" },
      ],
    });
    expect(code, stdout).toBe(0);
    expect(stdout).toMatch(/SUBTASK +ID +STATE +ROUTE.*\n +one +\w{12} +passed +script/);
    const { tasks } = await get("/tasks?limit=1");
    await cs.land(tasks[0], repo);
    expect(read(repo, "copy.txt")).toBe("0\n1\n2\n");
  });

  test("repeats a task over paths, whose names stay text in a gate", async () => {
    const names = ["a b.md", "$(touch pwned)'.md"];
    const repo = cs.repository({ ...Object.fromEntries(names.map((name) => [name, "old\n"])), "c.txt": "old\n" });
    const goal = `${script('echo new >"$(sed -n "s/^Do this for //; s/md\\.$/md/p" /tmp/packet)"')}`;
    const gate = `grep -q new {path} && test -s "{path}" && test -s '{path}'`;
    const task = await cs.json(["run", goal, "--each", "*.md", "--gate", gate], repo);
    expect(task, task.message).toMatchObject({
      waiting_for: "approval",
      files: names.sort().map((path) => ({ path })),
    });
  });

  test("that is cancelled stops its whole tree", async () => {
    const repo = cs.repository({ "a.txt": "a\n" });
    const tasks = [
      { name: "raced", goal: script(HOLD), allowed_paths: "a", attempts: 3 },
      { name: "later", goal: script(HOLD), after: "raced" },
    ];
    const { id } = JSON.parse((await batch(repo, { gates: "true", tasks }, "--detach", "--json")).stdout);
    await expect.poll(async () => (await get("/server")).active_tasks).toBe(5);
    await expect
      .poll(async () => (await cs.runner.containers()).filter((each) => !standsBy(each)).length)
      .toBeGreaterThan(1);
    const cancelled = await cs.json(["cancel", id]);
    expect(outcomes(cancelled)).toEqual({ raced: "failed", later: "blocked" });
    expect(await get("/server")).toMatchObject({ active_tasks: 0 });
    await cs.noContainerLeft();
  });
});
