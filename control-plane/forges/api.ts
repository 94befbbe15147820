import type { IncomingHttpHeaders } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { parseJson } from "../../proto/json.js";
import { Failure } from "../../proto/status.js";
import { readWithin } from "../../proto/streams.js";
import { textsIn } from "../../proto/text.js";
import type { Link } from "../remotes/link.js";

const REPLY_MS = 60_000;
const MAX_REPLY_BYTES = 64 * 2 ** 20;
const MAX_ATTEMPTS = 4;
const FIRST_RETRY_MS = 250;
/** The caller is waiting, so a longer rate limit is reported instead. */
const MAX_WAIT_MS = 30_000;
/** What GitHub asks for when a rate limit names no time. */
const DEFAULT_WAIT_MS = 60_000;
const MAX_PAGES = 200;

interface Reply {
  code: number;
  headers: IncomingHttpHeaders;
  text: string;
}

/** The REST API of one repository: retries, rate limits, paging and errors, as all three forges have them. */
export class ForgeApi {
  private readonly root: string;

  /** `path` leads from the host's `api_url` to the repository. */
  constructor(
    private readonly link: Link,
    private readonly stopping: AbortSignal,
    path: string,
    private readonly headers: Record<string, string> = {},
  ) {
    this.root = `${String(link.location.host.api_url)}${path}`;
  }

  async call<T extends z.ZodType>(method: string, path: string, schema: T, body?: object): Promise<z.output<T>> {
    const url = new URL(this.root + path);
    return this.parse(url, await this.request(method, url, body), schema);
  }

  /** The first item of a paged list that `wanted` accepts. With `pages`, it looks no further than that many. */
  async find<T extends z.ZodType>(
    path: string,
    query: Record<string, string>,
    item: T,
    wanted: (found: z.output<T>) => boolean,
    pages = Infinity,
  ): Promise<z.output<T> | undefined> {
    const url = new URL(`${this.root}${path}?${new URLSearchParams(query).toString()}`);
    for (let page = 1; page <= MAX_PAGES; page++) {
      const reply = await this.request("GET", url);
      const found = this.parse(url, reply, z.array(item)).find(wanted);
      // Only the link's query is taken, so that no reply can lead the token to another host.
      const next = /<[^>?]*(\?[^>]*)>;\s*rel="next"/.exec(String(reply.headers.link))?.[1];
      if (found !== undefined || next === undefined || page === pages) return found;
      url.search = next;
    }
    throw new Failure("transport_error", `${url.host} lists more than ${String(MAX_PAGES)} pages at ${url.pathname}.`);
  }

  /** All of a list. It counts pages itself, since Gitea sends no link with some lists and ignores paging for others. */
  async list<T extends { id: number }>(
    path: string,
    item: z.ZodType<T>,
    query: Record<string, string> = {},
  ): Promise<T[]> {
    const all = new Map<number, T>();
    for (let page = 1; page <= MAX_PAGES; page++) {
      const search = new URLSearchParams({ ...query, per_page: "100", limit: "100", page: String(page) });
      const before = all.size;
      const items = await this.call("GET", `${path}?${search.toString()}`, z.array(item).nullable());
      for (const each of items ?? []) all.set(each.id, each);
      if (all.size === before) break;
    }
    return [...all.values()];
  }

  private async request(method: string, url: URL, body?: object): Promise<Reply> {
    for (let attempt = 1; ; attempt++) {
      const reply = await this.exchange(method, url, body);
      if (!(reply instanceof Failure) && reply.code < 300) return reply;
      const failure = reply instanceof Failure ? reply : this.explain(method, url, reply);
      const limit = reply instanceof Failure ? undefined : rateLimitWait(reply);
      // A POST that got no clear answer may have taken effect.
      const repeatable = method !== "POST" && failure.status === "transport_error";
      const wait = limit ?? (repeatable ? FIRST_RETRY_MS * 2 ** (attempt - 1) : Infinity);
      if (wait > MAX_WAIT_MS || attempt === MAX_ATTEMPTS) throw failure;
      await sleep(wait, undefined, { signal: this.stopping });
    }
  }

