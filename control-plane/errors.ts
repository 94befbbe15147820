import type { FastifyError, FastifyReply, FastifyRequest } from "fastify";
import { OUTAGE_HEADER } from "../proto/api.js";
import { EXIT_CODES, Failure, type FailureStatus } from "../proto/status.js";
import { outageBehind } from "./outage.js";
import type { Db } from "./prisma/database.js";

/** A failure whose HTTP code does not follow from its status. */
export class HttpFailure extends Failure {
  constructor(
    readonly httpCode: number,
    message: string,
    status: FailureStatus = "needs_context",
    details?: Failure["details"],
  ) {
    super(status, message, details);
  }
}

const HTTP_CODE_BY_EXIT = { 2: 400, 3: 503, 4: 409, 5: 504 };

export async function replyWithProblem(
  db: Db,
  error: FastifyError | Failure,
  request: FastifyRequest,
  reply: FastifyReply,
): Promise<FastifyReply> {
  reply.type("application/json");
  if (error instanceof Failure) {
    const code = error instanceof HttpFailure ? error.httpCode : HTTP_CODE_BY_EXIT[EXIT_CODES[error.status]];
    const wait = error.details.retry_after_seconds;
    if (typeof wait === "number") reply.header("retry-after", wait);
    return reply.code(code).send({ ...error.details, status: error.status, message: error.message });
  }
  if (error.statusCode !== undefined && error.statusCode < 500) {
    return reply.code(error.statusCode).send({ status: "needs_context", message: error.message });
  }
  const route = request.routeOptions.url;
  const task = route?.startsWith("/v1/tasks/:id") ? (request.params as { id: string }).id : undefined;
  request.log.error({ err: error, route, task }, "request failed");
  const outage = await outageBehind(db, error);
  if (outage) reply.header(OUTAGE_HEADER, "1");
  const message = outage ?? `The server failed on request ${request.id}; its log has the cause.`;
  return reply.code(500).send({ status: "transport_error", message, retry: true });
}
