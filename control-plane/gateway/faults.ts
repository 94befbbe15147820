import type { FailureStatus } from "../../proto/status.js";
import { count } from "../../proto/text.js";
import type { CallOutcome, Tokens } from "../../proto/usage.js";
import { distinctModels } from "./calls.js";
import type { Exchange } from "./exchange.js";
import { waitOf } from "./limits.js";
import { speaksOf } from "./protocols/causes.js";
import type { ProviderError } from "./protocols/errors.js";
import type { Inquiry, Stop } from "./protocols/protocol.js";
import { keySource, quoteProvider, type Provider } from "./providers.js";

// Why an exchange is no answer, and whether to ask again.

export interface Fault {
  status: FailureStatus;
  outcome: CallOutcome;
  /** Whole sentences. */
  message: string;
  /** An outage that may pass. A reply that holds an answer is never one. */
  brief?: boolean;
  waitSeconds?: number;
  /** The provider turned down a parameter before any model ran, and may take the question with this change. */
  plainer?: Partial<Inquiry>;
}

export interface Asked {
  provider: Provider;
  route: string;
  inquiry: Inquiry;
}

/** For a model that cannot write as many as it was first allowed. */
const LOWER_TOKEN_LIMIT = 8192;
/** Tokenisers first split text about like this, and each piece is then one token or more. */
const PIECE = /[^\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+\n*|\s+/gu;

export function faultOf(result: Exchange, asked: Asked): Fault | undefined {
  if (result.kind === "reply") return replyFault(result, asked);
  const { provider } = asked;
  if (result.kind === "error") {
    const fault = errorFault(result.error, asked, result.status);
    return {
      ...fault,
      brief: fault.brief && result.headers["x-should-retry"] !== "false",
      waitSeconds: waitOf(result.headers, result.error),
    };
  }
  const cause = quoteProvider(result.cause, provider);
  if (result.received) return { ...cut(`${named(provider)} hung up before it answered: ${cause}.`), brief: true };
  const message = `${named(provider)} cannot be reached (providers.${provider.name}.base_url): ${cause}.`;
  return { status: "provider_unavailable", outcome: "unreachable", message, brief: true };
}

function replyFault(result: Extract<Exchange, { kind: "reply" }>, asked: Asked): Fault | undefined {
  const { meter, transcript, broken, oversized } = result;
  const { stop, malformed } = transcript;
  const { provider } = asked;
  const reply = `The reply from the provider "${provider.name}"`;
  const models = distinctModels(meter.models);
  if (oversized) return cut(`${reply} is far too large to be an answer.`);
  if (models.length > 1) {
    return invalid(`${reply} names several models: ${quoteProvider(models.join(", "), provider)}.`);
  }
  if (stop && stop.kind !== "finished") return stopFault(stop, asked);
  if (meter.error) {
    const fault = errorFault(meter.error, asked);
    return transcript.answered() ? { ...fault, brief: false } : fault;
  }
  if (broken) {
    return { ...cut(`${reply} was cut short: the connection broke (${broken}).`), brief: !transcript.answered() };
  }
  if (malformed) return invalid(`${reply} is malformed: ${malformed}.`);
  if (!meter.complete || !stop) return cut(`${reply} ended before the model had finished.`);
  return transcript.truncates ? truncation(meter.tokens(), asked) : undefined;
}

function stopFault({ kind, reason }: Stop, { provider, inquiry }: Asked): Fault {
  const why = quoteProvider(reason, provider);
  switch (kind) {
    case "length":
      return cut(
        `${subjectOf(inquiry)} reached its limit of ${count(inquiry.maxTokens, "token")} before it had finished (${why}).`,
      );
    case "window":
      return { ...cut(`It leaves ${inquiry.model} no room to answer (${why}).`), status: "needs_context" };
    case "refusal":
      return invalid(`${subjectOf(inquiry)} refused to answer, or its provider's filter stopped it (${why}).`);
    case "tool":
      return invalid(`${subjectOf(inquiry)} called a tool, though it was given none (${why}).`);
    case "candidates":
      return invalid(`${named(provider)} sent several answers, though it was asked for one.`);
    default:
      return invalid(`${subjectOf(inquiry)} stopped before it had finished (${why}).`);
  }
}

/** `http` is absent for an error inside a reply that began well. */
function errorFault(error: ProviderError, { provider, route, inquiry }: Asked, http?: number): Fault {
  const status = http ?? error.status;
  const plainer = http === 400 || http === 422 ? plainerThan(inquiry, error) : undefined;
  const fault = (what: string, setting?: string): Fault => {
    const where = [http ? `HTTP ${String(http)}` : "during its reply", setting].filter(Boolean).join("; ");
    const message = `${named(provider)} ${what} (${where}): ${quoteProvider(error.message, provider)}.`;
    return { status: "provider_unavailable", outcome: "provider_error", message };
  };
  const baseUrl = `providers.${provider.name}.base_url`;

  if (status === 401 || speaksOf(error, "bad_key")) return fault(`rejected the key in ${keySource(provider)}`);
  if (status === 413 || speaksOf(error, "too_long")) {
    return {
      ...fault(`says that it is too long for ${inquiry.model}, and it is never cut to fit`),
      status: "needs_context",
      // Some count the room that is asked for the answer as part of it.
      plainer: plainer?.maxTokens ? plainer : undefined,
    };
  }
  if (status === 402 || speaksOf(error, "spent")) {
    return fault(`has no quota left for the key in ${keySource(provider)}`);
  }
  if (status === undefined ? speaksOf(error, "outage") : status === 408 || status === 429 || status >= 500) {
    const outage = status === 429 ? fault("is limiting the rate of calls") : fault("failed", baseUrl);
    return { ...outage, brief: true, waitSeconds: error.waitSeconds };
  }
  if (status === undefined) return fault("failed", baseUrl);
  if (status < 400) return fault("answered with a redirect or the like, which is never followed", baseUrl);
  if (status === 403) return fault(`denied ${inquiry.model} to the key in ${keySource(provider)}`);
  if (status === 404) return fault("has no such model or path", `routes.${route}.model, ${baseUrl}`);
  return { ...fault("refused the request", `routes.${route}`), plainer };
}

/** Each change can be made only once. */
function plainerThan(
  { effort, schema, maxTokens, stream }: Inquiry,
  error: ProviderError,
): Partial<Inquiry> | undefined {
  if (effort && speaksOf(error, "effort")) {
    return { effort: effort === "xhigh" || effort === "max" ? "high" : undefined };
  }
  if (schema && speaksOf(error, "schema")) return { schema: undefined };
  // Messages carries both in one field.
  if (effort && error.message.includes("output_config")) return { effort: undefined };
  if (maxTokens > LOWER_TOKEN_LIMIT && speaksOf(error, "token_limit")) return { maxTokens: LOWER_TOKEN_LIMIT };
  return stream && speaksOf(error, "stream") ? { stream: false } : undefined;
}

/** Ollama keeps at most half of a prompt that does not fit. Only its count of tokens gives that away. */
function truncation(tokens: Tokens | null, { provider, inquiry }: Asked): Fault | undefined {
  const pieces = (inquiry.system + inquiry.text).match(PIECE)?.length ?? 0;
  const read = tokens ? tokens.input + tokens.cache_read : pieces;
  if (read >= pieces * 0.75) return undefined;
  const message = `${named(provider)} read only ${count(read, "token")} of it, and dropped the rest to fit its context window.`;
  return { ...invalid(message), status: "needs_context" };
}

export const subjectOf = ({ prose }: Inquiry): string => (prose ? "The model" : "The reviewer");
const named = ({ name }: Provider): string => `The provider "${name}"`;
const cut = (message: string): Fault => ({ status: "transport_error", outcome: "cut", message });
const invalid = (message: string): Fault => ({ status: "transport_error", outcome: "provider_error", message });
