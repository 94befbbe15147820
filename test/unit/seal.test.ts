import fs from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { pathMatcher } from "../../proto/path-matcher.js";
import { parseCapture } from "../../control-plane/evidence/capture.js";
import { seal } from "../../control-plane/evidence/seal.js";
import { isApplied, planApply } from "../../git/apply.js";
import { BareRepository } from "../../git/bare.js";
import { findCheckout } from "../../git/checkout.js";
import { DiskForms } from "../../git/disk-forms.js";
import { Journals } from "../../git/journal.js";
import { Scratch } from "../../git/scratch.js";
import { takeSnapshot } from "../../git/snapshot.js";
import { deltaHashes } from "../../proto/delta.js";
import { decodePath, encodePath } from "../../proto/path.js";
import { Failure } from "../../proto/status.js";
import { commitAll, git } from "../../scripts/lib/installation.mjs";
import { filesOf, scratchFolder } from "../support/files.js";
import { captureOf, differences, treePairs, writeTree } from "../support/random-trees.js";

const file = (content = "x") => ({ mode: "100644", content });
const link = (content) => ({ mode: "120000", content });

async function sealOn(before, changes) {
  const root = writeTree(scratchFolder(), before);
  git(root, "init", "--quiet");
  using snapshot = await takeSnapshot(await findCheckout(root));
  const bare = BareRepository.open(scratchFolder());
  await bare.addPack(snapshot.git.pack([snapshot.tree], []));
  using objects = bare.objects();
  const sealed = await seal(objects, snapshot, await parseCapture([captureOf(changes)], 1));
  await bare.addObjects(sealed.made);
  await bare.checkComplete([sealed.delta.result_tree], []);
  return { root, bare, ...sealed };
}

async function formsOf(root, changes) {
  const scratch = new Scratch(await findCheckout(root));
  onTestFinished(scratch[Symbol.dispose]);
  return DiskForms.of(scratch, changes);
}

test("random edits seal to the tree that git itself makes, and apply to exactly those files", async () => {
  const property = fc.asyncProperty(treePairs(12), async (pair) => {
    const { root, bare, delta, refused } = await sealOn(pair.before, differences(pair));
    const expected = commitAll(writeTree(scratchFolder(), pair.after));
    expect(refused).toEqual([]);
    expect(delta.result_tree).toBe(git(expected, "rev-parse", "HEAD^{tree}"));

    using objects = bare.objects();
    const contents = new Map();
    for (const { after } of delta.changes) if (after) contents.set(after.oid, await objects.read(after.oid));
    const forms = await formsOf(root, delta.changes);
    const { steps, conflicts } = await planApply(forms, delta.changes, ({ oid }) => contents.get(oid));
    expect([conflicts, await isApplied(forms, delta.changes)]).toEqual([[], false]);

    // A last step that cannot be written makes the journal undo all the others.
    const journals = new Journals(scratchFolder());
    const original = filesOf(root);
    const impossible = {
      path: "always-changed/inside",
      before: null,
      file: { link: false, mode: 0o644, content: Buffer.alloc(0) },
    };
    expect(() => journals.write(root, "task", [...steps, impossible])).toThrow("not a folder");
    expect(journals.rollBack(root)).toMatchObject({ edited: [] });
    expect(filesOf(root)).toEqual(original);

    journals.write(root, "task", steps);
    expect(filesOf(root)).toEqual(filesOf(expected));
    expect(await isApplied(forms, delta.changes)).toBe(true);
  });
  await fc.assert(property, { seed: 11, numRuns: 30 });
});

test("a rollback leaves alone a file that was edited after the interruption, and keeps what it held", async () => {
  const { root, delta } = await sealOn(
    new Map([
      ["a", file("old")],
      ["b", file("old")],
    ]),
    [
      ["a", file("new")],
      ["b", file("new")],
    ],
  );
  const journals = new Journals(scratchFolder());
  const { steps } = await planApply(await formsOf(root, delta.changes), delta.changes, () => Buffer.from("new"));
  expect(() => journals.write(root, "task", [...steps, { ...steps[0], path: "a/inside", before: null }])).toThrow();
  fs.writeFileSync(join(root, "a"), "the user's");
  const [{ edited, backups }] = await journals.recover();
  expect(edited).toEqual(["a"]);
  expect([join(root, "a"), join(root, "b"), join(backups, "0")].map((path) => fs.readFileSync(path, "utf8"))).toEqual([
    "the user's",
    "old",
    "old",
  ]);
});

