import { parseGitUrl } from "../../proto/git-url.js";
import { RemoteList, RemoteName, remotePath, RemoteView } from "../../proto/remote.js";
import { Failure } from "../../proto/status.js";
import { visible } from "../../proto/text.js";
import { connect } from "../connect.js";
import { parseFlag } from "../flags.js";
import { readCredential, TOKEN_SOURCES, type TokenFlags } from "../login/credential.js";
import { ok, type Options, type Report } from "../output.js";
import { confirm, type Confirming } from "../terminal/confirm.js";

export async function add(url: string, options: Options & TokenFlags & { name?: string }): Promise<Report> {
  const parsed = parseGitUrl(url);
  if ("problem" in parsed) {
    const hint = url.includes("@") ? `\nNext: give the URL alone, and the token with ${TOKEN_SOURCES}` : "";
    throw new Failure("needs_context", `The URL ${parsed.problem}.${hint}`);
  }
  const request = {
    url,
    name: parseFlag("--name", RemoteName.optional(), options.name),
    credential: await readCredential(options),
  };
  const added = await (await connect(options, { current: true })).post("/remotes", request, RemoteView);
  const tokenless =
    added.has_token || !added.url.startsWith("http")
      ? ""
      : `\nIt has no token. To push to it: countersign repo token ${added.name} --token-env VARIABLE`;
  return ok(
    `${added.url} is registered as ${added.name}.${tokenless}\nNext: countersign run "GOAL" --repo ${added.name}`,
    added,
  );
}

export async function list(options: Options): Promise<Report> {
  const { repositories } = await (await connect(options)).get("/remotes", RemoteList);
  const width = Math.max(4, ...repositories.map(({ name }) => name.length));
  const row = (name: string, kind: string, token: string, url: string): string =>
    visible(`${name.padEnd(width)}  ${kind.padEnd(8)}  ${token.padEnd(5)}  ${url}`);
  const rows = repositories.map((each) =>
    row(each.name, each.kind ?? "unlisted", each.has_token ? "yes" : "no", each.url),
  );
  return {
    document: { version: 1, status: "ok", repositories },
    text:
      rows.length === 0
        ? "No repository is registered. Add one with: countersign repo add URL --token-env VARIABLE"
        : [row("NAME", "KIND", "TOKEN", "URL"), ...rows].join("\n"),
  };
}

export async function token(name: string, options: Options & TokenFlags): Promise<Report> {
  const path = remotePath(parseFlag("The name", RemoteName, name), "/credential");
  const credential = await readCredential(options);
  if (!credential) throw new Failure("needs_context", `Give the new token with ${TOKEN_SOURCES}.`);
  const changed = await (await connect(options, { current: true })).post(path, credential, RemoteView);
  return ok(`${changed.name} accepted the new token, which replaces any other.`, changed);
}

export async function remove(name: string, options: Options): Promise<Report> {
  const path = remotePath(parseFlag("The name", RemoteName, name), "/remove");
  const removed = await (await connect(options)).post(path, {}, RemoteView);
  return ok(`${removed.name} is no longer registered, and its token is deleted. Its tasks are kept.`, removed);
}

export async function confirmAndRemove(name: string, options: Confirming): Promise<Report> {
  const { repositories } = await (await connect(options)).get("/remotes", RemoteList);
  const known = repositories.find((repository) => repository.name === name);
  if (known) {
    await confirm(
      `This forgets ${known.url}${known.has_token ? ", and deletes its token" : ""}. Its tasks and roles are kept.`,
      options,
    );
  }
  return remove(name, options);
}
