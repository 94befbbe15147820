// Checkouts as people have them, and a task's path through git alone: no server, and no container.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { vi } from "vitest";
import { sendSnapshot } from "../../cli/snapshot.js";
import { seal } from "../../control-plane/evidence/seal.js";
import { isApplied, planApply } from "../../git/apply.js";
import { BareRepository } from "../../git/bare.js";
import { findCheckout } from "../../git/checkout.js";
import { DiskForms } from "../../git/disk-forms.js";
import { Journals } from "../../git/journal.js";
import { formatPack, parseListing } from "../../git/objects.js";
import { readWorkingTree } from "../../git/snapshot.js";
import { viewOf } from "../../git/view.js";
import { commitAll, git, writeFiles } from "../../scripts/lib/installation.mjs";
import { scratchFolder } from "./files.js";

export function repository(files, settings = {}) {
  const root = scratchFolder();
  git(root, "init", "--quiet");
  configure(root, settings);
  writeFiles(root, files);
  return commitAll(root);
}

export function configure(root, settings) {
  for (const [key, value] of Object.entries(settings)) git(root, "config", key, value);
}

export function clone(origin, ...flags) {
  configure(origin, { "uploadpack.allowFilter": "true", "uploadpack.allowAnySHA1InWant": "true" });
  const root = scratchFolder();
  git(root, "clone", "--quiet", ...flags, `file://${origin}`, ".");
  return root;
}

export function addSubmodule(root, path, origin) {
  const submodule = (...args) => git(root, "-c", "protocol.file.allow=always", "submodule", "--quiet", ...args);
  submodule("add", origin, path);
  submodule("update", "--init", "--recursive");
  return commitAll(root);
}

export const LFS_ATTRIBUTES = "*.bin filter=lfs diff=lfs merge=lfs -text\n";

/** What `git lfs install` sets. */
export const LFS_SETTINGS = {
  "filter.lfs.clean": "git-lfs clean -- %f",
  "filter.lfs.smudge": "git-lfs smudge -- %f",
  "filter.lfs.process": "git-lfs filter-process",
  "filter.lfs.required": "true",
};

/** Made by the real git-lfs. */
export function lfsRepository(files) {
  execFileSync("git-lfs", ["version"]);
  return repository({ ".gitattributes": LFS_ATTRIBUTES, ...files }, LFS_SETTINGS);
}

export const ROT13 = "tr a-zA-Z n-za-mN-ZA-M";

/** Makes git read these files again, as an editor or a build would. */
export function touch(root, ...paths) {
  const then = new Date(Date.now() - 60_000);
  for (const path of paths) fs.utimesSync(join(root, path), then, then);
}

/** Stands in for the control plane's storage, with its own checks. Undo it with `vi.unstubAllEnvs`. */
export class Store {
  bare = BareRepository.open(scratchFolder());
  known = new Set();
  /** The size of each pack. */
  uploads = [];

  constructor() {
    vi.stubEnv("COUNTERSIGN_HOME", scratchFolder());
    vi.stubEnv("GIT_CONFIG_GLOBAL", "/dev/null");
    vi.stubEnv("GIT_CONFIG_NOSYSTEM", "1");
  }

  post(_path, { trees }) {
    return { id: "repository", known_trees: trees.filter((tree) => this.known.has(tree)) };
  }

  async upload(path, stream) {
    const query = new URLSearchParams(path.split("?")[1]);
    const [trees, held] = ["trees", "held"].map((name) => query.get(name).split(",").filter(Boolean));
    const pack = await buffer(stream);
    this.uploads.push(pack.length);
    await this.bare.addPack([pack]);
    await this.bare.checkComplete(trees, held);
    for (const tree of trees) this.known.add(tree);
  }

  /** `sees` is what a sandbox would hold, and `told` what the user reads. */
  async send(root, ref?) {
    const stderr = vi.spyOn(process.stderr, "write").mockReturnValue(true);
    try {
      const sent = await sendSnapshot(this, await findCheckout(root), ref);
      const held = sent.heldBack.map(({ path, reason }) => `${path} ${reason}`).sort();
      const told = stderr.mock.calls.join("");
      return { ...sent, held, told, sees: await this.view(sent.snapshot.tree, sent.snapshot.filled) };
    } finally {
      stderr.mockRestore();
    }
  }

  async view(tree, filled?) {
    using objects = this.bare.objects();
    const view = filled ? await viewOf(objects, tree, filled) : { oid: tree, objects: [] };
    await this.bare.addPack([await formatPack(view.objects)]);
    const files = {};
    const listing = (await buffer(this.bare.listing(view.oid))).toString("latin1").split("\0");
    for (const [path, { mode, oid }] of parseListing(listing)) {
      files[path] = mode === "160000" ? null : (await objects.read(oid)).toString("latin1");
    }
    return files;
  }

  /** Each edit is a content, null for a deletion, or a mode and a content. */
  async seal(snapshot, edits) {
    const captured = Object.entries(edits).map(([path, edit]) => {
      const [mode, content] = Array.isArray(edit) ? edit : [edit === null ? null : "100644", edit ?? ""];
      return { path, mode, content: Buffer.from(content, "latin1") };
    });
    using objects = this.bare.objects();
    const { delta, made, refused } = await seal(objects, snapshot, captured);
    await this.bare.addObjects(made);
    const findings = refused.map(({ file, kind, severity }) => `${file} ${kind} ${severity}`);
    return { delta, refused, findings, gatesSee: await this.view(delta.result_tree, snapshot.filled) };
  }

  /** Writes nothing if there are conflicts. */
  async apply(root, { changes }) {
    using objects = this.bare.objects();
    const contents = new Map();
    for (const { after } of changes) if (after) contents.set(after.oid, await objects.read(after.oid));
    using current = await readWorkingTree(await findCheckout(root));
    const forms = await DiskForms.of(current.scratch, changes);
    const before = await isApplied(forms, changes);
    const plan = await planApply(forms, changes, ({ oid }) => contents.get(oid));
    if (plan.conflicts.length === 0) new Journals(scratchFolder()).write(root, "task", plan.steps);
    return { ...plan, applied: [before, await isApplied(await DiskForms.of(current.scratch, changes), changes)] };
  }

  /** Snapshot, seal and apply. `staged` gives the tree that the user's own git makes of the outcome. */
  async land(root, edits) {
    const sent = await this.send(root);
    const sealed = await this.seal(sent.snapshot, edits);
    const staged = () => (git(root, "add", "--all", "--sparse"), git(root, "write-tree"));
    return { ...sent, ...sealed, ...(await this.apply(root, sealed.delta)), staged };
  }
}
