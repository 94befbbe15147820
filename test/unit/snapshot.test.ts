import fs from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { findCheckout } from "../../git/checkout.js";
import { takeSnapshot } from "../../git/snapshot.js";
import { commitAll, git, writeFiles } from "../../scripts/lib/installation.mjs";
import { filesOf, scratchFolder } from "../support/files.js";

afterEach(() => vi.unstubAllEnvs());

function repository(files) {
  const root = join(scratchFolder(), 'a "quoted": name');
  writeFiles(root, files);
  return commitAll(root);
}

async function snapshotOf(root) {
  using snapshot = await takeSnapshot(await findCheckout(root));
  const files = await snapshot.git.records(["ls-tree", "-r", "-z", "--name-only", snapshot.tree]);
  return { files, heldBack: snapshot.heldBack, a: await snapshot.git.text(["cat-file", "blob", `${snapshot.tree}:a`]) };
}

test("no hook or monitor runs, and nothing in .git changes", async () => {
  const root = repository({ a: "old", "x.sec": "stored", ".gitattributes": "*.sec filter=spy\n" });
  const [folder, marker] = [scratchFolder(), "ran"];
  const spy = join(folder, "post-index-change");
  fs.writeFileSync(spy, `#!/bin/sh\ntouch ${folder}/${marker}\ncat\n`, { mode: 0o755 });
  const settings = {
    "core.hooksPath": folder,
    "core.fsmonitor": spy,
    "filter.spy.clean": "git update-index --force-write-index && cat",
    "filter.spy.required": "true",
    "core.splitIndex": "true",
  };
  for (const [key, value] of Object.entries(settings)) git(root, "config", key, value);
  writeFiles(root, { a: "new", b: "untracked", "x.sec": "on disk" });
  const before = filesOf(root, { withGit: true });

  expect(await snapshotOf(root)).toMatchObject({ files: [".gitattributes", "a", "b", "x.sec"], a: "new" });
  expect(fs.readdirSync(folder)).not.toContain(marker);
  expect(filesOf(root, { withGit: true })).toEqual(before);
});

test("an edit of the same size, in the same second as the commit, is seen", async () => {
  const root = repository({ a: "old" });
  const then = new Date(Date.now() - 60_000);
  fs.utimesSync(join(root, "a"), then, then);
  git(root, "config", "core.trustctime", "false");
  git(root, "update-index", "--refresh");
  fs.writeFileSync(join(root, "a"), "new");
  for (const path of ["a", ".git/index"]) fs.utimesSync(join(root, path), then, then);
  expect((await snapshotOf(root)).a).toBe("new");
});

test("the user's global ignore rules apply, and variables that redirect git do not", async () => {
  const [root, other, home] = [repository({ a: "mine" }), repository({ a: "other" }), scratchFolder()];
  writeFiles(home, { config: `[core]\nexcludesFile = ${home}/ignore\n`, ignore: "*.swp\n" });
  writeFiles(root, { "a.swp": "" });
  vi.stubEnv("GIT_CONFIG_GLOBAL", join(home, "config"));
  vi.stubEnv("GIT_DIR", join(other, ".git"));
  vi.stubEnv("GIT_INDEX_FILE", join(other, ".git/index"));
  expect(await snapshotOf(root)).toMatchObject({ files: ["a"], a: "mine" });
});

test("untracked secrets and nested repositories are held back and named; tracked files and templates are not", async () => {
  const root = repository({ a: "a", "fixtures/test.pem": "tracked" });
  const secrets = [".env", "api/.env.production", "config/credentials.json", "id_ed25519", "prod.tfvars"];
  writeFiles(root, {
    ...Object.fromEntries(secrets.map((name) => [name, "x"])),
    "scratch.js": `key = "sk-ant-${"a".repeat(40)}"`,
    ".env.example": "",
    "src/secrets.ts": "",
    "vendor/x/f": "",
  });
  git(join(root, "vendor/x"), "init", "--quiet");
  const { files, heldBack } = await snapshotOf(root);
  expect(files).toEqual([".env.example", "a", "fixtures/test.pem", "src/secrets.ts"]);
  expect(heldBack.map(({ path }) => path)).toEqual([...secrets, "scratch.js", "vendor/x/"]);
});

