import type { IncomingHttpHeaders } from "node:http";
import { createParser } from "eventsource-parser";
import { parseJson } from "../../proto/json.js";
import type { Tokens } from "../../proto/usage.js";
import { errorIn, type ProviderError } from "./protocols/errors.js";
import type { Counts, Protocol } from "./protocols/protocol.js";

/** Past this with no end of an event, the rest is not read, and so the call is charged its reservation. */
const MAX_EVENT_BYTES = 64 * 2 ** 20;

/** Watches a reply go by, streamed or not. */
export class Meter {
  id: string | undefined;
  /** Every name that the reply gave for a model that served it. */
  readonly models = new Set<string>();
  error: ProviderError | undefined;
  /** True once the reply's last event has passed. */
  complete = false;
  private counts: Counts = {};
  private counted = false;
  /** Told by the first character, since a client may read a reply whatever its content-type says. */
  private streamed: boolean | undefined;
  private body = "";
  private unread = 0;
  private readonly decoder = new TextDecoder();
  private readonly events = createParser({
    onEvent: ({ data }) => {
      this.unread = 0;
      if (data !== "" && data.trim() !== "[DONE]") this.read(parseJson(data), true);
    },
  });

  /** `onEvent` is given undefined for an event that is not JSON. */
  constructor(
    private readonly protocol: Protocol,
    private readonly onEvent?: (event: unknown, streamed: boolean) => void,
  ) {}

  write(chunk: Buffer): void {
    this.unread += chunk.length;
    if (this.unread > MAX_EVENT_BYTES) return;
    let text = this.decoder.decode(chunk, { stream: true });
    if (this.streamed === undefined) {
      text = text.trimStart();
      if (text === "") return;
      this.streamed = !/^[{[<]/.test(text);
    }
    if (this.streamed) this.events.feed(text);
    else this.body += text;
  }

  end(headers: IncomingHttpHeaders = {}): void {
    if (this.streamed) this.events.feed("\n\n");
    else if (this.body !== "") this.readWhole(parseJson(this.body));
    // OpenAI names the model here when it has handed the call to another than the body says.
    const rerouted = headers["openai-model"];
    if (rerouted) this.models.add(String(rerouted));
  }

  /** Null unless the provider gave its final count. */
  tokens(): Tokens | null {
    const { input, output, cache_read = 0, cache_write = 0, cache_write_1h = 0 } = this.counts;
    if (!this.counted || input === undefined || output === undefined) return null;
    // Some gateways fill in zeros where they have no count.
    if (input + output + cache_read + cache_write === 0) return null;
    return { input, output, cache_read, cache_write_5m: Math.max(0, cache_write - cache_write_1h), cache_write_1h };
  }

  /** Without `alt=sse`, Google sends a stream as one list. */
  private readWhole(json: unknown): void {
    if (Array.isArray(json)) for (const event of json) this.read(event, true);
    else this.read(json, false);
  }

  private read(event: unknown, streamed: boolean): void {
    const { id, models, counts = {}, counted, last } = this.protocol.meter(event, streamed);
    const error = errorIn(event);
    this.id ??= id;
    for (const model of models) if (model !== undefined) this.models.add(model);
    this.error = error ?? this.error;
    // A later event may leave a count out.
    const given = Object.entries<number | undefined>(counts).filter(([, count]) => count !== undefined);
    this.counts = { ...this.counts, ...Object.fromEntries(given) };
    this.counted ||= counted;
    this.complete ||= last && !error;
    if (!error) this.onEvent?.(event, streamed);
  }
}
