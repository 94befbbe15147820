import { Fingerprint } from "../proto/actor.js";
import { FINGERPRINT_HEADER, ServerInfo } from "../proto/api.js";
import { Client, type Endpoint } from "../proto/client.js";
import { acquireLock } from "../proto/lock.js";
import type { ServerFile } from "../proto/server-file.js";
import { Failure, refusal } from "../proto/status.js";
import { parseFlag } from "./flags.js";
import { createHome, homePath, readHomeFile, variable } from "./home.js";
import {
  findServer,
  ownerClient,
  PATIENCE_MS,
  startServer,
  stopServer,
  TEAM_FILE,
  whatChanged,
} from "./local-server.js";
import { chosenContext, chosenName, endpointOf } from "./login/contexts.js";
import { tell, type Options } from "./output.js";

/** A function is asked only if something has changed. */
type Current = boolean | (() => Promise<boolean>);

/** From the variables alone. */
export function remoteEndpoint(): Endpoint | undefined {
  const url = variable("COUNTERSIGN_URL");
  if (url === undefined) return undefined;
  if (!/^https?:\/\//.test(url) || !URL.canParse(url)) {
    throw new Failure("needs_context", "COUNTERSIGN_URL must be an http or https URL.");
  }
  const token = tokenVariable();
  if (token === undefined) {
    throw new Failure("needs_context", "COUNTERSIGN_URL is set, so COUNTERSIGN_TOKEN must be too.");
  }
  // A user and password in it are never sent, and messages repeat the URL.
  return { url: url.replace(/\/\/[^/?#]*@/, "//"), token };
}

function tokenVariable(): string | undefined {
  const token = variable("COUNTERSIGN_TOKEN");
  if (token === undefined || /^[!-~]+$/.test(token)) return token;
  throw refusal("COUNTERSIGN_TOKEN must be one word of ASCII.", "set it to only the token, which starts with cst_");
}

/** How a message names the server in use, unless that is this home's own. */
export function remotePlace(options: Options): string | undefined {
  if (chosenName(options) !== undefined) return chosenContext(options)?.url;
  return variable("COUNTERSIGN_URL") === undefined ? undefined : "COUNTERSIGN_URL";
}

/**
 * The server of a context or at COUNTERSIGN_URL, or else this home's own, which is started if need be.
 * A command that starts work asks for it to be `current`, so that a key or route that was just added takes effect.
 */
export async function connect(options: Options, { current = false }: { current?: Current } = {}): Promise<Client> {
  const fingerprint = declaredFingerprint(options);
  const client = await reach(options, current);
  return fingerprint === undefined ? client : client.with({ [FINGERPRINT_HEADER]: fingerprint });
}

export function declaredFingerprint(options: Options): string | undefined {
  const [source, typed] =
    options.fingerprint === undefined
      ? ["COUNTERSIGN_FINGERPRINT", variable("COUNTERSIGN_FINGERPRINT")]
      : ["--fingerprint", options.fingerprint];
  return parseFlag(source, Fingerprint.optional(), typed);
}

/** COUNTERSIGN_TOKEN, unless it is meant for the server at COUNTERSIGN_URL. */
export function localToken(): string | undefined {
  return variable("COUNTERSIGN_URL") === undefined ? tokenVariable() : undefined;
}

async function reach(options: Options, current: Current): Promise<Client> {
  const { config } = options;
  const context = chosenContext(options);
  const remote = chosenName(options) === undefined ? remoteEndpoint() : context && endpointOf(context);
  if (remote && config !== undefined) tell(`--config has no effect on the server at ${String(remotePlace(options))}.`);
  if (remote) return new Client(remote);
  let server = await findServer();
  if (!server) server = await replaceServer(config, current === true);
  else if (current && whatChanged(server, config) && (current === true || (await current()))) {
    server = await replaceServer(config, true);
  }
  const token = localToken();
  return token === undefined ? ownerClient(server) : new Client({ url: server.url, token });
}

async function replaceServer(config: string | undefined, current: boolean): Promise<ServerFile> {
  createHome();
  const turn = await acquireLock(homePath("locks", "start"), PATIENCE_MS);
  try {
    const server = await findServer();
    if (server) {
      const changed = current ? whatChanged(server, config) : undefined;
      if (!changed) return server;
      if ((await ownerClient(server).get("/server", ServerInfo)).active_tasks > 0) {
        tell(
          `The server is busy, so it has not taken up the change to ${changed}. To restart it now: countersign stop`,
        );
        return server;
      }
      // A mistake in the new configuration must not cost the user the server that works.
      await (await import("./config.js")).loadConfig(config);
      tell(`Restarting the server for the change to ${changed}.`);
      await stopServer(server);
    } else if (readHomeFile(TEAM_FILE) !== undefined && variable("COUNTERSIGN_DATABASE_URL") === undefined) {
      // An embedded server would answer from an empty database of its own.
      throw new Failure(
        "transport_error",
        `The team server of ${homePath()} is not running.\nNext: countersign serve, with COUNTERSIGN_DATABASE_URL set`,
      );
    } else {
      tell("Starting the server in the background. To stop it: countersign stop");
    }
    return await startServer(config);
  } finally {
    turn?.release();
  }
}
