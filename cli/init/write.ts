import fs from "node:fs";
import { dirname } from "node:path";
import { acquireLock } from "../../proto/lock.js";
import { Failure, messageOf } from "../../proto/status.js";
import { replaceFile } from "../files/replace.js";
import { createHome, homePath } from "../home.js";
import { manifestPath, readManifest } from "./manifest.js";
import { stepFor, type Part, type Step } from "./parts.js";

/** Every part is written, or none. Each is read again here, since an agent may have rewritten its settings meanwhile. */
export async function writeParts(parts: Part[], config?: string): Promise<Step[]> {
  createHome();
  const lock = await acquireLock(homePath("locks", "init"), 10_000);
  if (!lock) throw new Failure("needs_context", "Another countersign init is writing.\nNext: run this again");
  try {
    return writeAll(parts, config);
  } finally {
    lock.release();
    removeEmpty([homePath("locks", "init"), homePath("locks")]);
    if (fs.readdirSync(homePath()).join() === ".gitignore") fs.rmSync(homePath(), { recursive: true });
  }
}

function writeAll(parts: Part[], config: string | undefined): Step[] {
  const manifest = readManifest();
  const steps = parts.map((part) => stepFor(part, manifest));
  const made = steps.flatMap(({ path, text }) => (typeof text === "string" ? missingFolders(path) : []));
  const written = [
    ...manifest.parts.filter(({ path }) => !parts.some((part) => part.path === path)),
    ...steps.flatMap((step) => step.written ?? []),
  ].sort((a, b) => a.path.localeCompare(b.path));
  const folders = [...new Set([...manifest.folders, ...made])];
  const record =
    written.length > 0 ? `${JSON.stringify({ ...manifest, parts: written, folders, config }, null, 2)}\n` : null;

  const undo: (() => void)[] = [];
  try {
    // Even if this process is killed, no part is on disk that the manifest does not name.
    for (const step of steps) if (step.action === "remove") put(step.path, step.text, undo);
    put(manifestPath(), record, undo);
    for (const { action, path, text, kind } of steps) {
      if (action !== "remove") put(path, text, undo);
      if (action === "create" && (kind === "policy" || kind === "skill")) fs.chmodSync(path, 0o644);
    }
  } catch (error) {
    const outcome = rollBack(undo);
    removeEmpty(made);
    throw new Failure("needs_context", `${messageOf(error)} ${outcome}\nNext: mend that, and run this again`);
  }
  if (steps.some(({ action }) => action === "remove")) removeEmpty(folders);
  return steps;
}

function put(path: string, text: Step["text"], undo: (() => void)[]): void {
  if (text === undefined) return;
  const before = fs.existsSync(path) ? { bytes: fs.readFileSync(path), mode: fs.statSync(path).mode } : undefined;
  if (text === (before?.bytes.toString() ?? null)) return;
  if (text === null) fs.rmSync(path);
  else replaceFile(path, text);
  undo.unshift(() => {
    if (!before) {
      fs.rmSync(path);
      return;
    }
    replaceFile(path, before.bytes);
    fs.chmodSync(path, before.mode);
  });
}

function rollBack(undo: (() => void)[]): string {
  const failures = undo.flatMap((step) => {
    try {
      step();
      return [];
    } catch (error) {
      return messageOf(error);
    }
  });
  return failures.length > 0 ? `Not all could be put back: ${failures.join(" ")}` : "Every file is as it was.";
}

function missingFolders(path: string): string[] {
  const folder = dirname(path);
  return fs.existsSync(folder) ? [] : [folder, ...missingFolders(folder)];
}

function removeEmpty(folders: string[]): void {
  for (const folder of folders.toSorted((a, b) => b.length - a.length)) {
    try {
      fs.rmdirSync(folder);
    } catch {
      // It is gone, or holds someone else's files.
    }
  }
}
