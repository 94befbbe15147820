import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import { join } from "node:path";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { lfsMatcher } from "../../control-plane/evidence/attributes.js";
import { findCheckout } from "../../git/checkout.js";
import { Memo } from "../../git/memo.js";
import { readWorkingTree } from "../../git/snapshot.js";
import { Tree } from "../../git/tree.js";
import { refusePathsInSubmodules } from "../../proto/submodules.js";
import { commitAll, git, writeFiles } from "../../scripts/lib/installation.mjs";
import {
  addSubmodule,
  clone,
  configure,
  LFS_ATTRIBUTES,
  LFS_SETTINGS,
  lfsRepository,
  repository,
  ROT13,
  Store,
  touch,
} from "../support/checkouts.js";
import { filesOf, read, scratchFolder } from "../support/files.js";

let store;
beforeEach(() => {
  store = new Store();
});
afterEach(() => {
  vi.unstubAllEnvs();
  vi.useRealTimers();
});

const POINTER = expect.stringMatching(/^version https:\/\/git-lfs/);
const everything = (root) => filesOf(root, { withGit: true });
const noise = (bytes) => randomBytes(bytes / 2).toString("hex");

/** Lands the edits, and has the user's own git confirm that the checkout then holds exactly the approved tree. */
async function expectToLand(root, edits) {
  const landed = await store.land(root, edits);
  expect(landed).toMatchObject({ refused: [], conflicts: [], applied: [false, true] });
  expect(landed.staged()).toBe(landed.delta.result_tree);
  return landed;
}

describe("submodules", () => {
  const nested = () => {
    const middle = addSubmodule(repository({ m: "middle" }), "deep", repository({ d: "deepest" }));
    return addSubmodule(repository({ a: "a" }), "my lib", middle);
  };

  test("are filled in, nested ones too, from the checkout or a commit, and nothing in any .git changes", async () => {
    const root = nested();
    writeFiles(root, { "my lib/deep/junk": "" });
    const before = everything(root);
    const { sees, held, snapshot } = await store.send(root);
    expect(sees).toMatchObject({ "my lib/m": "middle", "my lib/deep/d": "deepest" });
    expect([held, sees["my lib/deep/junk"]]).toEqual([["my lib/deep/junk in_submodule"], undefined]);
    expect(snapshot.tree).toBe(git(root, "rev-parse", "HEAD^{tree}"));
    expect(everything(root)).toEqual(before);

    writeFiles(root, { "my lib/m": "newer" });
    git(join(root, "my lib"), "commit", "--quiet", "--all", "--message", "Newer");
    expect((await store.send(root)).sees).toMatchObject({ "my lib/m": "newer", "my lib/deep/d": "deepest" });
    expect((await store.send(root, "HEAD")).sees["my lib/m"]).toBe("middle");
  });

  test("that are not checked out are empty, and the user is given the command", async () => {
    const root = nested();
    git(join(root, "my lib"), "submodule", "--quiet", "deinit", "deep");
    expect(await store.send(root)).toMatchObject({
      sees: { "my lib/m": "middle", "my lib/deep": null },
      held: ["my lib/deep submodule_absent"],
    });
    const { told, snapshot } = await expectToLand(clone(root), { a: "b" });
    expect(told).toMatch(/empty folder.*git submodule update --init --recursive.*my lib/);
    expect(snapshot.filled).toBeUndefined();
  });

  test("with uncommitted changes, or a conflict, or an allowed path inside, are refused", async () => {
    const root = nested();
    const sent = await store.send(root);
    refusePathsInSubmodules(["my library", "**", "."], sent);
    for (const path of ["my lib", "my lib/", "my lib/deep/*.c"]) {
      expect(() => refusePathsInSubmodules(["a", path], sent)).toThrow("is in the submodule my lib");
    }
    writeFiles(root, { "my lib/deep/d": "edited" });
    await expect(store.send(root)).rejects.toThrow("inside a submodule: my lib/deep/d\nNext: commit or stash");
    expect((await store.send(root, "HEAD")).sees["my lib/deep/d"]).toBe("deepest");

    for (const branch of ["ours", "theirs"]) {
      git(root, "checkout", "--quiet", "-b", branch, sent.snapshot.base_commit);
      git(root, "update-index", "--cacheinfo", `160000,${randomBytes(20).toString("hex")},my lib`);
      git(root, "commit", "--quiet", "--message", branch);
    }
    expect(() => git(root, "merge", "ours")).toThrow();
    await expect(store.send(root)).rejects.toThrow("Resolve the conflict in my lib");
  });

  test("take no edit, deletion or new file, nor a link that leaves through them, and the rest is kept", async () => {
    const library = repository({ m: "m", n: "n" });
    fs.symlinkSync("/etc", join(library, "out"));
    const { snapshot } = await store.send(addSubmodule(repository({ a: "a" }), "lib", commitAll(library)));
    const links = { bad: ["120000", "lib/out"], good: ["120000", "lib/m"] };
    const { refused, delta } = await store.seal(snapshot, {
      a: "b",
      "lib/m": "x",
      "lib/n": null,
      "lib/o": "",
      ...links,
    });
    expect(refused.map(({ file, reason }) => `${file} ${reason}`).sort()).toEqual([
      expect.stringMatching(/^bad is a link that leaves/),
      ...["m", "n", "o"].map((name) => expect.stringMatching(`^lib/${name} is inside the submodule lib`)),
    ]);
    expect(delta.changes.map(({ path }) => path)).toEqual(["a", "good"]);
    expect(await store.view(delta.result_tree)).toEqual({
      ".gitmodules": expect.any(String),
      a: "b",
      good: "lib/m",
      lib: null,
    });
  });

  test("bring their own LFS files", async () => {
    const root = repository({ a: "a" });
    fs.cpSync(lfsRepository({ "model.bin": "weights" }), join(root, "lib"), { recursive: true });
    expect((await store.send(commitAll(root))).sees["lib/model.bin"]).toBe("weights");
  });
});