  private async exchange(method: string, url: URL, body?: object): Promise<Reply | Failure> {
    const { outbound, credential } = this.link;
    const headers = {
      accept: "application/json",
      "user-agent": "countersign",
      ...this.headers,
      ...(credential && { authorization: `Bearer ${credential.token}` }),
      ...(body && { "content-type": "application/json" }),
    };
    try {
      const signal = AbortSignal.timeout(REPLY_MS);
      const reply = await outbound.send(url, {
        method,
        headers,
        signal,
        body: body && Buffer.from(JSON.stringify(body)),
      });
      const tooLong = (over: string): Failure =>
        new Failure("needs_context", `The reply of ${url.origin}${url.pathname} is ${over}.`);
      const text = (await readWithin(reply, MAX_REPLY_BYTES, tooLong)).toString();
      return { code: reply.statusCode ?? 0, headers: reply.headers, text };
    } catch (error) {
      return error instanceof Failure ? error : new Failure("transport_error", `${outbound.explain(url, error)}.`);
    }
  }

  private parse<T extends z.ZodType>(url: URL, { text }: Reply, schema: T): z.output<T> {
    const parsed = schema.safeParse(parseJson(text));
    if (parsed.success) return parsed.data;
    throw new Failure(
      "needs_context",
      `${url.origin}${url.pathname} does not answer as ${this.link.location.host.kind} does.\nNext: check this host's kind and api_url in forges.hosts`,
    );
  }

  private explain(method: string, url: URL, reply: Reply): Failure {
    const { link } = this;
    const { code } = reply;
    const said = link.quote(`HTTP ${String(code)} for ${method} ${url.pathname}. ${reasons(reply.text)}`);
    const wait = rateLimitWait(reply);
    if (wait !== undefined) {
      const until = new Date(Date.now() + wait).toISOString().replace(/\.\d+/, "");
      return new Failure("transport_error", `The rate limit of ${url.host} is used up until ${until}: ${said}`);
    }
    if (code === 401 || code === 403) return link.denied(said);
    if (code >= 500) return new Failure("transport_error", `${url.host} failed: ${said}`);
    const hint =
      code < 400
        ? "\nNext: a redirect is not followed, so register the URL that the repository has moved to"
        : code === 404
          ? `\nNext: check this host's kind and api_url in forges.hosts, and that it has pull requests turned on; or ${link.remedy}`
          : "";
    return new Failure("needs_context", `${url.host} refused the request: ${said}${hint}`);
  }
}

/** Undefined if the reply is not about a rate limit. */
function rateLimitWait({ code, headers, text }: Reply): number | undefined {
  const spent = (headers["x-ratelimit-remaining"] ?? headers["ratelimit-remaining"]) === "0";
  const after = headers["retry-after"];
  if (code !== 429 && !(code === 403 && (spent || after || /rate limit/i.test(text)))) return undefined;
  const reset = spent ? Number(headers["x-ratelimit-reset"] ?? headers["ratelimit-reset"]) * 1000 : NaN;
  const waits = [Number(after) * 1000, Date.parse(after ?? "") - Date.now(), reset - Date.now()];
  return Math.min(Math.max(waits.find(Number.isFinite) ?? DEFAULT_WAIT_MS, FIRST_RETRY_MS), 24 * 3600_000);
}

/** Forges put their reasons in a string, a list, or an object of lists, under several names. */
function reasons(text: string): string {
  const body = z.record(z.string(), z.unknown()).safeParse(parseJson(text)).data;
  if (!body) return text.trimStart().startsWith("<") ? "" : text;
  return textsIn([body.message, body.error, body.error_description, body.errors]).join("; ");
}
