import { describe, expect, test } from "vitest";
import { BatchFile } from "../../cli/batch/file.js";
import { ServerConfig } from "../../proto/config.js";
import { parseBytes } from "../../proto/document.js";
import { describeGateOutcome, GateInput } from "../../proto/gate.js";
import { canonicalJson, domainHash } from "../../proto/hash.js";
import { TaskInput } from "../../proto/task-spec.js";

const task = (source) => parseBytes("task.yaml", Buffer.from(source), TaskInput);
const config = (source) => parseBytes("config.yaml", Buffer.from(source), ServerConfig);

const batch = (source) => parseBytes("batch.yaml", Buffer.from(source), BatchFile);
const nested = (depth, inner = "") => "[".repeat(depth) + inner + "]".repeat(depth);

const CLEAN =
  "goal: |\n  Fold é\n  and 日本\nallowed_paths: [src/]\ngates: [{ argv: [npm, test], cwd: ., timeout_seconds: 300 }]\n";
const EXPECTED = {
  version: 1,
  goal: "Fold é\nand 日本",
  allowed_paths: ["src/"],
  gates: [{ argv: ["npm", "test"], cwd: ".", timeout_seconds: 300 }],
  acceptance_criteria: [],
  constraints: [],
  out_of_scope: [],
};

describe("a task file reads the same", () => {
  test.each([
    ["as it is", CLEAN],
    ["with a byte-order mark and CRLF", `\ufeff${CLEAN.replaceAll("\n", "\r\n")}`],
    ["in UTF-16", Buffer.from(`\ufeff${CLEAN}`, "utf16le")],
    ["in big-endian UTF-16 with no mark", Buffer.from(CLEAN, "utf16le").swap16()],
    ["with comments, blank lines and an empty key", `---\n# A task\n${CLEAN}constraints:\n#  - none\n\n\n`],
    ["as JSON with tabs", JSON.stringify(EXPECTED, null, "\t")],
    ["as JSON with a comment and a quoted version", `// A task\n${JSON.stringify({ ...EXPECTED, version: "1" })}`],
    ["inside a Markdown fence", `\`\`\`yaml\n${CLEAN}\`\`\`\n`],
    ["with no-break spaces", CLEAN.replace("goal: ", "goal:\u00a0").replaceAll("\n  ", "\n\u00a0\u00a0")],
    ["with ./src/", CLEAN.replace("src/", "./src/")],
    ["with src\\", CLEAN.replace("[src/]", "src\\")],
    ["with a command line and 5m", CLEAN.replace("[npm, test]", "npm test").replace("300", "5m")],
  ])("%s", (_, source) => expect(task(source)).toEqual(EXPECTED));
});