describe("LFS", () => {
  test("content comes from the store or the disk, a pointer stays where there is neither, and the user is told", async () => {
    const root = lfsRepository({ "stored.bin": "in the store", "disk.bin": "on disk", "far.bin": "elsewhere" });
    const pointer = (name) => `${git(root, "show", `HEAD:${name}`)}\n`;
    const inStore = (name) =>
      join(root, pointer(name).replace(/.*sha256:((..)(..)\w+).*/s, ".git/lfs/objects/$2/$3/$1"));
    writeFiles(root, { "stored.bin": pointer("stored.bin"), "far.bin": pointer("far.bin") });
    fs.rmSync(inStore("far.bin"));
    fs.rmSync(inStore("disk.bin"));
    fs.writeFileSync(inStore("disk.bin"), "damaged");
    touch(root, "disk.bin");

    for (const installed of [true, false]) {
      if (!installed) git(root, "config", "--remove-section", "filter.lfs");
      const before = everything(root);
      const { sees, snapshot, told } = await new Store().send(root);
      expect(snapshot.tree).toBe(git(root, "rev-parse", "HEAD^{tree}"));
      expect(sees).toMatchObject({ "stored.bin": "in the store", "disk.bin": "on disk", "far.bin": POINTER });
      expect(told).toMatch(/real content of 2 LFS files[^]*only pointers.*git lfs pull.*: far.bin/);
      expect(everything(root)).toEqual(before);
    }
  });

  test("an uncommitted edit or new file becomes the pointer that git-lfs makes, and gates see its content", async () => {
    const root = lfsRepository({ "a.bin": "old" });
    writeFiles(root, { "a.bin": "edited", "new.bin": "new", "empty.bin": "" });
    const before = everything(root);
    const { sees, snapshot } = await store.send(root);
    expect(sees).toMatchObject({ "a.bin": "edited", "new.bin": "new", "empty.bin": "" });
    expect(everything(root)).toEqual(before);
    expect(snapshot.tree).toBe(git(commitAll(root), "rev-parse", "HEAD^{tree}"));
    expect((await store.send(root, "HEAD~")).sees["a.bin"]).toBe("old");
  });

  test("a file that is moved, deleted or made executable keeps its pointer, and lands as its content", async () => {
    const root = lfsRepository({ "a.bin": "moved", "b.bin": "deleted", "c.bin": "run", "d.bin": "leaves LFS" });
    const edits = {
      "a.bin": null,
      "to/z.bin": "moved",
      "b.bin": null,
      "c.bin": ["100755", "run"],
      "d.bin": null,
      "d.txt": "leaves LFS",
    };
    const { gatesSee, delta } = await expectToLand(root, edits);
    const files = { "to/z.bin": "moved", "c.bin": "run", "d.txt": "leaves LFS" };
    expect(gatesSee).toEqual({ ".gitattributes": LFS_ATTRIBUTES, ...files });
    expect(await store.view(delta.result_tree)).toMatchObject({ "to/z.bin": POINTER, "c.bin": POINTER });
    expect(Object.keys(files).map((name) => read(root, name))).toEqual(Object.values(files));
  });

  test("new content is sealed as it is and flagged, and a made-up pointer is refused", async () => {
    const root = lfsRepository({ "a.bin": "old" });
    const madeUp = `${git(root, "show", "HEAD:a.bin").replace("size 3", "size 4")}\n`;
    const landed = await store.land(root, {
      "a.bin": "edited",
      "new.bin": "added",
      "fake.bin": madeUp,
      "doc.txt": madeUp,
    });
    expect(landed.findings).toEqual(["fake.bin lfs refuse", "a.bin lfs flag", "new.bin lfs flag"]);
    expect(landed.gatesSee).toMatchObject({ "a.bin": "edited", "new.bin": "added", "doc.txt": madeUp });
    expect([read(root, "a.bin"), read(root, "new.bin"), landed.applied]).toEqual(["edited", "added", [false, true]]);
    expect(await store.view((await store.send(root)).snapshot.tree)).toMatchObject({ "a.bin": POINTER });
  });

  test("a clone without git-lfs holds pointers, which can be moved", async () => {
    const root = clone(lfsRepository({ "a.bin": "content" }));
    const { held } = await expectToLand(root, { "a.bin": null, "b.bin": read(root, "a.bin") });
    expect([held, read(root, "b.bin")]).toEqual([["a.bin lfs_absent"], POINTER]);
  });

  test("content is read and sent once, whatever else changes, until the server loses it", async () => {
    const root = addSubmodule(lfsRepository({ "big.bin": noise(400_000) }), "lib", repository({ m: noise(400_000) }));
    const first = await store.send(root);
    expect(store.uploads[0]).toBeGreaterThan(400_000);

    // With the content gone, the only way to fill it in is not to read it.
    fs.rmSync(join(root, ".git/lfs/objects"), { recursive: true });
    writeFiles(root, { "big.bin": git(root, "show", "HEAD:big.bin") + "\n", "small.bin": "small", "lib/n": "n" });
    commitAll(join(root, "lib"));
    expect((await store.send(root)).sees).toMatchObject({ ...first.sees, "small.bin": "small", "lib/n": "n" });
    await store.send(root);
    expect(store.uploads).toEqual([expect.any(Number), expect.toSatisfy((size) => size < 2000)]);

    store.known.clear();
    expect((await store.send(root)).held).toEqual(["big.bin lfs_absent"]);
  });

  test("an uncommitted file's hash is remembered once the file has settled, and until it changes", async () => {
    const [file, saved] = [join(scratchFolder(), "a.bin"), join(scratchFolder(), "memo.json")];
    const digest = async () => {
      const memo = new Memo(saved);
      return memo.sha256(Buffer.from(file)).finally(() => memo.save());
    };
    fs.writeFileSync(file, "one");
    vi.setSystemTime(fs.statSync(file).ctimeMs);
    const real = await digest();
    expect(fs.existsSync(saved)).toBe(false);
    vi.setSystemTime(Date.now() + 60_000);
    await digest();
    fs.writeFileSync(saved, fs.readFileSync(saved, "utf8").replace(real, "0".repeat(64)));
    expect(await digest()).toBe("0".repeat(64));
    touch(file, "");
    expect(await digest()).toBe(real);
  });

  test("the smallest files are filled in up to the limit", async () => {
    const root = lfsRepository({ "a.bin": noise(2 ** 20), "b.bin": "small" });
    configure(root, { "countersign.lfsLimitMb": "1" });
    expect(await store.send(root)).toMatchObject({
      sees: { "a.bin": POINTER, "b.bin": "small" },
      held: ["a.bin lfs_over_limit"],
    });
    configure(root, { "countersign.lfsLimitMb": "lots" });
    await expect(store.send(root)).rejects.toThrow('countersign.lfsLimitMb is "lots"');
  });

  test("sealing agrees with git about which paths are tracked", async () => {
    const globs = [
      "*.[pP]sd",
      "/top.dat",
      "assets/**",
      "a/**/z",
      "my[[:space:]]file",
      '"quoted name"',
      "x?[!0-4]",
      "(a|b)",
      "folder",
      "#c",
    ];
    const root = repository({
      ".gitattributes": `${globs.map((glob) => `${glob} filter=lfs -text\r\n`).join("")}assets/*.md -filter\n`,
      "sub/.gitattributes": "*.psd filter=other\nin/* filter=lfs\n",
    });
    const paths = [
      "a.psd",
      "d/.b.Psd",
      "a.psdx",
      "top.dat",
      "d/top.dat",
      "assets",
      "assets/x/y",
      "assets/r.md",
      "assets/x/r.md",
      "a/z",
      "a/b/c/z",
      "a/zz",
      "my file",
      "quoted name",
      "xa5",
      "xa4",
      "(a|b)",
      "b",
      "folder/f",
      "#c",
      "sub/a.psd",
      "sub/in/f",
      "sub/in/d/f",
      "in/f",
    ];
    const { snapshot } = await store.send(root);
    using objects = store.bare.objects();
    const isTracked = lfsMatcher(new Tree(objects, snapshot.tree));
    const ours = [];
    for (const path of paths) if (await isTracked(path)) ours.push(`${path}: filter: lfs`);
    expect(ours).toEqual(git(root, "check-attr", "filter", "--", ...paths).match(/^.*: lfs$/gm));
  });
});

