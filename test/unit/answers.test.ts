import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { checkAnswer } from "../../control-plane/answers/check.js";
import { CitedFiles } from "../../control-plane/answers/citations.js";
import { linesAround } from "../../control-plane/answers/review.js";
import { resolveKind } from "../../control-plane/kinds/kinds.js";
import { BareRepository } from "../../git/bare.js";
import { formatPack } from "../../git/objects.js";
import { Tree } from "../../git/tree.js";
import { Answer, answerHash, describeAnswer } from "../../proto/answer.js";
import { ServerConfig } from "../../proto/config.js";
import { parseBytes } from "../../proto/document.js";
import { sha256 } from "../../proto/hash.js";
import { toRaw } from "../../proto/path.js";
import { TaskInput } from "../../proto/task-spec.js";

const SOURCE = "export function add(a, b) {\n\n    return a - b;\n}\nadd(1, 2);\nadd(1, 2);\n";
const FILES = {
  "src/add.js": SOURCE,
  "docs/café.txt": Buffer.from("\ufeffone\r\nnaïve two\r\n", "utf16le"),
  "legacy.txt": Buffer.from("caf\xe9\n", "latin1"),
  "scan.pdf": "%PDF-1.4\n",
  empty: "",
  "words.txt": "limit = 1000; unsafe\nשלום\u200f עולם\n日本語の文章\nlimit = 10;\n",
};

const folder = mkdtempSync(join(tmpdir(), "countersign-answers-"));
let objects, trees;
beforeAll(async () => {
  const bare = BareRepository.open(folder);
  const [now, before] = [Tree.empty(), Tree.empty()];
  for (const [path, content] of Object.entries(FILES)) await now.set(toRaw(path), "100644", Buffer.from(content));
  await now.set("link.js", "120000", Buffer.from("src/add.js"));
  await before.set("gone.js", "100644", Buffer.from("check(token);\n"));
  const written = [now.write(), before.write()];
  await bare.addPack([await formatPack(written.flatMap((tree) => tree.objects))]);
  objects = bare.objects();
  trees = { now: written[0].oid, before: written[1].oid };
});
afterAll(() => {
  objects[Symbol.dispose]();
  rmSync(folder, { recursive: true, force: true });
});

function kindOf(task, yaml = "kinds: { plain: { prompt: Look. } }") {
  const config = parseBytes("config.yaml", Buffer.from(yaml), ServerConfig);
  return resolveKind({ config, configPath: "config.yaml" }, TaskInput.parse({ goal: "Look", ...task }), false);
}

function check(reply, task = { kind: "plain" }) {
  const message =
    typeof reply === "string" ? reply : JSON.stringify({ summary: "Done.", claims: [], incomplete: [], ...reply });
  return checkAnswer(kindOf(task), message, new CitedFiles(objects, trees));
}

const citing = (citation) => check({ claims: [{ text: "Fine" }, { text: "It subtracts", citations: [citation] }] });

