import { Me, Session } from "../../proto/access.js";
import { CA_VARIABLE, readAuthority } from "../../proto/authorities.js";
import { allowsCleartext } from "../../proto/cleartext.js";
import { Client, Unreachable } from "../../proto/client.js";
import { Name } from "../../proto/fields.js";
import { isLoopback } from "../../proto/loopback.js";
import { Failure, refusal } from "../../proto/status.js";
import { parseFlag } from "../flags.js";
import { ok, type Options, type Report } from "../output.js";
import {
  changeContexts,
  chosenContext,
  endpointWith,
  LOCAL,
  overriding,
  readContexts,
  type Context,
} from "./contexts.js";
import { askUnseen, readCredential, type TokenFlags } from "./credential.js";
import { loginByBrowser } from "./device.js";
import { describeRoles } from "./manage.js";

interface LoginOptions extends Options, TokenFlags {
  name?: string;
  browser?: boolean;
  caFile?: string;
  allowCleartext?: boolean;
}

const PATIENCE_MS = 30_000;

export async function login(typed: string | undefined, options: LoginOptions): Promise<Report> {
  const context = contextFor(typed, options);
  const { name, url } = context;
  const given = (await readCredential(options))?.token;
  const stranger = new Client(endpointWith(context, ""));
  const { oidc } = await stranger.get("/session", Session, AbortSignal.timeout(PATIENCE_MS)).catch((error: unknown) => {
    throw explain(url, error);
  });
  const own = given === undefined && (options.browser ?? oidc !== null);
  const token = own ? await loginByBrowser(stranger) : (given ?? (await askForToken(url)));
  if (!/^[!-~]+$/.test(token)) throw refusal("A token is one word.\nNext: give only the token, which starts with cst_");
  const me = await stranger.as(token).get("/me", Me);

  await changeContexts((file) => {
    const credential = { token, account: me.name, expires_at: me.expires_at, own };
    file.contexts = [...file.contexts.filter((other) => other.name !== name), { ...context, credential }];
    file.current = name;
  });
  const message = `Signed in to ${url} as ${me.name}. ${describeRoles(me)}\nCommands now use it, as the context ${name}.`;
  return ok(message + overriding(name), { context: name, url, me });
}

/** It keeps the settings of an earlier login to the same server. */
function contextFor(typed: string | undefined, options: LoginOptions): Context {
  const inUse = typed === undefined ? chosenContext(options) : undefined;
  const address = typed ?? inUse?.url;
  if (address === undefined) throw refusal("Name the server.\nNext: countersign login https://countersign.example.com");
  const { origin: url, host, hostname, protocol } = parseUrl(address);
  const { contexts } = readContexts();
  const usual = (inUse ?? contexts.find((each) => each.url === url))?.name;
  const fromHost = host
    .replace(/[^\w.-]+/g, "-")
    .replace(/^\W+/, "")
    .slice(0, 64);
  const name = parseFlag("--name", Name, options.name ?? options.server ?? usual ?? fromHost);
  if (name === LOCAL) throw refusal(`${LOCAL} is this machine's own server.\nNext: choose another name with --name`);
  const earlier = contexts.find((each) => each.name === name);
  if (earlier && earlier.url !== url) {
    const next = `choose another name with --name, or run countersign context remove ${name}`;
    throw refusal(`The context ${name} is for ${earlier.url}.\nNext: ${next}`);
  }

  const context: Context = { ...inUse, ...earlier, name, url };
  if (options.allowCleartext) context.allow_cleartext = true;
  if (options.caFile !== undefined) context.ca = readAuthority("--ca-file", options.caFile);
  if (protocol === "http:" && !isLoopback(hostname) && !allowsCleartext(endpointWith(context, ""))) {
    const next = "use the server's https URL; on a network that you trust, add --allow-cleartext";
    throw refusal(`${url} has no TLS, so your token would cross the network in the clear.\nNext: ${next}`);
  }
  return context;
}

/** No message repeats what was typed: it may be a token, or hold a password. */
function parseUrl(typed: string): URL {
  const text = typed.trim();
  const bare = isLoopback(URL.parse(`http://${text}`)?.hostname ?? "") ? `http://${text}` : `https://${text}`;
  const url = text.startsWith("cst_") ? null : URL.parse(text.includes("://") ? text : bare);
  if (!url || !/^https?:$/.test(url.protocol)) {
    throw refusal("That is no http or https URL.\nNext: countersign login https://countersign.example.com");
  }
  if (url.href === `${url.origin}/`) return url;
  throw refusal(`A server's URL has only a host and a port.\nNext: countersign login ${url.origin}`);
}

function explain(url: string, error: unknown): unknown {
  if (error instanceof DOMException) return new Failure("timeout", `${url} did not answer.\nNext: check the URL`);
  if (!(error instanceof Unreachable)) return error;
  const { status, message } = error;
  if (message.includes(CA_VARIABLE)) return new Failure(status, `${message}, or keep it in the context with --ca-file`);
  const scheme = url.startsWith("http:") ? ", and begin it with https:// if the server has TLS" : "";
  return message.includes("\nNext: ") ? error : new Failure(status, `${message}\nNext: check the URL${scheme}`);
}

async function askForToken(url: string): Promise<string> {
  const token = process.stdin.isTTY ? (await askUnseen()).trim() : "";
  if (token) return token;
  const next = "add --token-file FILE (- is standard input), or --browser if one is signed in there";
  throw refusal(`${url} needs a token, which its admin makes with countersign admin token create.\nNext: ${next}`);
}
