import { spawnSync } from "node:child_process";
import { isDeepStrictEqual } from "node:util";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { fillRoles } from "../../control-plane/tree/roles.js";
import { inDependencyOrder, progressOf, startsOf } from "../../control-plane/tree/schedule.js";
import { firstOutside, stemsOf } from "../../control-plane/tree/scopes.js";
import { wholeGates } from "../../control-plane/tree/whole.js";
import { ServerConfig } from "../../proto/config.js";
import { GateInput } from "../../proto/gate.js";
import { newSubtask, SubtaskInput } from "../../proto/tree.js";

const route = (model, rung) => ({ agent: "claude-code", provider: "p", model, rung });
const config = ServerConfig.parse({
  providers: { p: { protocol: "anthropic", base_url: "http://127.0.0.1:1" } },
  routes: {
    haiku: route("claude-haiku-4-5", "grunt"),
    flash: route("gemini-2.5-flash", "grunt"),
    sonnet: route("claude-sonnet-4-6", "workhorse"),
    smart: route("claude-opus-4-8", "orchestrator"),
    tests: { agent: "command", command: "true" },
  },
});

describe("models at the end of a goal", () => {
  const filled = (goal, flags = {}) => {
    const { task, lead, worker } = fillRoles(config, { task: { goal }, ...flags });
    return [task.goal, lead, worker];
  };

  test.each([
    ["opus, haiku.", {}, "smart", "haiku"],
    ["Haiku and Opus", {}, "smart", "haiku"],
    ["Use claude-opus-4-8 + sonnet, and haiku!", {}, "smart", "sonnet,haiku"],
    ["smart.", {}, "smart", undefined],
    ["sonnet", {}, undefined, "sonnet"],
    ["opus, haiku.", { lead: "sonnet" }, "sonnet", "haiku"],
    ["opus, haiku.", { worker: "flash" }, "smart", "flash"],
    ["flash, haiku.", { lead: "smart" }, "smart", "flash,haiku"],
    ["flash, haiku.", { worker: "sonnet" }, undefined, "sonnet"],
    ["flash, haiku.", { attempts: 2 }, undefined, "flash,haiku"],
  ])("%s with %j", (words, flags, lead, worker) => {
    expect(filled(`Fix v1.2 of it. ${words}`, flags)).toEqual(["Fix v1.2 of it.", lead, worker]);
  });

  test("fill the roles of each task of a batch", () => {
    const tasks = [{ goal: "A. sonnet." }, { goal: "B. sonnet.", worker: "flash" }, { goal: "C." }];
    expect(fillRoles(config, { task: { goal: "All" }, batch: { tasks } }).batch.tasks).toEqual([
      { goal: "A.", worker: "sonnet" },
      { goal: "B.", worker: "flash" },
      { goal: "C." },
    ]);
  });

  test.each(["haiku", "Write a haiku.", "Add these: opus, haiku.", "Fix it. Tests.", "Fix it. Thanks, and bye."])(
    "%s names none",
    (goal) => expect(filled(goal)).toEqual([goal, undefined, undefined]),
  );

  test.each([
    ["flash, haiku.", "flash and haiku are on one rung, grunt. Which"],
    ["opus, hiaku.", '"hiaku" is no route'],
    ["claude.", "could be the route haiku or sonnet"],
  ])("%s is a question", (words, message) => expect(() => filled(`Fix it. ${words}`)).toThrow(message));
});

test.each([
  ["src/a.js", ["src/*.js"], true],
  ["src/a/*.js", ["src"], true],
  ["src/a/*.js", ["src/**"], true],
  ["src/*.js", ["."], true],
  ["src/", ["src/*.js"], false],
  ["src2/a", ["src"], false],
  ["*.js", ["src/"], false],
  [".", ["src/", "*"], false],
])("%s within %j: %s", (inner, outer, within) => {
  expect(firstOutside([inner], outer)).toBe(within ? undefined : inner);
});

const overlap = (a, b) => a.some((one) => b.some((other) => one.startsWith(other) || other.startsWith(one)));

/** The rule for what starts, put plainly: each subtask is compared with every other. */
function startsByPairs({ strategy }, progress, children) {
  const stems = ({ reads, input }) => (strategy === "best_of" || reads ? [] : stemsOf(input.allowed_paths));
  const passed = new Map(progress.flatMap(({ name, child, outcome }) => (outcome === "passed" ? [[name, child]] : [])));
  return progress.flatMap(({ subtask, outcome }, index) => {
    const { after } = subtask.input;
    if (outcome !== "pending" || !after.every((name) => passed.has(name))) return [];
    const here = progress.filter((other) => isDeepStrictEqual(other.subtask.repository, subtask.repository));
    const near = here.filter((other) => overlap(stems(subtask), stems(other.subtask)));
    const ahead = (other) =>
      other.outcome === "running" || (other.outcome === "pending" && progress.indexOf(other) < index);
    if (near.some(ahead)) return [];
    const under = new Set([...after, ...near.map(({ name }) => name)].filter((name) => passed.has(name)));
    for (const name of under) for (const lower of passed.get(name)?.on ?? []) under.add(lower);
    const below = here.filter(({ name }) => under.has(name)).map(({ name }) => passed.get(name));
    return [{ subtask, on: children.filter((child) => below.includes(child)) }];
  });
}

