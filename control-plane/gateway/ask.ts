import { setTimeout as sleep } from "node:timers/promises";
import { vendorUrl } from "../../proto/presets.js";
import type { Reviewer } from "../../proto/review.js";
import type { RouteConfig } from "../../proto/route.js";
import { Failure } from "../../proto/status.js";
import { count } from "../../proto/text.js";
import { NO_TOKENS } from "../../proto/usage.js";
import { mask } from "../secrets/known.js";
import type { Services } from "../services.js";
import { awaitedCall } from "../tasks/names.js";
import { changeTask } from "../tasks/transaction.js";
import { admit, Deferred, type Fence, type Intent } from "./admission.js";
import { isReplayed, settle, type Call, type Settlement } from "./calls.js";
import { defer } from "./deferral.js";
import { exchange, tokensOfError, type Exchange } from "./exchange.js";
import { faultOf, subjectOf, type Asked, type Fault } from "./faults.js";
import { limitOf } from "./limits.js";
import { mostOutput, windowOf } from "./prices.js";
import { protocolOf } from "./protocols/choose.js";
import type { Inquiry, Medium } from "./protocols/protocol.js";
import { findProvider } from "./providers.js";

export interface Question {
  system: string;
  text: string;
  media?: Medium[];
  /** A JSON Schema for the answer. Only a review has one. */
  schema?: Record<string, unknown>;
}

export interface Asker {
  taskId: string;
  /** What its calls are recorded under. */
  invocation: string;
  route: Reviewer & Pick<RouteConfig, "timeout_seconds" | "provider_retries">;
  /** Aborting it makes `ask` throw its reason. */
  signal: AbortSignal;
}

export interface Answer {
  /** The name that the reply gives for the model that served it. */
  model: string | null;
  text: string;
}

const FIRST_WAIT_SECONDS = 0.5;
const LONGEST_BACK_OFF_SECONDS = 15;
const LONGEST_WAIT_SECONDS = 60;

/** One call with no tools. Throws a Failure unless the model finished its answer. */
export async function ask(services: Services, asker: Asker, question: Question): Promise<Answer> {
  const { route, signal } = asker;
  const { system, text, media, schema } = question;
  const provider = findProvider(services, route.provider);
  const deadline = Date.now() + route.timeout_seconds * 1000;
  const { model, effort } = route;
  // Reasoning counts against the limit, and is most of a review.
  const maxTokens = effort === "xhigh" || effort === "max" ? 64_000 : 32_000;
  const host = vendorUrl(provider).hostname;
  // A stream keeps proxies from dropping a connection on which a model thinks for minutes.
  let inquiry: Inquiry = { host, model, effort, system, text, media, schema, prose: !schema, maxTokens, stream: true };

  for (let retries = 0; ;) {
    const result = await tryOnce(services, asker, { provider, route: route.route, inquiry }, deadline);
    if (!("status" in result)) return result;
    if (result.plainer) {
      inquiry = { ...inquiry, ...result.plainer };
      continue;
    }
    const backOff = Math.min(FIRST_WAIT_SECONDS * 2 ** retries, LONGEST_BACK_OFF_SECONDS) * (1 - Math.random() / 4);
    const wait = Math.max(backOff, result.waitSeconds ?? 0);
    const tooLong = wait > LONGEST_WAIT_SECONDS || Date.now() + wait * 1000 >= deadline;
    if (!result.brief || retries >= route.provider_retries || tooLong) throw giveUp(result, asker, retries);
    retries += 1;
    await sleep(wait * 1000, undefined, { signal }).catch(() => undefined);
  }
}

function giveUp({ status, message, waitSeconds = 0 }: Fault, { route }: Asker, retries: number): Failure {
  const sentences = [
    message,
    waitSeconds >= 1 && `It asks for a wait of ${count(Math.ceil(waitSeconds), "second")}.`,
    retries > 0 && `It was asked ${count(retries + 1, "time")} (routes.${route.route}.provider_retries).`,
  ];
  return new Failure(status, sentences.filter(Boolean).join(" "));
}