test.each([
  ["plan: x\n", "task.yaml, line 1: goal: is required"],
  ["goal: a\ngoal: b\n", 'line 2: "goal" is given twice'],
  ['{\n"goal": "a",\n"goal": "b"}', 'line 3: "goal" is given twice'],
  ["goal: Fix: the date\n", "line 1: a value that holds a colon and a space needs quotes"],
  ["goal: 12\n", "line 1: goal: expected text; put the value in quotes"],
  [
    "goal: a\ngates:\n  - argv: [a]\n    timeout_seconds: soon\n",
    'line 4: gates[0].timeout_seconds: expected a duration, such as 300 or 5m, not "soon"',
  ],
  [
    "goal: a\ngates:\n  - argv: [a]\n    timeout: 5\n",
    'line 4: gates[0]: unknown key "timeout". Did you mean "timeout_seconds"?',
  ],
  ["goal: a\ngates: [[]]\n", "line 2: gates[0].argv: must name a program"],
  ["goal: a\nallowed_paths:\n  - src\n  - ../up\n", 'line 4: allowed_paths[1]: "../up" is outside the repository'],
  ["goal: a\nallowed_paths: []\n", "line 2: allowed_paths: must name a path"],
  ["goal: a\nallowed_paths:\n", "line 2: allowed_paths: must name a path"],
  ["goal: a\nallowed_paths:\n  - *.js\n", "line 3: a value that starts with * needs quotes"],
  ["goal: a\nallowed_paths:\n  - !src/secret\n", "line 3: a value that starts with ! needs quotes"],
  ["goal: Fix issue #12 in the parser\n", "line 1: a # after a space starts a comment"],
  ["goal: a\ngates: [[sleep, 0.10]]\nversion: 2\n", "line 3: version: must be 1"],
  ["- goal\n", "line 1: expected keys with values"],
  [Buffer.from("plan: x\ngoal: caf\xe9\n", "latin1"), "line 2: this is not UTF-8"],
  [`goal: ${"a".repeat(1 << 20)}`, "over the limit of 1 MiB"],
  [`goal: ${"[".repeat(50_000)}`, "line 1: lists and keys are nested more than 100 deep"],
  [`goal: a\nschema: &a { a: ${nested(60)} }\nplan: ${nested(60, "*a")}`, "line 3: lists and keys are nested more"],
  ["goal: a\nschema: &a { not: *a }", "line 2: the alias *a is inside what it stands for"],
  [`goal: &a ${"a".repeat(100_000)}\nrisks: [${"*a, ".repeat(42)}]`, "line 2: aliases repeat more than 4 MiB"],
  [`goal: a${"\n".repeat(400_000)}`, "over the limit of 400,000 tokens"],
  [`goal: a\nrisks: [${"{}, ".repeat(257)}]`, /^[^\n]*line 2: risks: may hold at most 256 entries$/],
  [`goal: a\ngates: a ${'"a"'.repeat(300_000)}`, "must have at most 100,000 characters"],
  [`goal: a\ngates: { argv: a, timeout_seconds: "1${" ".repeat(1e6)}x" }`, "expected a duration"],
  ["goal: a\n---\ngoal: b\n", "line 2: the file holds more than one document"],
  ["goal: a\ngates:\n\t- a\n", "line 3: this line is indented with a tab"],
  ["plan: a\n\ngoal: a\nplan: b\n", 'line 4: "plan" is given twice, first on line 1'],
  ['{\n"allowed_paths": ["src\\"],\n"goal": "a"}', "line 2: between double quotes a backslash starts an escape"],
  ['goal: a\nallowed_paths: ["src\\lib"]', "line 2: between double quotes a backslash starts an escape"],
  ['goal: a\nprivate: "true"', "line 2: private: expected true or false; take the quotes off"],
  ["goal: a\nprivate: no", /line 2: private: expected true or false$/],
  ["goal: a\ngates: { argv: a, timeout_seconds: 1h30 }", 'expected a duration, such as 300 or 5m, not "1h30"'],
  ["goal: a\ngates: { argv: a, timeout_seconds: 5ms }", 'not "5ms"'],
  ["goal: a\ngates: { argv: a, timeout_seconds: 0 }", "must be above 0"],
  [
    "gaol: a\n\npaln: b",
    /line 1: unknown key "gaol". Did you mean "goal"\?\n.*line 3: .*"plan"\?\n.*goal: is required/,
  ],
  ["goal: a\ngates:\n  argv: a\n  cdw: b", 'line 4: gates[0]: unknown key "cdw". Did you mean "cwd"?'],
  ["goal: a\ngates:\n  - <<:\n      argv: a\n      cdw: b", 'line 5: gates[0]: unknown key "cdw"'],
  [
    `a0: &a0 [x]\n${Array.from({ length: 30 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}]`).join("\n")}`,
    "alias",
  ],
])("a bad task file is refused with its cause: %#", (source, message) => {
  expect(() => task(source)).toThrow(message);
});

test.each([
  ["5 minutes", 300],
  ["5min", 300],
  ["1h30m", 5400],
  ["1.5 Hours", 5400],
  ["1m 30s", 90],
  ['" 90 "', 90],
])("the duration %s", (typed, meant) => {
  expect(task(`goal: a\ngates: { argv: a, timeout_seconds: ${typed} }`).gates[0].timeout_seconds).toBe(meant);
});

test("what looks like a comment stays, in JSON's strings and between YAML's braces", () => {
  const meant = { goal: "See http://a.test", allowed_paths: ["a/*/b/**/c"] };
  expect(task("{ goal: See http://a.test, allowed_paths: [a/*/b/**/c] }")).toMatchObject(meant);
  expect(task(`${JSON.stringify(meant)} // Done`)).toMatchObject(meant);
});

test("a file may be nested 100 deep", () => {
  expect(JSON.stringify(task(`goal: a\nschema: { a: ${nested(98, "b")} }`).schema.a)).toBe(nested(98, '"b"'));
});

test("all 500 tasks of a batch can share a value by an alias", () => {
  const { tasks } = batch(
    `- &first { goal: a, gates: &gates [npm test] }\n- { <<: *first, goal: b }\n${"- { goal: c, gates: *gates }\n".repeat(498)}`,
  );
  expect(tasks.map(({ gates }) => gates[0].argv.join(" "))).toEqual(Array(500).fill("npm test"));
  expect(tasks.slice(0, 3).map(({ goal }) => goal)).toEqual(["a", "b", "c"]);
});

test.each([
  ["- a\n- goal: b\n  afer: a\n", 'line 3: tasks[1]: unknown key "afer". Did you mean "after"?'],
  ["- a\n".repeat(5001), "tasks: may hold at most 500 tasks"],
])("a batch that is only a list is refused with its cause: %#", (source, message) => {
  expect(() => batch(source)).toThrow(message);
});

test("gates: [npm, test] is two gates, and the first one's failure says so", () => {
  const [gate] = task("goal: a\ngates: [npm, test]").gates;
  expect(describeGateOutcome({ ...gate, outcome: "failed", exit_code: 1, detail: null })).toBe(
    "failed with exit code 1 (a list holds whole commands, as in [npm test])",
  );
});

test("a word of a gate stays as it was typed", () => {
  expect(task("goal: a\ngates: [[python, 3.10, 007, true, null]]").gates[0].argv).toEqual([
    "python",
    "3.10",
    "007",
    "true",
    "null",
  ]);
});

