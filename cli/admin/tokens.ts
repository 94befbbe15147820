import * as z from "zod";
import {
  MAX_TOKEN_SECONDS,
  RepositoryName,
  TokenList,
  TokenReply,
  TokenRequest,
  type TokenView,
} from "../../proto/access.js";
import { PrincipalName } from "../../proto/actor.js";
import { seconds } from "../../proto/fields.js";
import { sha256 } from "../../proto/hash.js";
import { Failure } from "../../proto/status.js";
import { count } from "../../proto/text.js";
import { tokenId } from "../../proto/token.js";
import { connect } from "../connect.js";
import { parseFlag } from "../flags.js";
import { ok, tell, type Options, type Report } from "../output.js";
import { describeGrants } from "../render/grants.js";
import { renderTable } from "../render/table.js";
import { when } from "../render/units.js";
import { confirm, type Confirming } from "../terminal/confirm.js";

interface CreateOptions extends Options, Pick<TokenRequest, "kind" | "scope" | "label"> {
  repo?: string[];
  expires?: string;
}

/** A bare number is more likely meant as days than as seconds. */
const Lifetime = z
  .custom<string | number>((text) => /[a-z]\s*$/i.test(String(text)), "needs a unit, such as 12h or 90d")
  .pipe(seconds(MAX_TOKEN_SECONDS));

export async function create(typed: string, options: CreateOptions): Promise<Report> {
  const request: TokenRequest = {
    name: parseFlag("The name", PrincipalName, typed),
    kind: options.kind,
    scope: options.scope,
    label: parseFlag("--label", TokenRequest.shape.label, options.label),
    repositories: parseFlag("--repo", RepositoryName.array().optional(), options.repo),
    expires_in_seconds: parseFlag("--expires", Lifetime.optional(), options.expires),
  };
  const reply = await (await connect(options)).post("/tokens", request, TokenReply);
  const { kind, name, id, grants, expires_at, added } = reply;
  if (id !== undefined && !options.json) {
    const role = kind === "runner" ? "" : ` It is ${describeGrants(grants ?? [])}.`;
    const ends = expires_at ? `expires at ${when(expires_at)} UTC` : "does not expire";
    tell(`The token ${id}, of the ${added ? "new " : ""}${kind} ${name}, is shown only once and ${ends}.${role}`);
  }
  return { ...ok("This token is shown only once.", reply), text: reply.token };
}

export async function list(typed: string | undefined, options: Options & { all?: boolean }): Promise<Report> {
  const name = parseFlag("The name", PrincipalName.optional(), typed);
  const query = new URLSearchParams({ all: String(options.all ?? false), ...(name && { name }) });
  const { tokens } = await (await connect(options)).get(`/tokens?${query.toString()}`, TokenList);
  const rows = tokens.map((token) => [
    token.id,
    token.name,
    token.kind,
    [token.scope ?? "all", token.repositories.join(", ")].filter(Boolean).join(" on "),
    token.state === "revoked" ? "revoked" : when(token.expires_at),
    when(token.used_at),
    token.label ?? (token.use === "session" ? "a browser's session" : ""),
  ]);
  const text = renderTable([["ID", "NAME", "KIND", "SCOPE", "EXPIRES", "USED", "LABEL"], ...rows]);
  return { document: { version: 1, status: "ok", tokens }, text: tokens.length > 0 ? text : "There is no such token." };
}

/** A token that has leaked can stand for its id. It is not sent. */
export async function revoke(typed: string, options: Confirming): Promise<Report> {
  const id = typed.startsWith("cst_") ? tokenId(sha256(typed)) : typed.toLowerCase();
  if (!/^[0-9a-f]{12}$/.test(id)) {
    throw new Failure("needs_context", "A token's id has 12 hexadecimal digits.\nNext: countersign admin token list");
  }
  const client = await connect(options);
  const { tokens } = await client.get(`/tokens/${id}`, TokenList);
  const [token, ...made] = tokens as [TokenView, ...TokenView[]];
  if (token.state === "revoked") return ok(`The token ${id} was already revoked.`, { tokens: [token] });
  const what = `the token ${id} of the ${token.kind} ${token.name}${token.label ? ` (${token.label})` : ""}`;
  const others = made.length > 0 ? `, and ${count(made.length, "more sign-in")} made with it` : "";
  const work = token.kind === "runner" ? " Its work goes back to the queue." : "";
  await confirm(`This ends ${what}${others}.${work}`, options, { tokens });
  return ok(`Revoked ${what}${others}.`, await client.post(`/tokens/${id}/revoke`, {}, TokenList));
}
