import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { renderPatch } from "../../../cli/render/patch.js";
import { parseDiff } from "../../../console/diff/parse.js";
import { parseCapture } from "../../../control-plane/evidence/capture.js";
import { seal } from "../../../control-plane/evidence/seal.js";
import { BareRepository } from "../../../git/bare.js";
import { formatPack, objectId } from "../../../git/objects.js";
import { Tree } from "../../../git/tree.js";
import { SealedDelta } from "../../../proto/delta.js";
import { sha256 } from "../../../proto/hash.js";
import { toRaw } from "../../../proto/path.js";
import { EMPTY_TREE } from "../../../proto/snapshot.js";
import { Failure } from "../../../proto/status.js";
import { readAtMost } from "../../../proto/streams.js";
import { scratchFolder } from "../../support/files.js";
import { captureOf, differences, treePairs } from "../../support/random-trees.js";
import { cuts, damaged, fuzz, inPieces, seed, times } from "./fuzz.js";

const file = (content = "x") => ({ mode: "100644", content });
const utf8 = (text) => Buffer.from(text).toString("latin1");

async function treeOf(files) {
  const tree = Tree.empty();
  for (const [path, { mode, content }] of files) await tree.set(path, mode, Buffer.from(content, "latin1"));
  return tree.write();
}

describe("a capture", () => {
  test("gives back its changes, however it arrives", async () => {
    const property = fc.asyncProperty(treePairs(6).map(differences), cuts, async (changes, lengths) => {
      const read = await parseCapture(inPieces(captureOf(changes), lengths), 1);
      expect(
        read.map(({ path, mode, content }) => [path, mode ? { mode, content: content.toString("latin1") } : undefined]),
      ).toEqual(changes);
    });
    await fuzz(50, property);
  });

  test("that is damaged is read or refused, the same however it arrives", async () => {
    const whole = captureOf([["a", file("one\n")], ["gone"], ["b/c", { mode: "120000", content: "a" }]]).toString(
      "latin1",
    );
    const read = (pieces) =>
      parseCapture(pieces, 1).catch((error) => error instanceof Failure || Promise.reject(error));
    const property = fc.asyncProperty(
      damaged(whole, ["\0", "\n", "9".repeat(15), "-1", "160000"]),
      cuts,
      async (text, lengths) => {
        const bytes = Buffer.from(text, "latin1");
        expect(await read(inPieces(bytes, lengths))).toEqual(await read([bytes]));
      },
    );
    await fuzz(100, property);
  });

  test.each([
    ["100 folders in a path", 1, 101],
    ["50,000 folders", 501, 100],
  ])("over %s is refused", async (limit, files, depth) => {
    const changes = (n, deep) => Array.from({ length: n }, (_, at) => [`${at}/${"a/".repeat(deep - 1)}f`, file()]);
    await expect(parseCapture([captureOf(changes(files, depth))], 1)).rejects.toThrow(`over the limit of ${limit}`);
    expect(await parseCapture([captureOf(changes(Math.min(files, 500), 100))], 1)).toHaveLength(Math.min(files, 500));
  });
});

test("whatever a capture says, its delta stays in the repository, and is exactly how its tree differs", async () => {
  const base = new Map([
    ["a/b", file()],
    ["f", file()],
    ["l", { mode: "120000", content: "a" }],
    [utf8("é"), file()],
  ]);
  const { oid: tree, objects } = await treeOf(base);
  const read = async (oid) => objects.find((each) => objectId(each) === oid).content;
  const store = { read, head: read, sha256: async (oid) => sha256(await read(oid)) };

  const plain = fc.constantFrom("a", "A", "b", "f", "l", "n", utf8("é"), utf8("e\u0301"));
  const odd = fc.constantFrom("", ".", "..", ".git", ".GIT ", "git~1", "..\\", "\xff", ".gitmodules", ".gitattributes");
  const path = fc
    .array(fc.oneof({ arbitrary: plain, weight: 4 }, odd), { minLength: 1, maxLength: 3 })
    .map((names) => names.join("/"));
  const entry = fc.record({
    mode: fc.constantFrom("100644", "100644", "120000", "120000", "160000", "040000"),
    content: path,
  });
  const captures = fc.uniqueArray(fc.tuple(path, fc.option(entry, { nil: undefined })), { selector: ([name]) => name });

  const property = fc.asyncProperty(captures, async (changes) => {
    const { delta, refused } = await seal(store, { tree }, await parseCapture([captureOf(changes)], 1));
    const after = new Map(base);
    for (const change of SealedDelta.parse(delta).changes) {
      const raw = toRaw(change.path);
      expect(raw).not.toMatch(/(^|\/)(|\.|\.\.\\?|\.git ?|git~1)($|\/)/i);
      expect(refused.map((finding) => finding.file)).not.toContain(change.path);
      if (change.after) after.set(raw, new Map(changes).get(raw));
      else after.delete(raw);
    }
    const folded = [...after.keys()].map(
      (name) => `${Buffer.from(name, "latin1").toString().normalize().toLowerCase()}/`,
    );
    expect(folded.filter((one, at) => folded.some((other, index) => index !== at && other.startsWith(one)))).toEqual(
      [],
    );
    expect(delta.result_tree).toBe(after.size > 0 ? (await treeOf(after)).oid : EMPTY_TREE);
  });
  await fuzz(200, property);
});

