import * as z from "zod";
import { nestsDeeper, parseJson } from "../../../proto/json.js";
import { lenient, Word } from "./protocol.js";

// Errors are read alike in every protocol, since a gateway often passes on another vendor's.

export interface ProviderError {
  message: string;
  /** Its type, code and parameter, and whatever else it says for programs. */
  labels: string;
  /** The HTTP status that it gives for itself, which is all there is in the middle of a stream. */
  status?: number;
  /** Google says in the body what others say in Retry-After. */
  waitSeconds?: number;
}

const Detail = z.object({
  reason: Word,
  error_code: Word,
  retryDelay: Word,
  violations: lenient(z.array(z.object({ quotaId: Word }))),
});
const Structure = z
  .looseObject({})
  .refine((detail) => !nestsDeeper(detail, 100))
  .transform((detail) => JSON.stringify(detail));
const Described = z.object({
  /** Mistral's is a structure when it refuses a field. */
  message: lenient(z.union([z.string().min(1), Structure])),
  type: Word,
  status: Word,
  param: Word,
  code: lenient(z.union([z.string(), z.number()])),
  /** A list from Google, and one object from Anthropic. */
  details: lenient(z.union([z.array(Detail), Detail.transform((detail) => [detail])])),
  /** OpenRouter's message is its own, and this is its provider's. */
  metadata: lenient(z.object({ raw: Word })),
});
const Carrier = z.object({ error: lenient(z.union([Described, z.string().min(1)])) });
const Event = Carrier.extend({
  type: Word,
  object: Word,
  response: lenient(Carrier),
  choices: lenient(z.array(Carrier)),
});

/** The error that an event or a body reports, if any. */
export function errorIn(event: unknown): ProviderError | undefined {
  const { data } = Event.safeParse(event);
  const flat = data?.type === "error" || data?.object === "error" ? Described.parse(event) : undefined;
  const error = data?.error ?? data?.response?.error ?? data?.choices?.[0]?.error ?? flat;
  if (error === undefined) return undefined;
  return typeof error === "string" ? { message: error, labels: "" } : describe(error);
}

/** For the body of an HTTP error, which need not be JSON. */
export function errorOf(body: string): ProviderError {
  const json = parseJson(body);
  const first: unknown = Array.isArray(json) ? json[0] : json;
  const flat = Described.safeParse(first).data;
  return errorIn(first) ?? (flat?.message ? describe(flat) : { message: body, labels: "" });
}

function describe(error: z.infer<typeof Described>): ProviderError {
  const { message, type, status, param, code, details = [], metadata } = error;
  const reasons = details.flatMap(({ reason, error_code, violations = [] }) => [
    reason,
    error_code,
    ...violations.map((v) => v.quotaId),
  ]);
  const labels = [type, status, code, param, ...reasons].filter(Boolean).join(" ");
  const delays = details.map(({ retryDelay = "" }) => parseFloat(retryDelay));
  return {
    message: [message ?? labels, metadata?.raw].filter(Boolean).join(": ") || "no reason was given",
    labels,
    status: /^[45]\d\d$/.test(String(code)) ? Number(code) : undefined,
    waitSeconds: delays.find(Number.isFinite),
  };
}
