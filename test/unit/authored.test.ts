import { expect, test } from "vitest";
import { sealAuthored } from "../../control-plane/evidence/authored.js";
import { BareRepository } from "../../git/bare.js";
import { Tree } from "../../git/tree.js";
import { scratchFolder } from "../support/files.js";

/** Seals a lead's own change of files with these sizes, under a limit of 1 MB. */
async function sealed(...sizes) {
  const bare = BareRepository.open(scratchFolder());
  const files = Tree.empty();
  const stored = async (path, content) => {
    await files.set(path, "100644", content);
    const { oid, objects } = files.write();
    await bare.addObjects(objects);
    return oid;
  };
  const snapshot = { tree: await stored("README.md", Buffer.from("Hello\n")) };
  let tree;
  for (const [at, size] of sizes.entries()) tree = await stored(`${at}.txt`, Buffer.alloc(size, `line ${at}\n`));
  const repositories = { open: async () => bare, addDelta: async (_, objects) => bare.addObjects(objects) };
  const basis = { snapshot, spec: { allowed_paths: ["."], gates: [] }, policy: { protect: [] } };
  const { delta } = await sealAuthored({ config: { sandbox: { delta_mb: 1 } }, repositories }, basis, tree);
  return { given: tree, result: delta.result_tree };
}

test("a lead's own change that fills the limit is sealed whole", async () => {
  const { given, result } = await sealed(2 ** 19, 2 ** 19, 0);
  expect(result).toBe(given);
});

test.each([[[2 ** 19, 2 ** 19 + 1]], [[4 * 2 ** 20, 1]]])("one with files of %j bytes is refused", async (sizes) => {
  await expect(sealed(...sizes)).rejects.toThrow("The change is over the limit of 1 MB (sandbox.delta_mb).");
});