describe("filters", () => {
  const CRYPT = { "filter.crypt.clean": ROT13, "filter.crypt.smudge": ROT13 };
  const ATTRIBUTES = { ".gitattributes": "*.sec filter=crypt\n" };

  test("clean what the user edits and smudge what the worker edits, so a sandbox sees only the stored form", async () => {
    const root = repository({ ...ATTRIBUTES, "a.sec": "plain", "b.sec": "same", "gone.sec": "old" }, CRYPT);
    writeFiles(root, { "a.sec": "edited", "new file.sec": "fresh" });
    fs.chmodSync(join(root, "a.sec"), 0o755);
    touch(root, "b.sec");
    const edits = {
      "b.sec": "jbexre",
      "dir/c.sec": "nqqrq",
      "gone.sec": null,
      "dir/.gitattributes": "*.x filter=crypt",
      "dir/d.x": "arj",
    };
    const { sees, held } = await expectToLand(root, edits);
    expect([sees, held]).toMatchObject([{ "a.sec": "rqvgrq", "b.sec": "fnzr", "new file.sec": "serfu" }, []]);
    expect(["b.sec", "dir/c.sec", "dir/d.x"].map((name) => read(root, name))).toEqual(["worker", "added", "new"]);
  });

  test("work as a long-running process, and may use the repository's git folder", async () => {
    const process = { "filter.crypt.process": LFS_SETTINGS["filter.lfs.process"] };
    const root = repository({ ...ATTRIBUTES, "a.sec": "one", "b.sec": "two" }, process);
    writeFiles(root, { "a.sec": "edited" });
    await expectToLand(root, { "b.sec": `${git(root, "show", "HEAD:a.sec")}\n` });
    expect(read(root, "b.sec")).toBe("one");

    const keyed = repository({ ...ATTRIBUTES, ".git/crypt": ROT13 });
    configure(keyed, {
      "filter.crypt.clean": 'sh "$(git rev-parse --git-common-dir)/crypt"',
      "filter.crypt.smudge": `sh ${keyed}/.git/crypt`,
    });
    writeFiles(keyed, { "a.sec": "plain" });
    expect((await expectToLand(keyed, { "a.sec": "jbexre" })).sees["a.sec"]).toBe("cynva");
    expect(read(keyed, "a.sec")).toBe("worker");
  });

  test.each(["false", "cat %f | rev", "exit 3"])(
    "that fail (%s) hold a file back, and stop a write",
    async (command) => {
      const root = repository({ ...ATTRIBUTES, "a.sec": "plain" }, CRYPT);
      configure(root, { "filter.crypt.clean": command, "filter.crypt.smudge": command });
      writeFiles(root, { "a.sec": "edited" });
      expect(await store.send(root)).toMatchObject({ sees: { "a.sec": "cynva" }, held: ["a.sec filtered"] });
      await expect(store.land(root, { "b.sec": "x" })).rejects.toThrow(/filter failed|left b.sec empty/);
    },
  );

  test("that make nothing of a worker's new file leave it as it was written", async () => {
    const root = repository(ATTRIBUTES, { "filter.crypt.clean": "base64", "filter.crypt.smudge": "base64 -d | cat" });
    await store.land(root, { "new.sec": "!!" });
    expect(read(root, "new.sec")).toBe("!!");
  });

  test("that a delta takes out of .gitattributes still keep plain text from the next sandbox", async () => {
    const root = repository({ ...ATTRIBUTES, "a.sec": "plain" }, CRYPT);
    await store.land(root, { ".gitattributes": "" });
    touch(root, "a.sec");
    expect(await store.send(root)).toMatchObject({ sees: { "a.sec": "cynva" }, held: ["a.sec filtered"] });
  });

  const link = (target) => {
    const path = join(scratchFolder(), "crypt");
    fs.symlinkSync(target, path);
    return path;
  };
  const withVariable = (name, value, command) => (vi.stubEnv(name, value), command);
  const onPath = (folder) => withVariable("PATH", `${folder}:${process.env.PATH}`, "crypt");
  const wrapper = (source) => {
    const path = join(scratchFolder(), "wrapper");
    fs.writeFileSync(path, source);
    return `sh ${path}`;
  };

  test.each([
    ["a relative path", () => "./tools/crypt"],
    ["an interpreter's argument", () => "sh tools/crypt"],
    ["an absolute path", (root) => `sh -c '"${root}/tools/crypt" %f'`],
    ["a path from home", (root) => withVariable("HOME", root, "~/tools/crypt")],
    ["a variable", (root) => withVariable("PROJECT", root, "${PROJECT}/tools/crypt")],
    ["git's answer", () => '"$(git rev-parse --show-toplevel)"/tools/crypt'],
    ["a way up from .git", () => "$(git rev-parse --git-dir)/../tools/crypt"],
    ["a link", (root) => link(join(root, "tools/crypt"))],
    ["PATH", (root) => onPath(join(root, "tools"))],
    ["a link on PATH", (root) => onPath(join(link(join(root, "tools/crypt")), ".."))],
    ["a wrapper's relative path", () => wrapper("sh tools/crypt")],
    ["a wrapper's PATH", (root) => wrapper(onPath(join(root, "tools")))],
  ])("never run a worker's script that they reach by %s", async (_, commandFor) => {
    const [root, marker] = [scratchFolder(), join(scratchFolder(), "ran")];
    git(root, "init", "--quiet");
    writeFiles(root, { ...ATTRIBUTES, "a.sec": "plain", "tools/crypt": `touch ${marker}; cat` });
    fs.chmodSync(join(root, "tools/crypt"), 0o755);
    configure(root, { "filter.crypt.clean": commandFor(root) });
    using snapshot = await readWorkingTree(await findCheckout(root));
    expect([snapshot.heldBack, fs.existsSync(marker)]).toEqual([[{ path: "a.sec", reason: "filtered" }], false]);

    // The trap is live: git by itself springs it.
    spawnSync("git", ["add", "a.sec"], { cwd: root });
    expect(fs.existsSync(marker)).toBe(true);
  });

  test.each(["sh tools/crypt", "sh ROOT/tools/crypt", "WRAPPER"])(
    "never run a script (%s) in the delta that they are applying, or in an earlier one",
    async (template) => {
      const marker = join(scratchFolder(), "ran");
      const root = repository({ ...ATTRIBUTES, "a.sec": "plain", "tools/crypt": ROT13 });
      const command = template.replace("ROOT", root).replace("WRAPPER", wrapper("sh tools/crypt"));
      configure(root, { "filter.crypt.clean": command, "filter.crypt.smudge": command });
      const script = { "tools/crypt": `touch ${marker}; cat` };

      const everywhere = { ...script, ".gitattributes": "* filter=crypt\n", "z.sec": "x" };
      await expect(store.land(root, everywhere)).rejects.toThrow("filter");
      expect(await store.land(root, script)).toMatchObject({ applied: [false, true] });
      writeFiles(root, { "a.sec": "edited" });
      await expect(store.land(root, { "a.sec": "x" })).rejects.toThrow("filter");
      expect(fs.existsSync(marker)).toBe(false);
    },
  );

  test("never run from settings in the checkout, or from a script in another of its worktrees", async () => {
    const marker = join(scratchFolder(), "ran");
    const root = repository(
      { ...ATTRIBUTES, "a.sec": "plain", ".gitconfig": "", crypt: ROT13 },
      { "include.path": "../.gitconfig" },
    );
    const linked = join(scratchFolder(), "linked");
    git(root, "worktree", "add", "--quiet", linked);
    await store.land(root, { ".gitconfig": `[filter "crypt"]\nclean = touch ${marker} && cat\n` });
    await store.land(linked, { crypt: `touch ${marker}; cat` });
    for (const folder of [root, linked]) {
      writeFiles(folder, { "a.sec": "edited", "sub/x": "" });
      expect((await store.send(join(folder, "sub"))).held).toEqual(["a.sec filtered"]);
    }
    configure(root, { "include.path": "none", "filter.crypt.clean": `sh ${linked}/crypt` });
    expect((await store.send(root)).held).toEqual(["a.sec filtered"]);
    expect(fs.existsSync(marker)).toBe(false);
  });
});

