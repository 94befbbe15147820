import type { IncomingMessage } from "node:http";
import * as z from "zod";
import type { Pointer } from "../../git/lfs.js";
import { parseJson } from "../../proto/json.js";
import type { HttpRequest } from "../../proto/http.js";
import { HttpUrl, matchesHost } from "../../proto/network.js";
import { Failure } from "../../proto/status.js";
import { readWithin } from "../../proto/streams.js";
import { isHttp } from "./hosts.js";
import type { Link } from "./link.js";

const MEDIA_TYPE = "application/vnd.git-lfs+json";
export const BATCH_SIZE = 100;
const MAX_REPLY_BYTES = 8 * 2 ** 20;
const MAX_REDIRECTS = 5;
/** How long a server may be silent, before its reply or within it. */
const REPLY_MS = 60_000;
/** A firewall that drops packets would otherwise cost a timeout for every file. */
const MAX_SILENCES = 3;

const Offer = z.object({
  oid: z.string(),
  actions: z
    .object({ download: z.object({ href: HttpUrl, header: z.record(z.string(), z.string()).nullish() }).optional() })
    .nullish(),
  error: z.object({ message: z.string() }).nullish(),
});
export type Offer = z.infer<typeof Offer>;

/** Downloads through Git LFS's batch API. */
export class LfsServer {
  /** Why each of an origin's latest requests got no answer. */
  private readonly silences = new Map<string, Failure[]>();

  constructor(
    private readonly link: Link,
    private readonly endpoint: string,
  ) {}

  /** Where each file is, by its SHA-256. At most `BATCH_SIZE` at a time. */
  async ask(pointers: Pointer[]): Promise<Map<string, Offer>> {
    const url = new URL(`${this.endpoint}/objects/batch`);
    const objects = pointers.map(({ sha256, size }) => ({ oid: sha256, size }));
    const reply = await this.send(url, {
      method: "POST",
      headers: { accept: MEDIA_TYPE, "content-type": MEDIA_TYPE, ...this.link.authorization(url) },
      body: Buffer.from(JSON.stringify({ operation: "download", transfers: ["basic"], objects })),
    });
    const bytes = await readWithin(reply, MAX_REPLY_BYTES, (over) => this.failure(`${url.href} gave a reply ${over}`));
    const body = parseJson(bytes.toString());
    const offers = z.object({ objects: z.array(Offer) }).safeParse(body).data?.objects;
    if (reply.statusCode === 200 && offers) return new Map(offers.map((offer) => [offer.oid, offer]));
    const said = z.object({ message: z.string() }).safeParse(body).data?.message ?? "";
    throw this.failure(`${url.href} answered HTTP ${String(reply.statusCode)} ${said}`);
  }

  async download(offer: Offer | undefined): Promise<IncomingMessage> {
    const action = offer?.actions?.download;
    if (!action) {
      throw this.failure(`${this.endpoint} does not have it: ${offer?.error?.message ?? "it gave no reason"}`);
    }
    const first = new URL(action.href);
    for (let url = first, hops = 0; ; hops++) {
      const headers = this.headersFor(url, url.origin === first.origin ? (action.header ?? {}) : {});
      const reply = await this.send(url, { method: "GET", headers });
      if (reply.statusCode === 200) return reply;
      reply.destroy();
      const { location } = reply.headers;
      if (location === undefined || hops === MAX_REDIRECTS) {
        throw this.failure(`${url.host} answered HTTP ${String(reply.statusCode)}`);
      }
      url = new URL(location, url);
    }
  }

  /** Forges hand our own credential back as a header to send, wherever their link leads. */
  private headersFor(url: URL, offered: Record<string, string>): Record<string, string> {
    const { link } = this;
    const safe = Object.entries(offered).filter(([, value]) => link.isOwn(url) || link.redact(value) === value);
    return {
      ...link.authorization(url),
      ...Object.fromEntries(safe.map(([name, value]) => [name.toLowerCase(), value])),
    };
  }

  private async send(url: URL, request: HttpRequest): Promise<IncomingMessage> {
    const { link } = this;
    const { host, url: own } = link.location;
    if (!link.isOwn(url)) {
      const secure = isHttp(url) && [own.protocol, "https:"].includes(url.protocol);
      if (!secure || !host.lfs_hosts.some((pattern) => matchesHost(pattern, url))) {
        throw this.failure(`${url.origin} is not among the lfs_hosts of ${host.url} in forges.hosts`);
      }
      if (link.redact(url.href) !== url.href) throw this.failure(`the link to ${url.host} holds the token`);
    }
    const headers = { "user-agent": "git-lfs (countersign)", ...request.headers };
    const silences = this.silences.get(url.origin) ?? [];
    const last = silences[MAX_SILENCES - 1];
    if (last) throw last;

    const stop = new AbortController();
    const giveUp = (): void => {
      stop.abort();
    };
    const unanswered = setTimeout(giveUp, REPLY_MS);
    try {
      const reply = await link.outbound.send(url, { ...request, headers, signal: stop.signal });
      this.silences.delete(url.origin);
      return reply.setTimeout(REPLY_MS, giveUp);
    } catch (error) {
      const failure = this.failure(link.outbound.explain(url, stop.signal.aborted ? "it did not answer" : error));
      this.silences.set(url.origin, [...silences, failure]);
      throw failure;
    } finally {
      clearTimeout(unanswered);
    }
  }

  private failure(message: string): Failure {
    return new Failure("transport_error", this.link.quote(message));
  }
}
