import { changesBetween, ConfigDigest, digestOf, Reloaded, type ConfigChanges } from "../../proto/config-changes.js";
import { Failure } from "../../proto/status.js";
import { listSome } from "../../proto/text.js";
import { loadConfig } from "../config.js";
import { connect } from "../connect.js";
import { writeHomeFile } from "../home.js";
import { findServer, ownerClient, SERVER_FILE, settingsHash } from "../local-server.js";
import { ok, type Options, type Report } from "../output.js";

export async function check(file: string | undefined, options: Options): Promise<Report> {
  const { config, path } = await loadConfig(file ?? options.config);
  const { findMissingSecrets } = await import("../../control-plane/admin/secrets-check.js");
  const warnings = await findMissingSecrets({ config, configPath: path });
  const base = await findBase(file === undefined, options);
  const changes = base && changesBetween(base.digest, digestOf(config));
  const lines = [
    `${path} is valid.`,
    ...(changes ? describe(changes, `Against ${base.name}, a reload would change`) : []),
    ...warnings.map((warning) => `Warning: ${warning}`),
  ];
  return ok(lines.join("\n"), {
    path,
    compared_with: base?.name ?? null,
    changed: [],
    needs_restart: [],
    ...changes,
    warnings,
  });
}

/** What this machine's server has in force, or else the file that it would start with. It starts no server. */
async function findBase(
  isOwnFile: boolean,
  options: Options,
): Promise<{ name: string; digest: Record<string, string> } | undefined> {
  try {
    const server = await findServer();
    if (server) {
      return { name: "the running server", ...(await ownerClient(server).get("/config/digest", ConfigDigest)) };
    }
    if (isOwnFile) return undefined;
    const { config, path } = await loadConfig(options.config);
    return { name: path, digest: digestOf(config) };
  } catch (error) {
    // A server of an earlier release, or a broken file, is no fault of the file that is being checked.
    if (error instanceof Failure) return undefined;
    throw error;
  }
}

function describe({ changed, needs_restart }: ConfigChanges, lead: string): string[] {
  return [
    `${lead} ${changed.length > 0 ? listSome(changed) : "nothing"}.`,
    ...(needs_restart.length > 0 ? [`Only a restart changes ${listSome(needs_restart)}.`] : []),
  ];
}

export async function reload(options: Options): Promise<Report> {
  const reply = await (await connect(options)).post("/config/reload", {}, Reloaded);
  await spareRestart(reply, options);
  const lines = [
    ...describe(reply, `Reloaded ${reply.path}, which changed`),
    ...reply.warnings.map((warning) => `Warning: ${warning}`),
  ];
  return ok(lines.join("\n"), reply);
}

/** Keeps the next command from restarting a background server for a change that it has wholly taken up. */
async function spareRestart({ sha256, previous_sha256, needs_restart }: Reloaded, { config }: Options): Promise<void> {
  const server = await findServer();
  if (!server?.background || needs_restart.length > 0 || server.settings !== settingsHash(config, previous_sha256)) {
    return;
  }
  const { keys, variables } = await loadConfig(config);
  if (![...keys, ...variables].every((name) => name in server.variables)) return;
  writeHomeFile(SERVER_FILE, JSON.stringify({ ...server, settings: settingsHash(config, sha256) }));
}