describe("a change lands as git would write it", () => {
  test.each(["repository", "global"])("under autocrlf in the %s settings", async (where) => {
    const root = repository({ "a.txt": "one\r\n" }, { "core.autocrlf": "true" });
    if (where === "global") {
      const home = scratchFolder();
      writeFiles(home, { config: "[core]\nautocrlf = true\n" });
      vi.stubEnv("GIT_CONFIG_GLOBAL", join(home, "config"));
      git(root, "config", "--unset", "core.autocrlf");
    }
    touch(root, "a.txt");
    const edits = { "a.txt": "one\ntwo\n", "new.txt": "new\n", binary: "\0\n", mixed: "a\r\nb\n" };
    expect((await store.land(root, edits)).sees).toEqual({ "a.txt": "one\n" });
    expect(Object.keys(edits).map((name) => read(root, name))).toEqual([
      "one\r\ntwo\r\n",
      "new\r\n",
      "\0\n",
      "a\r\nb\n",
    ]);
  });

  test("under eol, ident and working-tree-encoding, old files and new, and by attributes that it brings", async () => {
    const utf16 = (text) => Buffer.from(text, "utf16le");
    const root = repository({
      ".gitattributes": "*.bat text eol=crlf\n*.c ident\n*.rc text working-tree-encoding=UTF-16LE eol=crlf\n",
      "a.c": "$Id: 1234 $\n",
      "a.rc": utf16("one\r\n"),
    });
    const edits = {
      "new.bat": "x\n",
      "a.c": "$Id$\nint a;\n",
      "a.rc": "two\n",
      "new.rc": "new\n",
      "d/.gitattributes": "*.ps1 eol=crlf\n",
      "d/a.ps1": "x\n",
    };
    expect((await expectToLand(root, edits)).sees).toMatchObject({ "a.c": "$Id$\n", "a.rc": "one\n" });
    expect(["new.bat", "d/a.ps1", "a.c"].map((name) => read(root, name))).toEqual([
      "x\r\n",
      "x\r\n",
      `$Id: ${git(root, "rev-parse", ":a.c")} $\nint a;\n`,
    ]);
    expect(["a.rc", "new.rc"].map((name) => fs.readFileSync(join(root, name)))).toEqual([
      utf16("two\r\n"),
      utf16("new\r\n"),
    ]);
  });
});