test("apply keeps a file's own permissions, and writes through no link that git ignores", async () => {
  const { root, delta } = await sealOn(new Map([["a", file()]]), [
    ["a", { mode: "100755", content: "x" }],
    ["out/new", file()],
  ]);
  fs.chmodSync(join(root, "a"), 0o600);
  fs.symlinkSync(scratchFolder(), join(root, "out"));
  expect(await planApply(await formsOf(root, delta.changes), delta.changes, () => Buffer.from("x"))).toMatchObject({
    conflicts: ["out"],
    steps: [{ file: { mode: 0o700 } }, {}],
  });
});

describe("sealing", () => {
  const BEFORE = new Map([
    ["Makefile", file()],
    ["src/a", file()],
    ["here", link(".")],
    [Buffer.from("é").toString("latin1"), file()],
  ]);

  test.each([
    ["../out", file(), "leaves the repository"],
    ["/etc/passwd", file(), "leaves the repository"],
    ["src/../../out", file(), "leaves the repository"],
    ["..\\out", file(), "leaves the repository"],
    [".git/hooks/pre-commit", file(), "enters .git"],
    ["src/.GIT/config", file(), "enters .git"],
    ["git~1/config", file(), "enters .git"],
    [".git. /config", file(), "enters .git"],
    [Buffer.from(".g\u200cit/config").toString("latin1"), file(), "enters .git"],
    ["here/x", file(), "passes through a symbolic link"],
    ["Makefile/x", file(), "inside a file"],
    ["src", file(), "is a folder"],
    ["makefile", file(), "only by case"],
    ["SRC/b", file(), "only by case"],
    [Buffer.from("e\u0301").toString("latin1"), file(), "Unicode form"],
    ["x".repeat(256), file(), "too long"],
    ["module", { mode: "160000", content: "" }, "submodule"],
    ["l", link("/etc"), "link that leaves"],
    ["src/l", link("../.."), "link that leaves"],
    ["l", link("here/.."), "link that leaves"],
    ["l", link("HERE/.."), "link that leaves"],
    ["l", link("src/../.git"), "enters .git"],
    [".gitmodules", link("Makefile"), "git checks out none"],
    ["src/GITMOD~1", link("../Makefile"), "git checks out none"],
    ["l", link("a\0b"), "no usable target"],
  ])("refuses %j, and keeps the rest", async (path, entry, reason) => {
    const { refused, delta } = await sealOn(BEFORE, [
      [path, entry],
      ["fine", file()],
    ]);
    expect(refused).toMatchObject([{ severity: "refuse", reason: expect.stringContaining(reason) }]);
    expect(delta.changes.map(({ path }) => path)).toEqual(["fine"]);
  });

  test("takes a rename by case, links that stay inside, and names that only resemble .git", async () => {
    const changes = [
      ["Makefile", undefined],
      ["makefile", file()],
      ["src/up", link("../src/../makefile")],
      ["loop", link("loop")],
      [".github/x", file()],
      ["a.git", file()],
    ];
    expect(await sealOn(BEFORE, changes)).toMatchObject({ refused: [], delta: { changes: { length: 6 } } });
  });

  test("gives hashes that depend on every path, mode and byte, and not on order or on changes that change nothing", async () => {
    const hash = async (...changes) => deltaHashes((await sealOn(BEFORE, changes)).delta).worker_delta_hash;
    const base = await hash(["a", file()], ["b", file()]);
    expect(await hash(["b", file()], ["src/a", file()], ["absent", undefined], ["a", file()])).toBe(base);
    const others = [
      await hash(["a", file()], ["c", file()]),
      await hash(["a", file()], ["b", file("y")]),
      await hash(["a", file()], ["b", link("x")]),
    ];
    expect(new Set([base, ...others]).size).toBe(4);
  });
});

