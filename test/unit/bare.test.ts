import { randomBytes } from "node:crypto";
import { rmSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import fc from "fast-check";
import { expect, test } from "vitest";
import { BareRepository } from "../../git/bare.js";
import { Git } from "../../git/git.js";
import { formatTree, objectId, packedObjects } from "../../git/objects.js";
import { fromRaw } from "../../proto/path.js";
import { commitAll, git } from "../../scripts/lib/installation.mjs";
import { scratchFolder } from "../support/files.js";
import { treePairs, writeTree } from "../support/random-trees.js";

const blob = (content) => ({ type: "blob" as const, content: Buffer.from(content) });

async function addFiles(bare, contents) {
  const blobs = contents.map(blob);
  const tree = formatTree(new Map(blobs.map((each, n) => [`f${n}`, { mode: "100644", oid: objectId(each) }])));
  await bare.addObjects([tree, ...blobs]);
  return objectId(tree);
}

test("a pack completes the tree that is wanted, and line counts are git's own", async () => {
  const property = fc.asyncProperty(treePairs(8), async (pair) => {
    const folder = scratchFolder();
    const [source, copy] = [BareRepository.open(folder), BareRepository.open(scratchFolder())];
    const trees = [];
    for (const files of [pair.before, pair.after]) {
      const root = commitAll(writeTree(scratchFolder(), files));
      trees.push(git(root, "rev-parse", "HEAD^{tree}"));
      await source.addPack(new Git(root).pack(trees.slice(-1), []));
    }
    const [before, after] = trees;
    await copy.addPack(source.pack([before], []));
    await copy.addPack(source.pack([before, after], [before]));
    await copy.checkComplete(trees, []);

    const expected = await new Git(folder).records(["diff-tree", "-r", "-z", "--numstat", before, after]);
    const counts = [...(await copy.lineCounts(before, after))];
    expect(counts.map(([path, { added, removed }]) => `${added ?? "-"}\t${removed ?? "-"}\t${path}`)).toEqual(
      expected.map((record) => record.replace(/(?<=^\S+\t\S+\t).*/s, (path) => fromRaw(path))),
    );
  });
  await fc.assert(property, { seed: 1, numRuns: 8, endOnFailure: true });
});

test.each([
  ["few", ["new"]],
  ["many", Array.from({ length: 300 }, (_, n) => `new ${n}`)],
  ["large", [randomBytes(1_200_000)]],
])("a pack of %s new files holds nothing that is held", async (_name, added) => {
  const bare = BareRepository.open(scratchFolder());
  const [before, after] = [await addFiles(bare, ["old"]), await addFiles(bare, ["old", ...added])];
  expect(packedObjects(await buffer(bare.pack([after], [before])))).toBe(1 + added.length);
  expect(await bare.lineCounts(after, after)).toEqual(new Map());
});

test("a reader gets nothing of what the one before it left unread", async () => {
  const bare = BareRepository.open(scratchFolder());
  const [long, short] = [randomBytes(300_000), "short"];
  await addFiles(bare, [long, short]);
  {
    using first = bare.objects();
    await first.chunks(objectId(blob(long))).next();
  }
  using second = bare.objects();
  expect(String(await second.read(objectId(blob(short))))).toBe(short);
});

test("a repository that is removed and made again is read afresh", async () => {
  const folder = scratchFolder();
  for (const content of ["first", "second"]) {
    rmSync(folder, { recursive: true });
    const bare = BareRepository.open(folder);
    await addFiles(bare, [content]);
    using objects = bare.objects();
    expect(String(await objects.read(objectId(blob(content))))).toBe(content);
  }
});

test("counting lines against a missing tree fails, and spoils no later count", async () => {
  const bare = BareRepository.open(scratchFolder());
  const [before, after] = [await addFiles(bare, ["a\n"]), await addFiles(bare, ["b\nc\n"])];
  await expect(bare.lineCounts(before, "1".repeat(40))).rejects.toThrow();
  expect(await bare.lineCounts(before, after)).toEqual(new Map([["f0", { added: 2, removed: 1 }]]));
});

test("a tree that git finds odd is stored all the same", async () => {
  const bare = BareRepository.open(scratchFolder());
  const odd = { type: "tree" as const, content: Buffer.from("no entry") };
  await bare.addObjects([odd, blob("a")]);
  using objects = bare.objects();
  expect([await objects.read(objectId(odd)), await objects.read(objectId(blob("a")))].map(String)).toEqual([
    "no entry",
    "a",
  ]);
});