test("a linked worktree has its own snapshot", async () => {
  const [root, linked] = [repository({ a: "main" }), join(scratchFolder(), "linked")];
  git(root, "worktree", "add", "--quiet", "--detach", linked);
  writeFiles(linked, { a: "linked" });
  expect([(await snapshotOf(root)).a, (await snapshotOf(linked)).a]).toEqual(["main", "linked"]);
});

test("a file whose filter fails stays in its stored form, and edits that git is told to pass over are named", async () => {
  const root = repository({
    a: "CIPHER",
    gone: "",
    local: "committed",
    ".gitattributes": "a filter=my.crypt\ngone filter=my.crypt\nnew filter=my.crypt\n",
  });
  git(root, "config", "filter.my.crypt.clean", "false");
  git(root, "update-index", "--assume-unchanged", "local");
  writeFiles(root, { a: "plain", new: "plain", local: "edited" });
  fs.rmSync(join(root, "gone"));
  const { files, heldBack, a } = await snapshotOf(root);
  expect([files, a]).toEqual([[".gitattributes", "a", "local"], "CIPHER"]);
  expect(heldBack.map(({ path, reason }) => `${path} ${reason}`).sort()).toEqual([
    "a filtered",
    "local flagged",
    "new filtered",
  ]);
});

test("swaps of file, folder and link, an intent to add and a merge in progress are taken as they stand", async () => {
  const root = repository({ a: "base\n", file: "", "folder/x": "", "linked/x": "", "real/x": "" });
  git(root, "checkout", "--quiet", "-b", "other");
  writeFiles(root, { a: "other\n" });
  commitAll(root);
  git(root, "checkout", "--quiet", "-");
  writeFiles(root, { a: "mine\n" });
  commitAll(root);
  expect(() => git(root, "merge", "other")).toThrow();
  for (const path of ["file", "folder", "linked"]) fs.rmSync(join(root, path), { recursive: true });
  writeFiles(root, { "file/y": "", folder: "", intended: "" });
  fs.symlinkSync("real", join(root, "linked"));
  git(root, "add", "--intent-to-add", "intended");
  expect(await snapshotOf(root)).toMatchObject({
    files: ["a", "file/y", "folder", "intended", "linked", "real/x"],
    a: expect.stringContaining("<<<<<<<"),
  });

  writeFiles(root, { ".gitattributes": "a filter=strip\n" });
  git(root, "config", "filter.strip.clean", "false");
  await expect(snapshotOf(root)).rejects.toThrow("Resolve the conflict in a");
});

test("a submodule's own filter does not run", async () => {
  const [root, marker] = [repository({ a: "a" }), join(scratchFolder(), "ran")];
  git(
    root,
    "-c",
    "protocol.file.allow=always",
    "submodule",
    "--quiet",
    "add",
    repository({ m: "1", ".gitattributes": "m filter=spy\n" }),
    "lib",
  );
  git(join(root, "lib"), "config", "filter.spy.clean", `touch ${marker}; cat`);
  writeFiles(root, { "lib/m": "2" });
  expect((await snapshotOf(root)).files).toEqual([".gitmodules", "a", "lib"]);
  expect(fs.existsSync(marker)).toBe(false);
});

test.each([".gitattributes", "deep/.gitattributes", ".git/info/attributes", "../settings/git/attributes", "../own"])(
  "LFS is noticed when it is %s that names its files",
  async (path) => {
    const root = repository({ a: "", "deep/big.bin": "" });
    vi.stubEnv("XDG_CONFIG_HOME", join(root, "../settings"));
    async function usesLfs() {
      using snapshot = await takeSnapshot(await findCheckout(root));
      return snapshot.usesLfs;
    }
    expect(await usesLfs()).toBe(false);
    if (path === "../own") git(root, "config", "core.attributesFile", join(root, path));
    writeFiles(root, { [path]: "*.bin filter=lfs\n" });
    expect(await usesLfs()).toBe(true);
  },
);