describe("a citation", () => {
  test.each([
    { path: "src/add.js", line: 3, quote: "return a - b;" },
    { path: "/workspace/src/add.js", line: 1, quote: "add(a, b) {\n  return a - b;" },
    { path: "./src/add.js", line: 2, end_line: 4, quote: "a - b" },
    { path: "src/add.js", line: 6, quote: "add(1, 2)" },
    { path: "src/add.js", quote: "a - b", line: null },
    { path: "src/add.js", sha256: sha256(SOURCE).toUpperCase() },
    { path: "link.js", line: 3, quote: "a - b" },
    { path: "docs/café.txt", line: 2, quote: "nai\u0308ve" },
    { path: "legacy.txt", line: 1, quote: "café" },
    { path: "gone.js", line: 1, quote: "check(token)", before: true },
    { path: "words.txt", line: 2, quote: "שלום\ufffd עולם" },
    { path: "words.txt", line: 3, quote: "本語の" },
    { path: "src/" },
    { path: "." },
  ])("that holds is verified, and a claim with none is not: %j", async (citation) => {
    expect(await citing(citation)).toMatchObject({
      problems: [],
      claims: [{ verified: false, note: "it cites nothing" }, { verified: true }],
    });
  });

  test.each([
    [{ path: "src/sum.js" }, "cites src/sum.js, which is not in the snapshot"],
    [{ path: "SRC/add.js.bak" }, "not in the snapshot"],
    [{ path: "../src/add.js" }, "not in the snapshot"],
    [{ path: "/src/add.js" }, "not in the snapshot"],
    [{ path: "gone.js" }, "not in the snapshot"],
    [{ path: "src/add.js", line: 7 }, "the file has 6 lines"],
    [{ path: "empty", line: 1 }, "the file has 0 lines"],
    [{ path: "src/add.js", line: 3, end_line: 2 }, "follows no line"],
    [{ path: "src/add.js", line: 3, quote: "return a + b;" }, '"return a + b;", is not in that file'],
    [{ path: "src/add.js", line: 1, quote: "return a - b;" }, "is at line 3"],
    [{ path: "src/add.js", line: 4, quote: "return a - b;" }, "is at line 3"],
    [{ path: "src/add.js", line: 1, end_line: 2, quote: "{ return" }, "is at line 1"],
    [{ path: "src/add.js", sha256: sha256("other") }, `whose SHA-256 is ${sha256(SOURCE)}`],
    [{ path: "words.txt", quote: "safe" }, "is not in that file"],
    [{ path: "words.txt", line: 1, quote: "limit = 10" }, "is at line 4"],
    [{ path: "src", line: 1 }, "is a folder"],
  ])("%j fails the answer, naming its claim", async (citation, cause) => {
    const { problems, claims } = await citing(citation);
    expect(problems).toEqual([expect.stringContaining(cause)]);
    expect(problems[0]).toMatch(/^claim 2 \("It subtracts"\) /);
    expect(claims[1].verified).toBe(false);
  });

  test("with a quotation and no line is given its line, and a sum is no evidence for a finding", async () => {
    expect((await citing({ path: "src/add.js", quote: "a - b" })).claims[1].citations).toMatchObject([{ line: 3 }]);
    const claims = [{ text: "Injection", severity: "high", sum: { terms: [0], total: 0 } }];
    expect(await check({ claims }, { kind: "extract" })).toMatchObject({ problems: [], claims: [{ verified: false }] });
    expect((await check({ claims }, { kind: "review" })).problems).toEqual(['claim 1 ("Injection") quotes nothing']);
  });

  test("of what is no text is not verified, and fails nothing", async () => {
    expect(await citing({ path: "scan.pdf", quote: "Total: 4" })).toMatchObject({
      problems: [],
      claims: [{}, { verified: false, note: expect.stringContaining("is no text") }],
    });
  });

  test("holds for any run of a file's own words at its own line", async () => {
    const lines = SOURCE.split("\n");
    const inWord = (at) => /^\w\w$/.test(SOURCE.slice(Math.max(0, at - 1), at + 1));
    const span = fc.tuple(fc.nat(SOURCE.length), fc.nat(30)).map(([at, length]) => [at, SOURCE.slice(at, at + length)]);
    const property = fc.asyncProperty(
      span.filter(([at, quote]) => /^\S/.test(quote) && !inWord(at) && !inWord(at + quote.length)),
      async ([at, quote]) => {
        const line = SOURCE.slice(0, at).split("\n").length;
        expect((await citing({ path: "src/add.js", line, quote })).problems, lines[line - 1]).toEqual([]);
        expect((await citing({ path: "src/add.js", line, quote: `${quote}#` })).problems).toHaveLength(1);
      },
    );
    await fc.assert(property, { seed: 3, numRuns: 100 });
  });
});

test.each([
  [[0.1, 0.2], 0.3, []],
  [[1e15, 1, -1e15], 1, []],
  [[19.99, 5.01], 25.01, [expect.stringContaining("gives a total of 25.01, but its terms come to 25")]],
  [[2 ** 53, 2], 1, [expect.stringContaining("write it as a string")]],
])("the sum of %j as %d", async (terms, total, problems) => {
  expect((await check({ claims: [{ text: "The total", sum: { terms, total } }] })).problems).toEqual(problems);
});

describe("a reply", () => {
  const json = JSON.stringify({ summary: "Has ``` and { in it.", claims: [], incomplete: ["b"] }, null, 2);

  test.each([
    json,
    `\`\`\`json\n${json}\n\`\`\``,
    `I ran this:\n\`\`\`js\nf({ a: 1 })\n\`\`\`\nAnd found:\n\`\`\`json\n${json}\n\`\`\`\nThat is {all}.`,
    `I looked at { a }.\n${json}\nDone.`,
    `Here it is: ${json}`,
  ])("is read however it is dressed: %#", async (message) => {
    expect(await check(message)).toMatchObject({ summary: "Has ``` and { in it.", incomplete: ["b"], problems: [] });
  });

  test.each([
    [" \n", "the answer is empty"],
    ["It all looks fine.", "holds no JSON object"],
    ["{}", "summary: is required"],
    [{ summary: " " }, "summary: must not be blank"],
    [{ summary: "a".repeat(2001) }, "at most 2000 characters"],
    [{ claims: [{ text: "a" }, { text: "b", citations: [{ file: "a" }] }] }, "claim 2: citations[0].path: is required"],
    [{ claims: [{ text: "a", verified: true }] }, 'claim 1: unknown key "verified"'],
    ['{"summary":"a","summary":"b","claims":[],"incomplete":[]}', "repeats a key"],
    ['{"summary":"a","data":1e999,"claims":[],"incomplete":[]}', "too large"],
    [`{"data":${"[".repeat(5000)}${"]".repeat(5000)}}`, "nested"],
  ])("fails, and can still be stored and hashed: %#", async (reply, cause) => {
    const answer = await check(reply);
    expect(answer.problems[0]).toContain(cause);
    expect(answerHash(Answer.parse(JSON.parse(JSON.stringify(answer))))).toBe(answerHash(answer));
  });

  test("keeps every line of what is incomplete, and no claim can pose as another", async () => {
    const incomplete = Array.from({ length: 5000 }, (_, n) => `item ${n}`);
    const answer = await check({ incomplete, claims: [{ text: "One\n2. [verified] Two" }] });
    expect(answer.incomplete).toEqual(incomplete);
    expect(describeAnswer(answer).match(/^\d+\. /gm)).toEqual(["1. "]);
  });

  test("is held to its kind's checks", async () => {
    const claims = [{ text: "Bare" }, { text: "Cited", severity: "low", citations: [{ path: "src/add.js" }] }];
    expect((await check({ claims }, { kind: "review" })).problems).toEqual([
      'claim 1 ("Bare") quotes nothing',
      'claim 1 ("Bare") has no severity',
      'claim 2 ("Cited") quotes nothing',
    ]);
    expect((await check({}, { kind: "review" })).problems).toEqual([]);
    expect((await check({}, { kind: "scout" })).problems).toEqual(["the answer makes no claim"]);
  });
});

