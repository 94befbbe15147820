import { Me } from "../../proto/access.js";
import { Client } from "../../proto/client.js";
import { Failure, messageOf, splitNext } from "../../proto/status.js";
import { listSome, visible } from "../../proto/text.js";
import { connect, remoteEndpoint } from "../connect.js";
import { ok, type Options, type Report } from "../output.js";
import { describeGrant } from "../render/grants.js";
import { renderTable } from "../render/table.js";
import { confirm, type Confirming } from "../terminal/confirm.js";
import {
  changeContexts,
  chosenContext,
  chosenName,
  endpointOf,
  findContext,
  LOCAL,
  overriding,
  readContexts,
  stateOf,
  type Context,
} from "./contexts.js";

const PATIENCE_MS = 15_000;

export function describeRoles({ grants }: Me): string {
  return grants.length > 0 ? `Roles: ${listSome(grants.map(describeGrant))}.` : "It has no role.";
}

export async function whoami(options: Options): Promise<Report> {
  const me = await (await connect(options)).get("/me", Me);
  const context = chosenName(options) ?? null;
  const url = (context === null ? remoteEndpoint() : chosenContext(options))?.url ?? null;
  const source = context === null ? "by COUNTERSIGN_TOKEN" : `context ${context}`;
  const lines = [
    `${me.name} (${me.kind}) at ${url ?? "this machine's own server"}, ${source}.`,
    describeRoles(me),
    `Token ${me.token} ${me.expires_at === null ? "never expires" : `expires at ${me.expires_at}`}.`,
  ];
  return ok(lines.join("\n"), { context, url, me });
}

export function list(options: Options): Promise<Report> {
  const { current, contexts: stored } = readContexts();
  const inUse = chosenName(options);
  const contexts = [
    { name: LOCAL, url: null, account: null, state: null, expires_at: null },
    ...stored.map((context) => {
      const { name, url, credential } = context;
      const [account = null, expires_at = null] = [credential?.account, credential?.expires_at];
      return { name, url, account, state: stateOf(context), expires_at };
    }),
  ].map((context) => ({ ...context, in_use: context.name === inUse }));
  const rows = contexts.map(({ in_use, name, url, account, state, expires_at }) => [
    in_use ? "*" : "",
    name,
    url ?? "this machine's own",
    account ?? "",
    state === "signed_in" ? (expires_at?.slice(0, 10) ?? "never") : (state?.replace("_", " ") ?? ""),
  ]);
  const table = renderTable([["", "NAME", "SERVER", "ACCOUNT", "EXPIRES"], ...rows]);
  const document = { version: 1, status: "ok" as const, current, contexts };
  return Promise.resolve({ document, text: table + visible(overriding(current)) });
}

export async function use(name: string): Promise<Report> {
  let url: string | undefined;
  await changeContexts((file) => {
    if (name !== LOCAL) url = findContext(name, file).url;
    file.current = name;
  });
  const message = `Commands now use ${url ?? "this machine's own server"}.${overriding(name)}`;
  return ok(message, { context: name, url: url ?? null });
}

export async function logout(options: Options): Promise<Report> {
  const context = chosenContext(options);
  if (!context) {
    const cause = chosenName(options) ? "This machine's own server needs no login" : "COUNTERSIGN_TOKEN is in use";
    throw new Failure("needs_context", `${cause}.\nNext: add --server NAME; countersign context list has the names`);
  }
  const { name, url, credential } = context;
  const revoked = await revoke(context).catch((error: unknown) => {
    const next = `try again, or forget it with countersign context remove ${name}`;
    throw new Failure(
      "transport_error",
      `Your token was not revoked, so it is kept. ${splitNext(messageOf(error)).cause}\nNext: ${next}`,
    );
  });
  await changeContexts((file) => {
    const stored = findContext(name, file);
    if (stored.credential?.token === credential?.token) delete stored.credential;
  });
  const message = credential ? `Signed out of ${url}.${fateOf(context)}` : `You were already signed out of ${url}.`;
  return ok(message, { context: name, url, revoked });
}

export async function remove(name: string, options: Confirming): Promise<Report> {
  if (name === LOCAL) {
    throw new Failure("needs_context", `${LOCAL} is this machine's own server.\nNext: to end it, countersign stop`);
  }
  const context = findContext(name);
  const token = context.credential ? `, and ${context.credential.own ? "revokes" : "forgets"} its token` : "";
  await confirm(`This removes the context ${name}, for ${context.url}${token}.`, options);
  let fate = fateOf(context);
  const revoked = await revoke(context).catch((error: unknown) => {
    fate = ` Its token was not revoked. ${splitNext(messageOf(error)).cause}`;
    return false;
  });
  let moved = "";
  await changeContexts((file) => {
    file.contexts = file.contexts.filter((other) => other.name !== name);
    if (file.current === name) [file.current, moved] = [LOCAL, "\nCommands now use this machine's own server."];
  });
  return ok(`Removed the context ${name}.${fate}${moved}`, { context: name, revoked });
}

/** A token that was typed in may be in use elsewhere, so only one that `login` made is ended. */
async function revoke(context: Context): Promise<boolean> {
  if (!context.credential?.own || stateOf(context) === "expired") return false;
  const request = { method: "POST", signal: AbortSignal.timeout(PATIENCE_MS) };
  const { statusCode } = (await new Client(endpointOf(context)).raw("/session/end", request)).resume();
  // 401: it had been revoked already.
  if (statusCode === 200 || statusCode === 401) return true;
  throw new Error(`The server answered HTTP ${String(statusCode)}.`);
}

function fateOf(context: Context): string {
  if (stateOf(context) !== "signed_in") return "";
  return context.credential?.own
    ? " The token is revoked."
    : " The token that you gave works until an admin revokes it.";
}
