import { NATS_VARIABLE, NatsAccess, natsUrl, runnerPermissions } from "../../proto/bus/nats-access.js";
import { nkeyOf } from "../../proto/bus/nkey.js";
import { sha256 } from "../../proto/hash.js";
import { count, visible } from "../../proto/text.js";
import { tokenId } from "../../proto/token.js";
import { connect } from "../connect.js";
import { replaceFile } from "../files/replace.js";
import { variable } from "../home.js";
import { ok, tell, type Options, type Report } from "../output.js";
import { givenRunnerToken } from "./runner-token.js";

const PASSWORD_VARIABLE = "COUNTERSIGN_NATS_PASSWORD";
const ADVICE =
  "# Before a reload, see that the configuration has a jetstream block. The --jetstream flag does not outlast one.";
const DEFAULT_USER = "countersign";

export async function natsConfig(options: Options & { offline?: boolean; output?: string }): Promise<Report> {
  const { server_user, runners } = options.offline
    ? firstAccess()
    : await (await connect(options)).get("/nats", NatsAccess);
  // The server never gives out its password, so it can come only from this shell.
  const own = natsUrl(variable(NATS_VARIABLE) ?? "localhost");
  const user = server_user ?? (own.password ? own.user : DEFAULT_USER);
  const password = own.user === user && own.password ? quoted(own.password) : undefined;
  if (server_user === null) tell(`The server has no NATS password yet. Put ${user}:PASSWORD@ in its ${NATS_VARIABLE}.`);
  if (!password) {
    tell(
      `This shell does not have the server's NATS password, so the block works only if nats-server was started with ${PASSWORD_VARIABLE} set.\nNext: to have the password written in, set ${NATS_VARIABLE} as the server has it, and repeat this`,
    );
  }

  const entries = runners.flatMap(({ name, token, nkey }) => {
    if (nkey) {
      const permissions = JSON.stringify(runnerPermissions(nkey));
      return [`# The runner ${visible(name)}, token ${token}`, `{ nkey: ${nkey}, permissions: ${permissions} }`];
    }
    tell(
      `${name} is left out: its token ${token} is from an earlier release. Start that runner once, and repeat this.`,
    );
    return [];
  });
  const users = [`{ user: ${quoted(user)}, password: ${password ?? `$${PASSWORD_VARIABLE}`} }`, ...entries];
  const config = [ADVICE, "authorization {", "  users: [", ...users.map((line) => `    ${line}`), "  ]", "}"].join(
    "\n",
  );
  const listed = count(runners.filter(({ nkey }) => nkey).length, "runner key");
  const [message, fields] = [`It lists the server and ${listed}.`, { config, server_user: user, runners }];
  const { output = "-" } = options;
  if (output === "-") return { ...ok(message, fields), text: config };
  // A shell's > would empty the file even if this failed, and NATS lets anyone in once it has read an empty one.
  replaceFile(output, `${config}\n`);
  const next = password ? "\nNext: nats-server --signal reload" : "";
  return ok(`Wrote ${output}. ${message}${next}`, { ...fields, config: undefined, output });
}

/** NATS must let a server in before any can be asked. */
function firstAccess(): NatsAccess {
  const token = givenRunnerToken();
  const { user, password } = natsUrl(variable(NATS_VARIABLE) ?? "localhost");
  const runner = { name: "of this installation", token: tokenId(sha256(token)), nkey: nkeyOf(token).publicKey };
  return { version: 1, server_user: password ? user : null, runners: [runner] };
}

/** nats-server reads \x escapes, and not JSON's \u. */
function quoted(text: string): string {
  const escape = (char: string): string => Buffer.from(char).toString("hex").replace(/../g, "\\x$&");
  return `"${text.replace(/[^ -~]|["\\]/gu, escape)}"`;
}