test("a capture that is cut or damaged is refused or read, and never crashes the reader", async () => {
  const whole = captureOf([
    ["a", file("content")],
    ["b", undefined],
    ["c", link("a")],
  ]);
  for (let length = 0; length < whole.length; length++) {
    await expect(parseCapture([whole.subarray(0, length)], 1)).rejects.toBeInstanceOf(Failure);
  }
  const damaged = fc.asyncProperty(fc.nat(whole.length - 1), fc.nat(255), async (index, byte) => {
    const outcome = await parseCapture([Buffer.from(whole.with(index, byte))], 1).catch((error) => error);
    expect(outcome instanceof Failure || Array.isArray(outcome)).toBe(true);
  });
  await fc.assert(damaged, { seed: 3, numRuns: 500 });
  await expect(
    parseCapture(
      [
        captureOf([
          ["a", file()],
          ["a", file()],
        ]),
      ],
      1,
    ),
  ).rejects.toThrow("repeated");
  await expect(
    parseCapture([captureOf(Array.from({ length: 10_001 }, (_, n) => [`f${n}`, undefined]))], 1),
  ).rejects.toThrow("10,000 files");
});

test("any bytes survive as a path, in text that is safe to print", () => {
  const property = fc.property(fc.oneof(fc.uint8Array(), fc.string({ unit: "binary" })), (value) => {
    const path = encodePath(Buffer.from(value));
    expect(decodePath(path)).toEqual(Buffer.from(value));
    expect(path).not.toMatch(/[\p{Cc}\p{Cs}]/u);
  });
  fc.assert(property, { seed: 5, numRuns: 1000 });
});

test.each([
  ["src", ["src", "src/a", "src/a/.b"], ["srcx", "lib/src", "SRC/a"]],
  ["src/", ["src/a"], ["srcx/a"]],
  ["src/**", ["src/.env", "src/a/.b/c", '"src/new\\012line"'], ["src.js", "lib/a"]],
  ["test/**/*.test.js", ["test/a.test.js", "test/.x/b.test.js"], ["test/a.js", "test/a.test.jsx"]],
  ["*.{js,ts}", ["a.js", ".b.ts"], ["src/a.js", "a.json"]],
  ["app/\\[id\\]/*", ["app/[id]/a"], ["app/i/a"]],
  ["packages/*/src/", ["packages/a/src/b/c"], ["packages/a/test/b"]],
  ["packages/*/src", ["packages/a/src/b/c"], ["packages/a/srcx/b"]],
  ["src/*", ["src/a"], ["src/a/b"]],
  ["app/[id]/page.tsx", ["app/[id]/page.tsx"], ["app/[slug]/page.tsx"]],
  ["app/(shop)/[id]/**", ["app/(shop)/[id]/page.tsx"], ["app/shop/[id]/page.tsx"]],
  ["c++/*.h", ["c++/a.h"], ["cc/a.h"]],
  ["routes/$id/*", ["routes/$id/a"], ["routes/id/a"]],
  ["a|b", ["a|b"], ["a", "b"]],
  ["caf\u00e9/*", ["cafe\u0301/menu"], ["cafe/menu"]],
])("the allowed path %s", (pattern, inside, outside) => {
  expect([...inside, ...outside].filter(pathMatcher([pattern], { broad: false }))).toEqual(inside);
});

test.each([
  ["packages/*/test", ["packages/a/test/t.js", "packages/a/TEST/deep/.t.js"], ["packages/a/src/test.js"]],
  ["**/__tests__", ["__tests__/a", "src/x/__tests__/b/c"], ["src/tests/a"]],
  ["test/*", ["test/a", "test/unit/a"], ["tests/a"]],
])("the protected path %s", (pattern, inside, outside) => {
  expect([...inside, ...outside].filter(pathMatcher([pattern], { broad: true }))).toEqual(inside);
});