test("a link is followed for 500 names, and refused past that", async () => {
  const link = (steps) => [`l${steps}`, { mode: "120000", content: "x/../".repeat(steps).slice(0, -1) }];
  const { delta, refused } = await seal(
    {},
    { tree: EMPTY_TREE },
    await parseCapture([captureOf([link(250), link(251)])], 1),
  );
  expect([delta.changes.map(({ path }) => path), refused.map((finding) => finding.file)]).toEqual([["l250"], ["l251"]]);
});

describe("git's diff", () => {
  async function repositoryOf(trees) {
    const written = await Promise.all(trees.map(treeOf));
    const bare = BareRepository.open(scratchFolder());
    await bare.addPack([await formatPack(written.flatMap(({ objects }) => objects))]);
    return { bare, oids: written.map(({ oid }) => oid) };
  }

  const LINES = [
    "a",
    "b",
    "",
    "\r",
    "a\r",
    "-- a/x",
    "++ b/x",
    "@@ -1 +1 @@",
    "diff --git a/x b/x",
    "\\ No newline at end of file",
    "Binary files a and b differ",
    "index 1..2",
    "Index: x",
    "\x1b[2J",
    "\f",
    utf8("é\u2028\u202e"),
  ];
  const NAMES = [
    "x",
    "a b",
    "x b/x",
    "a/x",
    "end ",
    "tab\t",
    'q"',
    "back\\",
    "new\nline",
    "dev/null",
    utf8("日本"),
    utf8("é b"),
  ];
  const content = fc.array(fc.constantFrom(...LINES), { maxLength: 6 }).map((lines) => lines.join("\n"));
  const entry = fc.record({ mode: fc.constantFrom("100644", "100644", "100755", "120000"), content });
  const tree = fc
    .array(fc.tuple(fc.constantFrom(...NAMES), entry), { minLength: 4, maxLength: 16 })
    .map((files) => new Map(files));

  test("is shown in the console as exactly the change, and on a terminal with no hidden character", async () => {
    const trees = fc.sample(tree, { seed, numRuns: times(15) + 1 });
    const { bare, oids } = await repositoryOf(trees);
    const shown = (text) =>
      Buffer.from(text, "latin1")
        .toString()
        .replace(/\r(?=\n|$)/g, "␍");
    const textsOf = (files) =>
      Object.fromEntries(
        [...files].map(([path, { content }]) => [Buffer.from(path, "latin1").toString(), shown(content)]),
      );
    const side = (lines, other) =>
      lines.slice(1).reduce((text, { kind, text: line }, at) => {
        if (kind === "remark") return lines[at].kind === other ? text : text.slice(0, -1);
        return kind === other ? text : `${text}${line}\n`;
      }, "");

    for (const [at, after] of trees.slice(1).entries()) {
      const patch = await readAtMost(bare.patch(oids[at], oids[at + 1], { context: 100 }), Infinity);
      const before = textsOf(trees[at]);
      const files = parseDiff(patch.toString());
      const result = { ...before };
      for (const { path, oldPath, notes } of files) {
        if (oldPath ?? notes.includes("deleted")) delete result[oldPath ?? path];
      }
      for (const { path, oldPath = path, notes, lines } of files) {
        const old = notes.includes("added") ? "" : before[oldPath];
        if (lines.length > 0) expect(side(lines, "added"), patch.toString()).toBe(old);
        if (!notes.includes("deleted")) result[path] = lines.length > 0 ? side(lines, "removed") : old;
      }
      expect(result, patch.toString()).toEqual(textsOf(after));
      expect(renderPatch(patch)).not.toMatch(/[^\P{Cc}\t\n]|\u202e/u);
    }
  });

  test("keeps the space at the end of a name", async () => {
    const { bare, oids } = await repositoryOf([
      [["a", file()]],
      [
        ["a", file()],
        ["a ", file("y")],
      ],
    ]);
    const patch = await readAtMost(bare.patch(oids[0], oids[1], {}), Infinity);
    expect(parseDiff(patch.toString())).toMatchObject([{ path: "a ", added: 1 }]);
  });

  test("has another id if a line differs only after a carriage return", async () => {
    const { bare, oids } = await repositoryOf(["", "a\r@@ one\n", "a\r@@ two\n"].map((text) => [["x", file(text)]]));
    expect(await bare.patchId(oids[0], oids[1])).not.toBe(await bare.patchId(oids[0], oids[2]));
  });
});