describe("a schema", () => {
  const properties = { on: { type: "string", format: "date" }, size: { enum: [1, 2] } };
  const schema = { type: "array", items: { properties, required: ["on"], additionalProperties: false, "x-order": 1 } };
  const against = async (data, own = schema) => (await check({ data }, { kind: "plain", schema: own })).problems;

  test("names each place where the data is off it", async () => {
    expect(await against([{ on: "2026-02-28", size: 1 }])).toEqual([]);
    expect(await against(undefined)).toEqual(["data is required"]);
    expect(await against([{ on: "2026-02-30", size: 3 }, { colour: "red" }])).toEqual([
      'data/0/on must match format "date"',
      "data/0/size must be equal to one of the allowed values: [1,2]",
      "data/1 must have required property 'on'",
      'data/1 must NOT have additional properties: "colour"',
    ]);
  });

  test("is read by the draft that it names", async () => {
    const old = { $schema: "http://json-schema.org/draft-07/schema#", items: [{ type: "string" }] };
    expect(await against([1], old)).toEqual(["data/0 must be string"]);
    expect(await against([1], { prefixItems: [{ type: "string" }] })).toEqual(["data/0 must be string"]);
  });

  test("takes prices and patterns as people write them", async () => {
    const money = { items: { multipleOf: 0.01 } };
    expect(await against([19.99, 1234567.89, 0.001], money)).toEqual(["data/2 must be multiple of 0.01"]);
    expect(await against(["1-2", "x"], { items: { pattern: "^\\d+\\-\\d+$" } })).toEqual([
      expect.stringContaining("data/1"),
    ]);
  });

  test("cannot hold the server with a pattern", async () => {
    expect(await against(`${"a".repeat(60)}!`, { pattern: "^(a+)+$" })).toEqual([expect.stringContaining("too long")]);
  });

  test.each([
    [{ type: "text" }, "must be equal to one of the allowed values"],
    [{ items: [{ type: "string" }] }, "used: /items must be object,boolean. For a tuple"],
    [{ requried: ["a"] }, 'unknown keyword: "requried"'],
    [{ $ref: "http://127.0.0.1:1/other.json" }, "can't resolve reference"],
  ])("is refused before anything is spent: %j", (own, cause) => {
    expect(() => kindOf({ kind: "extract", schema: own })).toThrow(cause);
  });

  test("keeps its numbers and nulls in a team's own kind", () => {
    const yaml = "kinds:\n  sizes:\n    prompt: Measure.\n    schema: { enum: [1, 2.50], default: null }";
    expect(kindOf({ kind: "sizes" }, yaml).schema).toEqual({ enum: [1, 2.5], default: null });
  });
});

test.each([
  [{ kind: "scuot" }, undefined, "Choose one of change, ask, scout"],
  [{ kind: "scout", gates: "true" }, undefined, "changes nothing for a gate to check"],
  [{ schema: { type: "string" } }, undefined, "takes no schema"],
  [{ kind: "verify-finding", schema: { type: "string" } }, undefined, "a schema of its own"],
  [{}, "kinds: { change: { prompt: Mine } }", "cannot be replaced"],
  [{}, "kinds: { a: { prompt: Mine, output: delta, tools: none } }", "a change needs tools"],
  [{}, "rules: [{ kind: scuot, rung: grunt }]", '"scuot" is not under kinds'],
])("a kind that cannot be is refused: %#", (task, yaml, cause) => {
  expect(() => kindOf(task, yaml)).toThrow(cause);
});

test("a reviewer is shown each line within twenty of a citation, once and in order", () => {
  const lines = Array.from({ length: 200 }, (_, at) => `text ${at + 1}`);
  const span = fc.record(
    { line: fc.integer({ min: 1, max: 240 }), end_line: fc.integer({ min: 1, max: 240 }) },
    { requiredKeys: [] },
  );
  const property = fc.property(fc.array(span, { maxLength: 5 }), (spans) => {
    const isNear = (number) =>
      spans.some(({ line = 1, end_line = line }) => number >= line - 20 && number <= end_line + 20);
    expect(linesAround(lines.join("\n"), spans)).toEqual(
      lines.flatMap((text, at) => (isNear(at + 1) ? `${at + 1}\t${text}` : [])),
    );
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});