test.each([
  ["npm test", ["npm", "test"]],
  [`node -e "exit(1)" 'a b'`, ["node", "-e", "exit(1)", "a b"]],
  ["npm run lint && npm test", ["sh", "-c", "npm run lint && npm test"]],
  ["CI=1 make", ["sh", "-c", "CI=1 make"]],
  ["node --test test/*.js", ["sh", "-c", "node --test test/*.js"]],
  ['echo "$HOME"', ["sh", "-c", 'echo "$HOME"']],
])("the gate %s", (line, argv) => expect(GateInput.parse(line).argv).toEqual(argv));

describe("the configuration", () => {
  const PROVIDER =
    'providers:\n  anthropic: { protocol: anthropic, base_url: "https://api.anthropic.com", key_env: ANTHROPIC_API_KEY }\n';

  test("takes model and command routes, and fills in limits", () => {
    const { routes, sandbox } = config(`${PROVIDER}routes:
  opus: { provider: anthropic, model: claude-opus-4-8, agent: claude-code, rung: orchestrator, effort: medium }
  codemod: { agent: command, command: [sh, -c, "./tools/rename.sh"], rung: grunt }`);
    expect([routes.opus.timeout_seconds, routes.codemod.command[2], sandbox.memory_mb]).toEqual([
      1800,
      "./tools/rename.sh",
      4096,
    ]);
  });

  test("keeps standby sandboxes for five minutes, or as long as it says, or not at all", () => {
    const standby = (text) => config(`runner: { ${text} }`).runner.standby_seconds;
    expect(["", "standby_seconds: 1h", "standby_seconds: 0"].map(standby)).toEqual([300, 3600, 0]);
    expect(() => standby("standby_seconds: -1")).toThrow("must be 0 or more");
    expect(() => standby("standby_seconds: 61m")).toThrow("must be at most 3600 seconds");
  });

  test.each([
    ['runner:\n  slots: "8"', "line 2: runner.slots: expected a number; take the quotes off"],
    ["runner:\n  slots: 0", "line 2: runner.slots: must be at least 1"],
    [
      `${PROVIDER}routes:\n  a: { agent: claude-code, model: m,\n    provider: other }`,
      'line 5: routes.a.provider: "other" is not under providers',
    ],
    [`${PROVIDER}routes:\n  a: { agent: claude-code, provider: anthropic }`, "line 4: routes.a.model: is required"],
    ["routes:\n  a: { agent: cursor }", "line 2: routes.a.agent: must be claude-code or codex"],
    ["routes:\n  my route: { agent: command, command: ls }", "line 2: routes.my route: a name may hold"],
    ["sandbox:\n  memory_mb: 2GB", "line 2: sandbox.memory_mb: expected a number"],
    [PROVIDER.replace("ANTHROPIC_API_KEY", "sk-ant-secret"), /^(?!.*sk-ant).*key_env: must be the name of a variable/],
  ])("names the field and line: %#", (source, message) => expect(() => config(source)).toThrow(message));
});

test("hashes are over canonical JSON under a domain, and never change between releases", () => {
  expect(canonicalJson({ b: [1, "é\n"], 10: null, 2: true, a: undefined })).toBe('{"10":null,"2":true,"b":[1,"é\\n"]}');
  // printf 'countersign/binding/v1\n{"a":1}' | sha256sum
  expect(domainHash("binding", { a: 1 })).toBe("7f1536c05b8faa654ae5efc7988f4b36f036feeb123a306405cf5f056eb67c7e");
});

describe("a budget", () => {
  const read = (text) => parseBytes("config.yaml", Buffer.from(`budgets:\n  - { per: team, ${text} }`), ServerConfig);

  test.each([
    ["usd: $20", { usd: 20, warn_at: 0.8 }],
    ['usd: "1,000.50", warn_at: 50%', { usd: 1000.5, warn_at: 0.5 }],
    ['usd: 0, warn_at: "0.9"', { usd: 0, warn_at: 0.9 }],
  ])("reads %s", (text, meant) => {
    expect(read(`every: day, ${text}`).budgets).toMatchObject([meant]);
  });

  test.each([
    ["every: day, usd: 1,000", 'line 2: between { and }, a comma ends the value at "1"'],
    ['every: day, usd: "1,50"', "must be an amount of dollars"],
    ["every: day, usd: 5, warn_at: 80", "such as 0.8 or 80%"],
    ["usd: 5", "is required: day or month"],
    ["every: day, usd: 5, name: ops", "is only for a user or a repository"],
  ])("refuses %s", (text, cause) => {
    expect(() => read(text)).toThrow(cause);
  });
});

test.each(["*/5 * * * *", "@weekly"])("%s without quotes is told to get them", (value) => {
  const read = () => parseBytes("config.yaml", Buffer.from(`schedules:\n  a:\n    cron: ${value}\n`), ServerConfig);
  expect(read).toThrow(`config.yaml, line 3: a value that starts with ${value[0]} needs quotes`);
});
