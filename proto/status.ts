export const EXIT_CODES = {
  ok: 0,
  needs_context: 2,
  provider_unavailable: 3,
  reviewer_unavailable: 3,
  sandbox_unavailable: 3,
  transport_error: 3,
  gate_failed: 4,
  scope_violation: 4,
  review_revise: 4,
  approval_stale: 4,
  destination_changed: 4,
  budget_exceeded: 4,
  cancelled: 4,
  timeout: 5,
} as const;

export type Status = keyof typeof EXIT_CODES;
export type FailureStatus = Exclude<Status, "ok">;
export const STATUSES = Object.keys(EXIT_CODES) as Status[];

/** An expected way to fail. The message is for the user; `details` joins it in JSON output. */
export class Failure extends Error {
  constructor(
    readonly status: FailureStatus,
    message: string,
    readonly details: Record<string, unknown> = {},
  ) {
    super(message);
  }
}

/** For a request that cannot be met as it stands. */
export function refusal(why: string, next?: string): Failure {
  return new Failure("needs_context", next === undefined ? why : `${why}\nNext: ${next}`);
}

/** A message may end with a "Next:" line for the caller. */
export function splitNext(message: string): { cause: string; next?: string } {
  const [cause = "", next] = message.split("\nNext: ");
  return { cause, next };
}

export function causeOf({ message }: { message: string }): string {
  return splitNext(message).cause;
}

export function messageOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return error.message || (codeOf(error) ?? error.name);
}

export function codeOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null | undefined)?.code;
  return typeof code === "string" ? code : undefined;
}