test("the same subtasks start, on the same changes, as if every two were compared", () => {
  const path = fc.constantFrom("a", "a/", "a/b", "a/b/c.js", "A/c", "a/*.js", "ab", "c", "d/e", "d/f", "*.md", ".");
  const elsewhere = (repository, tree) => ({ snapshot: { repository, tree } });
  const entry = fc.record({
    allowed_paths: fc.option(fc.array(path, { minLength: 1, maxLength: 3 }), { nil: undefined, freq: 12 }),
    after: fc.array(fc.nat(), { maxLength: 1 }),
    on: fc.array(fc.nat(14).map(String), { maxLength: 2 }),
    outcome: fc.constantFrom(undefined, undefined, "passed", "passed", "passed", "running", "failed"),
    repository: fc.constantFrom(undefined, undefined, elsewhere("r", "1"), elsewhere("r", "2"), elsewhere("r/a", "1")),
    reads: fc.constantFrom(false, false, false, true),
    age: fc.nat(),
  });
  const strategies = fc.constantFrom("batch", "separate", "lead", "best_of");
  const property = fc.property(fc.array(entry, { maxLength: 14, size: "max" }), strategies, (entries, strategy) => {
    const subtasks = entries.map(({ allowed_paths, after, repository, reads }, n) => ({
      ...newSubtask({ name: String(n), allowed_paths, after: n === 0 ? [] : after.map((other) => String(other % n)) }),
      ...{ repository, reads },
    }));
    const children = entries
      .flatMap(({ outcome, on, age }, n) => (outcome ? { name: String(n), round: 1, told: 0, outcome, on, age } : []))
      .sort((a, b) => a.age - b.age);
    const state = [{ strategy }, progressOf({ subtasks }, children), children];
    expect(startsOf(...state)).toEqual(startsByPairs(...state));
  });
  fc.assert(property, { seed: 11, numRuns: 1500 });
});

test("every task starts once, after its dependencies, never beside an overlapping one, unless a dependency failed", () => {
  const entry = fc.record({
    scope: fc.constantFrom("a", "a/b", "A/c", "a/*.js", "ab", "c", "."),
    after: fc.array(fc.nat(), { maxLength: 2 }),
    passes: fc.constantFrom(true, true, false),
  });
  const property = fc.property(fc.array(entry, { maxLength: 9 }), fc.infiniteStream(fc.nat()), (entries, picks) => {
    const inputs = entries.map(({ scope, after }, n) => ({
      name: String(n),
      allowed_paths: [scope],
      after: n === 0 ? [] : after.map((other) => String(other % n)),
    }));
    const fanout = { strategy: "batch", subtasks: inDependencyOrder(inputs.map(newSubtask).reverse()) };
    const meet = (a, b) => overlap(...[a, b].map(({ name }) => stemsOf(inputs[name].allowed_paths)));
    const children = [];
    for (;;) {
      for (const { subtask, on } of startsOf(fanout, progressOf(fanout, children), children)) {
        const { name, after } = subtask.input;
        const near = children.filter((child) => meet(child, { name }));
        expect(near.map(({ outcome }) => outcome)).not.toContain("running");
        const needed = [...after, ...near.filter(({ outcome }) => outcome === "passed").map((child) => child.name)];
        expect(on.map((child) => child.name)).toEqual(expect.arrayContaining(needed));
        children.push({ name, round: 1, told: 0, on: on.map((child) => child.name), outcome: "running" });
      }
      const running = children.filter(({ outcome }) => outcome === "running");
      if (running.length === 0) break;
      const done = running[picks.next().value % running.length];
      done.outcome = entries[done.name].passes ? "passed" : "failed";
    }
    const canRun = (name) => inputs[name].after.every((other) => entries[other].passes && canRun(other));
    expect(children.map(({ name }) => name).sort()).toEqual(inputs.map(({ name }) => name).filter(canRun));
  });
  fc.assert(property, { seed: 7, numRuns: 300 });
});

test("more gates than a task may have run as one, which fails if any does", () => {
  const run = (last) => {
    const gates = [...Array.from({ length: 20 }, (_, n) => `test ${n} -ge 0`), last].map((gate) =>
      GateInput.parse(gate),
    );
    const subtasks = gates.map((gate, n) =>
      newSubtask(SubtaskInput.parse({ name: `t${n}`, goal: "x", gates: [gate] })),
    );
    const [{ argv }, ...others] = wholeGates({ given: { gates: [] }, subtasks }, []);
    expect(others).toEqual([]);
    return spawnSync(argv[0], argv.slice(1), { encoding: "utf8" });
  };
  expect(run({ argv: 'test "$A" = "it\'s"', env: { A: "it's" } })).toMatchObject({ status: 0 });
  expect(run("test a = b")).toMatchObject({ status: 1, stdout: "This failed: test a = b\n" });
});
