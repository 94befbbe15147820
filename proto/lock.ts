import { randomBytes, randomInt } from "node:crypto";
import { once } from "node:events";
import {
  existsSync,
  mkdirSync,
  readdirSync,
  renameSync,
  rmSync,
  symlinkSync,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { connect, createServer } from "node:net";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isWindows } from "./platform.js";
import { codeOf } from "./status.js";

// A holder listens on a socket in the lock's folder. The kernel closes it when the holder dies, so the lock needs no
// process ids or time-outs. Each contender shows its own socket before it looks for others, so two cannot both win.
// On Windows, Node listens only on named pipes, so there the folder holds an empty file for each.

export interface Lock {
  /** Different each time that the lock is taken. */
  name: string;
  release(): void;
}

const MAX_SOCKET_FOLDER_BYTES = 80;

/** Undefined if another process still holds the lock after `waitMs`. */
export function acquireLock(folder: string, waitMs: number): Promise<Lock | undefined> {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  return withShortPath(folder, async (alias) => {
    for (const deadline = Date.now() + waitMs; ;) {
      const lock = await contend(folder, alias);
      if (lock || Date.now() >= deadline) return lock;
      await sleep(randomInt(10, 80));
    }
  });
}

/** The name of the lock that is held on `folder`, if one is. */
export async function lockHolder(folder: string): Promise<string | undefined> {
  if (!existsSync(folder)) return undefined;
  return withShortPath(folder, async (alias) => {
    for (const name of contenders(folder)) if (await isListening(addressOf(alias, name))) return name;
    return undefined;
  });
}

async function contend(folder: string, alias: string): Promise<Lock | undefined> {
  const name = randomBytes(6).toString("hex");
  const server = createServer((socket) => socket.destroy()).unref();
  // Under its final name a socket must already be listening, or a rival would take it for dead.
  await once(server.listen(addressOf(alias, isWindows() ? name : `${name}.new`)), "listening");
  if (isWindows()) writeFileSync(join(folder, name), "");
  else renameSync(join(folder, `${name}.new`), join(folder, name));
  const release = (): void => {
    rmSync(join(folder, name), { force: true });
    server.close();
  };
  for (const rival of contenders(folder).filter((other) => other !== name)) {
    if (await isListening(addressOf(alias, rival))) {
      release();
      return undefined;
    }
    rmSync(join(folder, rival), { force: true });
  }
  return { name, release };
}

function addressOf(folder: string, name: string): string {
  return isWindows() ? `\\\\.\\pipe\\countersign-${name}` : join(folder, name);
}

function contenders(folder: string): string[] {
  return readdirSync(folder).filter((name) => /^[0-9a-f]{12}$/.test(name));
}

/** A socket's path is limited to about 100 bytes. Every Unix has /tmp, and TMPDIR may itself be too long. */
async function withShortPath<T>(folder: string, work: (alias: string) => Promise<T>): Promise<T> {
  if (isWindows() || Buffer.byteLength(folder) <= MAX_SOCKET_FOLDER_BYTES) return work(folder);
  const alias = `/tmp/countersign-${randomBytes(8).toString("hex")}`;
  symlinkSync(resolve(folder), alias);
  try {
    return await work(alias);
  } finally {
    unlinkSync(alias);
  }
}

async function isListening(path: string): Promise<boolean> {
  const socket = connect(path);
  try {
    await once(socket, "connect");
    return true;
  } catch (error) {
    return !["ECONNREFUSED", "ENOENT"].includes(codeOf(error) ?? "");
  } finally {
    socket.destroy();
  }
}