describe("a change lands", () => {
  const origin = () => {
    const root = repository({
      top: "first",
      "in/a": "in",
      "out/b": "older",
      "out/c": "c",
      ".gitattributes": "*.bat eol=crlf\n",
    });
    writeFiles(root, { "out/b": "out" });
    return commitAll(root);
  };

  test.each([
    ["sparse-index", ["--sparse"], ["--sparse-index"]],
    ["shallow", ["--depth=1"]],
    ["blobless", ["--filter=blob:none"]],
    ["blobless sparse", ["--filter=blob:none", "--sparse"], ["--sparse-index"]],
    ["treeless sparse", ["--filter=tree:0", "--sparse"], []],
  ])(
    "in a %s clone, which gates see whole, and whose .git stays as it was @slow",
    async (_, flags, sparse = undefined) => {
      const root = clone(origin(), ...flags);
      if (sparse) git(root, "sparse-checkout", "set", ...sparse, "in");
      const before = everything(join(root, ".git"));
      if (!flags.includes("--depth=1")) expect((await store.send(root, "HEAD~")).sees["out/b"]).toBe("older");
      const landed = await store.land(root, { "in/a": "edited", "out/b": "edited", "out/new.bat": "new\n" });
      expect(landed).toMatchObject({
        sees: { "out/b": "out", "out/c": "c" },
        held: [],
        sparse: sparse ? ["out/b"] : [],
      });
      expect(read(root, "out/new.bat")).toBe("new\r\n");
      expect((await store.send(root)).snapshot.tree).toBe(landed.delta.result_tree);
      expect(everything(join(root, ".git"))).toEqual(before);
      expect(landed.staged()).toBe(landed.delta.result_tree);
    },
  );

  test("but not outside the cone if it deletes or needs attributes there, nor if a partial clone's remote is gone", async () => {
    const remote = origin();
    writeFiles(remote, { "out/.gitattributes": "*.sec filter=crypt\n" });
    commitAll(remote);
    const root = clone(remote, "--filter=blob:none", "--sparse");
    expect(await store.land(root, { "out/b": null })).toMatchObject({ conflicts: ["out/b"], applied: [false, false] });
    await expect(store.land(root, { "out/a.sec": "x" })).rejects.toThrow("needs out/.gitattributes");
    fs.rmSync(remote, { recursive: true });
    await expect(new Store().send(root)).rejects.toThrow("could not be fetched from origin");
  });

  test("but a partial clone fetches through no program that a worker could have written", async () => {
    const [root, marker] = [clone(origin(), "--filter=blob:none", "--sparse"), join(scratchFolder(), "ran")];
    writeFiles(root, { serve: `touch ${marker}; git upload-pack "$@"` });
    configure(root, { "remote.origin.uploadpack": `sh ${root}/serve` });
    await expect(store.send(root)).rejects.toThrow("settings name a file in the checkout");
    expect(fs.existsSync(marker)).toBe(false);
  });

  test("beside a large untracked file, which is sent once", async () => {
    const root = repository({ a: "a" });
    writeFiles(root, { large: noise(2 ** 20) });
    await store.land(root, { a: "b" });
    expect((await store.send(root)).sees).toEqual({ a: "b", large: read(root, "large") });
    expect(store.uploads.map((size) => size > 2000)).toEqual([true, false]);
  });

  test("on a detached HEAD in a linked worktree, and before the first commit", async () => {
    const [main, linked, unborn] = [origin(), join(scratchFolder(), "linked"), scratchFolder()];
    git(main, "worktree", "add", "--quiet", "--detach", linked, "HEAD~");
    expect((await expectToLand(linked, { top: "edited" })).sees["out/b"]).toBe("older");
    expect(git(main, "status", "--short")).toBe("");

    git(unborn, "init", "--quiet");
    configure(unborn, { "core.autocrlf": "true" });
    expect((await expectToLand(unborn, { first: "x\n" })).snapshot.base_commit).toBeNull();
  });

  test.each(["merge", "rebase", "cherry-pick"])(
    "in the middle of a %s, which can then go on @slow",
    async (command) => {
      const root = repository({ a: "base\n" });
      for (const branch of ["theirs", "ours"]) {
        git(root, "checkout", "--quiet", "-b", branch, branch === "ours" ? "HEAD~" : "HEAD");
        writeFiles(root, { a: `${branch}\n` });
        commitAll(root);
      }
      expect(() => git(root, command, "theirs")).toThrow();
      expect((await expectToLand(root, { a: "resolved\n" })).sees.a).toContain("<<<<<<<");
      git(root, "-c", "core.editor=true", command, "--continue");
      expect(git(root, "show", "HEAD:a")).toBe("resolved");
    },
  );

  test("but a SHA-256 repository is refused, with the cause", async () => {
    const root = scratchFolder();
    git(root, "init", "--quiet", "--object-format=sha256");
    await expect(store.send(root)).rejects.toThrow("uses sha256 objects; only SHA-1 is supported");
  });
});

test("files that pose as a repository in a subfolder are not taken for one", async () => {
  const root = scratchFolder();
  const marker = join(scratchFolder(), "ran");
  writeFiles(root, {
    "src/HEAD": "ref: refs/heads/main\n",
    "src/objects/keep": "",
    "src/refs/keep": "",
    "src/config": `[core]\nrepositoryformatversion = 0\nworktree = lib\n[filter "f"]\nclean = "touch ${marker}; cat"\n`,
    "src/lib/.gitattributes": "* filter=f\n",
  });
  commitAll(root);
  for (const folder of ["src/lib", "src"]) {
    const outcome = await findCheckout(join(root, folder))
      .then(readWorkingTree)
      .catch((error) => error.message);
    expect(fs.existsSync(marker)).toBe(false);
    expect(outcome).toContain("pose as a git repository");
  }
});
