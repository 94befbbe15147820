import * as z from "zod";
import type { Endpoint } from "../../proto/client.js";
import { parseJson } from "../../proto/json.js";
import { acquireLock } from "../../proto/lock.js";
import { Failure } from "../../proto/status.js";
import { clip } from "../../proto/text.js";
import { createHome, homePath, readHomeFile, variable, writeHomeFile } from "../home.js";
import type { Options } from "../output.js";

// The servers that `countersign login` has named, and which of them a command uses.

/** This machine's own server. It is never stored. */
export const LOCAL = "local";
const FILE = "contexts.json";
const LOCK_MS = 10_000;

// Loose, so that what a later release adds outlives a change by this one.
const Context = z.looseObject({
  name: z.string(),
  url: z.url({ protocol: /^https?$/ }),
  allow_cleartext: z.boolean().optional(),
  /** As PEM. */
  ca: z.string().optional(),
  /** Absent after `logout`. */
  credential: z
    .looseObject({
      token: z.string(),
      account: z.string(),
      expires_at: z.iso.datetime().nullable(),
      /** `login` made it, so nothing else relies on it. */
      own: z.boolean(),
    })
    .optional(),
});
export type Context = z.infer<typeof Context>;

const Contexts = z.looseObject({ version: z.literal(1), current: z.string(), contexts: z.array(Context) });
export type Contexts = z.infer<typeof Contexts>;

export function readContexts(): Contexts {
  const text = readHomeFile(FILE);
  if (text === undefined) return { version: 1, current: LOCAL, contexts: [] };
  const parsed = Contexts.safeParse(parseJson(text));
  if (parsed.success) return parsed.data;
  throw new Failure(
    "needs_context",
    `${homePath(FILE)} is damaged, or a later release wrote it.\nNext: upgrade, or move it aside and run countersign login URL`,
  );
}

export async function changeContexts(change: (file: Contexts) => void): Promise<void> {
  createHome();
  const turn = await acquireLock(homePath("locks", "contexts"), LOCK_MS);
  if (!turn) throw new Failure("timeout", `Another command is changing ${homePath(FILE)}.\nNext: try again`);
  try {
    const file = readContexts();
    change(file);
    writeHomeFile(FILE, JSON.stringify(file, null, 2));
  } finally {
    turn.release();
  }
}

export function findContext(name: string, { contexts }: Contexts = readContexts()): Context {
  const found = contexts.find((context) => context.name === name);
  if (found) return found;
  const known = [LOCAL, ...contexts.map((context) => context.name)].join(", ");
  throw new Failure(
    "needs_context",
    `No context is named "${clip(name, 100)}".\nNext: use one of ${known}, or add one with countersign login URL`,
  );
}

/** By home. A command that is under way keeps to its server, whatever `context use` does meanwhile. */
const currentAtStart = new Map<string, string>();

/** The name of the context in use. Undefined where COUNTERSIGN_URL or COUNTERSIGN_TOKEN decides. */
export function chosenName({ server }: Options): string | undefined {
  if (server !== undefined) return server;
  if (variable("COUNTERSIGN_URL") !== undefined) return undefined;
  const named = variable("COUNTERSIGN_CONTEXT");
  if (variable("COUNTERSIGN_TOKEN") !== undefined) {
    if (named === undefined || named === LOCAL) return undefined;
    throw new Failure(
      "needs_context",
      "COUNTERSIGN_TOKEN and COUNTERSIGN_CONTEXT are both set, and a context has its own token.\nNext: unset one, or set COUNTERSIGN_URL",
    );
  }
  if (named !== undefined) return named;
  const current = currentAtStart.get(homePath()) ?? readContexts().current;
  currentAtStart.set(homePath(), current);
  return current;
}

export function chosenContext(options: Options): Context | undefined {
  const name = chosenName(options);
  return name === undefined || name === LOCAL ? undefined : findContext(name);
}

/** The variable that keeps commands from using the context that was just made current, as a warning. */
export function overriding(current: string): string {
  const name = ["COUNTERSIGN_URL", "COUNTERSIGN_TOKEN", "COUNTERSIGN_CONTEXT"].find((each) => variable(each));
  if (name === undefined || (name === "COUNTERSIGN_CONTEXT" && variable(name) === current)) return "";
  return `\n${name} is set in this shell, and comes first. Unset it, or add --server ${current}.`;
}

export function stateOf({ credential }: Context): "signed_in" | "expired" | "signed_out" {
  if (!credential) return "signed_out";
  return credential.expires_at !== null && Date.parse(credential.expires_at) <= Date.now() ? "expired" : "signed_in";
}

export function endpointWith({ url, allow_cleartext, ca }: Context, token: string): Endpoint {
  return { url, token, allowCleartext: allow_cleartext, ca };
}

export function endpointOf(context: Context): Endpoint {
  const { name, url, credential } = context;
  const renewal = `countersign login --server ${name}`;
  if (credential && stateOf(context) === "signed_in") return { ...endpointWith(context, credential.token), renewal };
  const cause = credential ? `Your token for ${url} has expired.` : `You are signed out of ${url}.`;
  throw new Failure(
    "needs_context",
    `${cause}\nNext: ${renewal}, or for this machine's own server, countersign context use ${LOCAL}`,
  );
}
