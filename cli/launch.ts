#!/usr/bin/env node
import { closeSync, fstatSync, mkdirSync, openSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Script } from "node:vm";
import { EVERYDAY } from "./everyday.js";

// The program's entry. It runs a bundle of main.ts, with the code that V8 compiled when this command last ran.
// Node has such a cache of its own only from release 22.

/** A digest of the bundles, which the build fills in. V8 itself compares only the source's length. */
declare const BUILD: string;

const command = /^-{0,2}[a-z][a-z-]{0,19}$/i.exec(process.argv[2] ?? "")?.[0] ?? "other";
const isEveryday = Object.values(EVERYDAY).flat().includes(command);
const bundle = join(__dirname, isEveryday ? "everyday.js" : "whole.js");
const name = `${BUILD}-${process.version}-${process.arch}-${command}`;

/** A cache is code. It lies beside the bundle, or else in the user's home, but never there for a server's commands. */
const home = isEveryday ? (process.env.HOME ?? process.env.USERPROFILE) : undefined;
const files = [join(__dirname, "compiled", name), ...(home ? [join(home, ".cache/countersign", name)] : [])];

/** What `use` gives for the first of the files with which it does not fail. Having no cache costs only time. */
function withFirst<T>(use: (file: string) => T): T | undefined {
  for (const file of files) {
    try {
      return use(file);
    } catch {
      continue;
    }
  }
  return undefined;
}

function read(file: string): Buffer {
  const descriptor = openSync(file, "r");
  try {
    const { uid, mode } = fstatSync(descriptor);
    const own = process.getuid?.();
    if (own !== undefined && (![0, own].includes(uid) || mode & 0o022)) throw new Error("another user could write it");
    return readFileSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

function save(file: string): void {
  const temporary = `${file}.${String(process.pid)}`;
  mkdirSync(dirname(file), { recursive: true, mode: 0o755 });
  try {
    writeFileSync(temporary, script.createCachedData(), { mode: 0o644, flush: true });
    renameSync(temporary, file);
  } finally {
    rmSync(temporary, { force: true });
  }
}

if (isEveryday) {
  // zod would compile a parser for each schema, which a short command uses too few times to pay for. It would also walk
  // each in search of a cycle, which none of ours has, and so build the parts that a reply leaves empty.
  const ignore = (): void => undefined;
  const memoizer = {
    attach: ignore,
    guard: ignore,
    alloc: (_schema: unknown, _payload: unknown, empty: unknown) => empty,
  };
  Object.assign(globalThis, { __zod_globalConfig: { jitless: true, memoizer } });
  // With nothing left to do or to write, taking the heap apart only keeps the caller waiting.
  process.once("beforeExit", () => process.exit());
}

const cachedData = withFirst(read);
const script = new Script(readFileSync(bundle, "utf8"), { filename: bundle, cachedData });
if (!cachedData || script.cachedDataRejected) {
  process.once("exit", (code) => {
    // A command that failed has run little of its code, or is no command at all.
    if (code === 0) withFirst(save);
  });
}
(script.runInThisContext() as (load: NodeJS.Require, filename: string) => void)(require, bundle);
