import {
  Account,
  AccountList,
  EVERY,
  RepositoryName,
  Role,
  TokenList,
  TokenReply,
  type AccountKind,
  type Grant,
} from "../../proto/access.js";
import { PrincipalName } from "../../proto/actor.js";
import { ServerInfo } from "../../proto/api.js";
import { Failure } from "../../proto/status.js";
import { count } from "../../proto/text.js";
import { connect } from "../connect.js";
import { parseFlag } from "../flags.js";
import { findServer, ownerClient } from "../local-server.js";
import { ok, tell, type Options, type Report } from "../output.js";
import { describeGrants } from "../render/grants.js";
import { renderTable } from "../render/table.js";
import { when } from "../render/units.js";
import { confirm, type Confirming } from "../terminal/confirm.js";

interface UserOptions extends Options {
  kind?: AccountKind;
  repo?: string[];
}

const FIRST_TOKEN_DAYS = 30;

const nameOf = (typed: string): string => parseFlag("The name", PrincipalName, typed);
const repositoriesIn = ({ repo = [EVERY] }: UserOptions): string[] => parseFlag("--repo", RepositoryName.array(), repo);

/** With the token in the server's home, so that it also lets a locked-out team back in. */
export async function bootstrap(typed: string, options: Options): Promise<Report> {
  const account = { kind: "user", name: nameOf(typed) };
  const server = await findServer();
  if (!server) {
    throw new Failure(
      "needs_context",
      "No server runs in this COUNTERSIGN_HOME.\nNext: countersign serve, and repeat this on the same machine",
    );
  }
  const client = ownerClient(server);
  const { users } = await client.get("/users", AccountList);
  const known = users.find(({ kind, name }) => kind === account.kind && name === account.name);
  if (!known) await client.post("/users", account, Account);
  if (known?.disabled) await client.post(`/users/${account.name}/enable`, { kind: "user" }, Account);
  await client.post(`/users/${account.name}/grants`, { kind: "user", repositories: [EVERY], role: "admin" }, Account);
  const terms = { label: "bootstrap", expires_in_seconds: FIRST_TOKEN_DAYS * 86_400 };
  const reply = await client.post("/tokens", { ...account, ...terms }, TokenReply);
  const url = (await client.get("/server", ServerInfo)).public_url ?? server.url;
  const message = `${account.name} is an admin. This token is shown only once, and lasts ${String(FIRST_TOKEN_DAYS)} days.\nNext: sign in with it at ${url}, or with countersign login ${url}`;
  if (!options.json) tell(message);
  return { ...ok(message, { ...reply, url }), text: reply.token };
}

export async function add(typed: string, options: UserOptions & { role: Role }): Promise<Report> {
  const { kind, role } = options;
  const grants: Grant[] = repositoriesIn(options).map((repository) => ({ repository, role }));
  const request = { name: nameOf(typed), kind, grants };
  const user = await (await connect(options)).post("/users", request, Account);
  const next = `countersign admin token create ${user.name}${user.kind === "user" ? "" : ` --kind ${user.kind}`} --expires 90d`;
  return ok(`The ${user.kind} ${user.name} is ${describeGrants(user.grants)}.\nNext: ${next}`, { user });
}

export async function list(options: Options): Promise<Report> {
  const { users } = await (await connect(options)).get("/users", AccountList);
  const rows = users.map(({ name, kind, disabled, oidc, last_seen_at, grants }) => [
    name,
    kind,
    disabled ? "disabled" : oidc ? "OIDC" : "token",
    when(last_seen_at),
    describeGrants(grants),
  ]);
  return {
    document: { version: 1, status: "ok", users },
    text: renderTable([["NAME", "KIND", "SIGN-IN", "SEEN", "ROLES"], ...rows]),
  };
}

export async function grant(typed: string, role: string, options: UserOptions): Promise<Report> {
  const request = {
    kind: options.kind,
    repositories: repositoriesIn(options),
    role: Role.safeParse(role).data ?? null,
  };
  const path = `/users/${nameOf(typed)}/grants`;
  const user = await (await connect(options)).post(path, request, Account);
  const note = user.grants.length > 1 ? " Where two roles meet, the higher holds." : "";
  return ok(`${user.name} is now ${describeGrants(user.grants)}.${note}`, { user });
}

export async function disable(typed: string, options: UserOptions & Confirming): Promise<Report> {
  const [name, { kind }] = [nameOf(typed), options];
  const client = await connect(options);
  const user = await client.get(`/users/${name}${kind ? `?kind=${kind}` : ""}`, Account);
  const tokens = (await client.get(`/tokens?name=${name}`, TokenList)).tokens.filter(
    (token) => token.kind === user.kind,
  );
  const loss = `This revokes ${count(tokens.length, "live token")} of the ${user.kind} ${name}, sessions included, for good. Their tasks are kept.`;
  await confirm(loss, options, { tokens });
  const disabled = await client.post(`/users/${name}/disable`, { kind: user.kind }, Account);
  return ok(`${name} is disabled.`, { user: disabled });
}

export async function enable(typed: string, options: UserOptions): Promise<Report> {
  const path = `/users/${nameOf(typed)}/enable`;
  const user = await (await connect(options)).post(path, { kind: options.kind }, Account);
  return ok(`${user.name} is enabled, and ${describeGrants(user.grants)}. Revoked tokens stay revoked.`, { user });
}
