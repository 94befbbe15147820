import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { downloadPackage } from "../../runner/environments/agent-download.js";

/** Every file and link under `root`, by its name's bytes: the oracle for "byte for byte" and for "untouched". */
export function filesOf(root, { withGit = false } = {}) {
  const files = {};
  const walk = (folder) => {
    for (const name of fs.readdirSync(at(root, folder), "latin1")) {
      const path = folder + name;
      const stats = fs.lstatSync(at(root, path));
      if (stats.isSymbolicLink()) files[path] = `link ${fs.readlinkSync(at(root, path), "latin1")}`;
      else if (!stats.isDirectory()) {
        files[path] = `${stats.mode & 0o100 ? "exec" : "file"} ${digest(fs.readFileSync(at(root, path)))}`;
      } else if (withGit || path !== ".git") walk(`${path}/`);
    }
  };
  walk("");
  return files;
}

/** `path` has one character per byte. */
export const at = (root, path) => Buffer.concat([Buffer.from(`${root}/`), Buffer.from(path, "latin1")]);
export const read = (root, path) => fs.readFileSync(join(root, path), "utf8");
const digest = (bytes) => createHash("sha256").update(bytes).digest("hex").slice(0, 16);

export function scratchFolder() {
  const folder = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "countersign-test-")));
  // A server that is installed there writes its compiled code as it exits, just after `stop` has returned.
  onTestFinished(() => fs.rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  return folder;
}

/** The files of an npm package, fetched and checked against its hash. */
export async function publishedPackage(spec, integrity) {
  const folder = scratchFolder();
  execFileSync("tar", ["-xzf", await downloadPackage(spec, integrity, join(folder, "download")), "-C", folder]);
  return join(folder, "package");
}
