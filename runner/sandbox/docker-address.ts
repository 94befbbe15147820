import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { connect } from "node:net";
import { homedir } from "node:os";
import { join } from "node:path";
import Docker from "dockerode";
import * as z from "zod";
import { sha256 } from "../../proto/hash.js";
import { parseJson } from "../../proto/json.js";
import { isWindows } from "../../proto/platform.js";

// Where the engine is: at DOCKER_HOST, the default socket, or Docker's context. The docker command puts its context
// before the default socket, but then an upgrade or a `docker context use` would move a runner that works.

const Settings = z.object({ currentContext: z.string() });
const Context = z.object({ Endpoints: z.object({ docker: z.object({ Host: z.string() }) }) });

interface Address {
  socket: string;
  /** The context that gave it. */
  context?: string;
  /** Why Docker's context was of no use. */
  passedOver?: string;
}

/** One for the process, which never leaves an engine that has answered: its sandboxes and caches are there. */
let latest: Address | undefined;
let settled = false;

/** Nothing is contacted yet. */
export function openDocker(options: { timeout?: number } = {}): Docker {
  const docker = new Docker(options);
  // The library's own keeps its first guess, though the engine may start later.
  if (!process.env.DOCKER_HOST && !isWindows()) Object.assign(docker.modem, { getSocketPath: findSocket });
  return docker;
}

/** For messages: where the last call went. */
export function engineAddress(): Omit<Address, "socket"> & { where: string } {
  if (process.env.DOCKER_HOST) return { where: `DOCKER_HOST=${process.env.DOCKER_HOST}` };
  const where = latest?.context
    ? `the Docker context ${latest.context}, unix://${latest.socket}`
    : "the default socket";
  return { ...latest, where };
}

/** Never rejects, which the library could not take. */
async function findSocket(): Promise<string> {
  if (settled && latest) return latest.socket;
  const desktop = join(homedir(), ".docker/run/docker.sock");
  const usual = { socket: existsSync(desktop) ? desktop : "/var/run/docker.sock" };
  if (await listens(usual.socket)) return choose(usual, true);
  const address = { ...usual, ...readContext() };
  return choose(address, address.context !== undefined && (await listens(address.socket)));
}

/** Several calls may be looking at once, and the first to find an engine decides. */
function choose(address: Address, listening: boolean): string {
  if (!settled || !latest) [latest, settled] = [address, listening];
  return latest.socket;
}

async function listens(path: string): Promise<boolean> {
  const socket = connect({ path });
  try {
    await once(socket, "connect");
    return true;
  } catch {
    return false;
  } finally {
    socket.destroy();
  }
}

function readContext(): Partial<Address> {
  const folder = process.env.DOCKER_CONFIG || join(homedir(), ".docker");
  const name = process.env.DOCKER_CONTEXT || read(join(folder, "config.json"), Settings)?.currentContext;
  if (!name || name === "default") return {};
  const host = read(join(folder, "contexts/meta", sha256(name), "meta.json"), Context)?.Endpoints.docker.Host;
  if (host === undefined) return { passedOver: `The Docker context ${name} is not in ${folder}.` };
  // Only DOCKER_HOST sends a repository to another machine.
  if (!host.startsWith("unix://")) return { passedOver: `The Docker context ${name} is not a local socket.` };
  return { socket: host.slice("unix://".length), context: name };
}

function read<T>(file: string, schema: z.ZodType<T>): T | undefined {
  try {
    return schema.safeParse(parseJson(readFileSync(file, "utf8"))).data;
  } catch {
    return undefined;
  }
}
