import type { FastifyError, FastifyRequest } from "fastify";
import { nestsDeeper } from "../../proto/json.js";
import { clip } from "../../proto/text.js";
import { HttpFailure } from "../errors.js";
import type { Api } from "../services.js";

export const MAX_BODY_BYTES = 2 * 2 ** 20;
/** Leaves room for the request around the deepest file. */
const MAX_BODY_NESTING = 128;

/** Hashing and storing a value recurse, and would run out of stack. */
export function limitNesting(api: Api): void {
  api.addHook("preValidation", ({ body }, _reply, done) => {
    // A forge's event is kept as bytes.
    const isJson = Array.isArray(body) || (Boolean(body) && Object.getPrototypeOf(body) === Object.prototype);
    const tooDeep = isJson && nestsDeeper(body, MAX_BODY_NESTING);
    done(
      tooDeep
        ? new HttpFailure(400, `The request's body is nested more than ${String(MAX_BODY_NESTING)} deep.`)
        : undefined,
    );
  });
}

/** Fastify does not say what the limit on size is, and lists every fault of a body, however many. */
export function explainBody(error: FastifyError, { routeOptions }: FastifyRequest): FastifyError | HttpFailure {
  if (error.validation) return new HttpFailure(400, clip(error.message, 4000));
  if (error.code !== "FST_ERR_CTP_BODY_TOO_LARGE") return error;
  const limit = routeOptions.bodyLimit.toLocaleString("en-US");
  return new HttpFailure(413, `The request's body is too large: the limit is ${limit} bytes.`);
}