async function tryOnce(services: Services, asker: Asker, asked: Asked, deadline: number): Promise<Answer | Fault> {
  const { provider, inquiry } = asked;
  const { route, signal } = asker;
  const protocol = protocolOf(provider);
  const { path, body: json } = protocol.request(inquiry);
  const body = Buffer.from(JSON.stringify(json));
  signal.throwIfAborted();
  const call = await admitQuestion(services, asker, asked, body.length);

  const timeout = AbortSignal.timeout(Math.max(0, Math.ceil(deadline - Date.now())));
  const result = await exchange(provider, protocol, { path, body }, AbortSignal.any([signal, timeout]));
  let fault = faultOf(result, asked);
  if (fault && (signal.aborted || timeout.aborted)) {
    const message = signal.aborted
      ? "The call was stopped."
      : `${subjectOf(inquiry)} did not finish within ${count(route.timeout_seconds, "second")} (routes.${route.route}.timeout_seconds).`;
    fault = { status: "transport_error", outcome: "cut", message };
  }
  await settle(services, call, { ...billOf(result), outcome: fault?.outcome ?? "ok", error: fault?.message });
  signal.throwIfAborted();
  if (fault) return fault;
  if (result.kind !== "reply") throw new Error("an exchange with no reply had no fault");

  // Checked after settling, so that of two copies that arrive together at least one sees the other.
  if (!inquiry.prose && (await isReplayed(services.db, call, result.meter.id))) {
    throw new Failure(
      "transport_error",
      `The provider "${provider.name}" sent a reply that it had already sent for another review. Turn off the cache of replies at providers.${provider.name}.base_url.`,
    );
  }
  const [model = null] = result.meter.models;
  return { model, text: mask(result.transcript.text()) };
}

/** Reserves the most that the call can cost, provided that the task still waits for it. */
async function admitQuestion(
  services: Services,
  asker: Asker,
  { provider, inquiry }: Asked,
  bytes: number,
): Promise<Call> {
  const { taskId, invocation, signal } = asker;
  const { model, effort, maxTokens } = inquiry;
  // A medium has far more bytes than tokens, and no prompt can pass the model's window.
  const encoded = inquiry.media?.reduce((sum, { base64 }) => sum + base64.length, 0) ?? 0;
  // No token is shorter than a byte, and some providers write to their cache unasked, at a higher price.
  const most = {
    ...NO_TOKENS,
    cache_write_5m: bytes - encoded + Math.min(encoded, windowOf(model)),
    output: mostOutput(model, maxTokens),
  };
  const fence: Fence = async (work) => {
    const done = await changeTask(services, taskId, async (change) =>
      awaitedCall(change.task) === invocation ? { value: await work(change, invocation) } : undefined,
    );
    if (!done) throw new Failure("cancelled", "The task no longer waits for this call.");
    return done.value;
  };
  const intend = (): Intent => ({ invocation, provider, model, effort, most, deferrable: true });
  const { call, refusal } = await admit(services, fence, intend, signal).catch((error: unknown) => {
    if (error instanceof Deferred) return defer(services, fence, error.pause, signal);
    throw error;
  });
  if (!refusal) return call;
  const subject = inquiry.prose ? "The call" : "The review";
  throw refusal.outcome === "over_budget"
    ? new Failure("budget_exceeded", `${subject} ${refusal.error}`)
    : new Failure("provider_unavailable", `${subject} cannot be sent: ${refusal.error}.`);
}

function billOf(result: Exchange): Omit<Settlement, "outcome"> {
  if (result.kind === "silence") return { tokens: result.received ? null : NO_TOKENS };
  if (result.kind === "error") {
    return {
      httpStatus: result.status,
      tokens: tokensOfError(result.status),
      limit: limitOf(result.status, result.headers, result.error),
    };
  }
  const { meter } = result;
  const limit = meter.error && limitOf(200, {}, meter.error);
  return { httpStatus: 200, models: meter.models, replyId: meter.id, tokens: meter.tokens(), limit };
}
