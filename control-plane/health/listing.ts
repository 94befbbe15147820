import * as z from "zod";
import { send } from "../../proto/http.js";
import { parseJson } from "../../proto/json.js";
import { PRESETS } from "../../proto/presets.js";
import type { ProtocolName } from "../../proto/provider.js";
import { Failure, messageOf } from "../../proto/status.js";
import { readAtMost } from "../../proto/streams.js";
import { endpoint, keyHeaders } from "../gateway/exchange.js";
import { protocolOf } from "../gateway/protocols/choose.js";
import { errorOf } from "../gateway/protocols/errors.js";
import { lenient, Word } from "../gateway/protocols/protocol.js";
import { keySource, quoteProvider, type Provider } from "../gateway/providers.js";

// Asks a provider which models it has. No vendor charges for that.

const LISTING_LIMITS = { pages: 50, megabytes: 16, seconds: 20 };

type Query = Record<string, string>;

interface Page {
  names: string[];
  /** What to add to the query for the next page. */
  next?: Query;
}

const Id = z.string().min(1).max(300);
const Entries = z.array(z.object({ id: Id })).transform((entries) => entries.map(({ id }) => id));

const DataPage = z.union([
  z
    .object({
      // Ollama's is null when it has no model.
      data: Entries.nullable(),
      has_more: lenient(z.boolean()),
      last_id: Word,
      links: lenient(z.object({ next: Word })),
    })
    .transform(({ data, has_more, last_id, links }): Page => {
      const names = data ?? [];
      // OpenRouter's link could lead the key anywhere, so only its query is taken.
      if (links?.next) return { names, next: Object.fromEntries(new URLSearchParams(links.next.split("?")[1])) };
      return { names, next: has_more ? { after_id: last_id ?? names.at(-1) ?? "" } : undefined };
    }),
  Entries.transform((names): Page => ({ names })),
]);

const GeminiPage = z
  .object({
    models: z.array(z.object({ name: Id, supportedGenerationMethods: lenient(z.array(z.string())) })),
    nextPageToken: Word,
  })
  .transform(({ models, nextPageToken }): Page => ({
    names: models.flatMap(({ name, supportedGenerationMethods: can }) =>
      can?.includes("generateContent") === false ? [] : name,
    ),
    next: nextPageToken === undefined ? undefined : { pageToken: nextPageToken },
  }));

const FORMATS: Record<ProtocolName, { path: string; query: Query; page: z.ZodType<Page> }> = {
  anthropic: { path: "/v1/models", query: { limit: "1000" }, page: DataPage },
  openai: { path: "/models", query: {}, page: DataPage },
  gemini: { path: "/v1beta/models", query: { pageSize: "1000" }, page: GeminiPage },
};

/** A vendor that copies Anthropic's protocol need not copy its listing. An address of the user's own is never bypassed. */
export function listerOf(provider: Provider): Provider {
  const { anthropic, openai } = provider.preset ? PRESETS[provider.preset].urls : {};
  const copied = provider.protocol === "anthropic" && provider.base_url === anthropic && openai !== undefined;
  return copied ? { ...provider, protocol: "openai", base_url: openai } : provider;
}

/** Null if the provider has no listing. Part of one would make pins look retired, so that is a failure. */
export async function fetchListing(
  provider: Provider,
  stopping: AbortSignal,
  limits = LISTING_LIMITS,
): Promise<string[] | null> {
  const format = FORMATS[provider.protocol];
  const headers = { ...keyHeaders(provider, protocolOf(provider)), "user-agent": "countersign" };
  const timeout = AbortSignal.timeout(limits.seconds * 1000);
  const signal = AbortSignal.any([stopping, timeout]);
  const failure = (what: string, next = `check providers.${provider.name}.base_url`): Failure =>
    new Failure("provider_unavailable", `The provider "${provider.name}" ${what}.\nNext: ${next}`);
  const quote = (words: string): string => quoteProvider(words, provider, 300);

  const names = new Set<string>();
  let room = limits.megabytes * 2 ** 20;
  let next: Query = {};
  for (let pages = 0; pages < limits.pages; pages++) {
    const url = endpoint(provider, `${format.path}?${String(new URLSearchParams({ ...format.query, ...next }))}`);
    let status: number, body: Buffer;
    try {
      const reply = await send(url, { method: "GET", headers, signal });
      [status, body] = [reply.statusCode ?? 502, await readAtMost(reply, room + 1)];
    } catch (error) {
      if (timeout.aborted) throw failure(`did not list its models within ${String(limits.seconds)} s`);
      throw failure(`cannot be reached: ${quote(messageOf(error))}`);
    }
    if (pages === 0 && [404, 405, 501].includes(status)) return null;
    if (status !== 200) {
      const said = `(HTTP ${String(status)}): ${quote(errorOf(body.toString()).message)}`;
      const fix = status === 429 || status >= 500 ? "try again later" : `check ${keySource(provider)}`;
      throw failure(`did not list its models ${said}`, status < 400 ? undefined : fix);
    }
    room -= body.length;
    if (room < 0) throw failure(`sent a listing of over ${String(limits.megabytes)} MB`);
    const page = format.page.safeParse(parseJson(body.toString())).data;
    if (!page) throw failure(`sent no listing that the ${provider.protocol} protocol has`);
    // Google's prefix is on its OpenAI-compatible listing too.
    for (const name of page.names) names.add(name.replace(/^models\//, ""));
    if (!page.next) return [...names];
    next = page.next;
  }
  throw failure(`sent a listing of over ${String(limits.pages)} pages`);
}
