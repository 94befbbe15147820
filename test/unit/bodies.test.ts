import { validatorCompiler } from "fastify-type-provider-zod";
import { expect, onTestFinished, test } from "vitest";
import * as z from "zod";
import { replyWithProblem } from "../../control-plane/errors.js";
import { createApi } from "../../control-plane/transport/api.js";
import { explainBody, limitNesting } from "../../control-plane/transport/bodies.js";
import { TlsConfig } from "../../proto/tls-config.js";

async function post(payload) {
  const api = createApi(TlsConfig.parse({}));
  onTestFinished(() => api.close());
  api.setValidatorCompiler(validatorCompiler);
  api.setErrorHandler((error, request, reply) => replyWithProblem(null, explainBody(error, request), request, reply));
  limitNesting(api);
  api.post("/", { schema: { body: z.array(z.array(z.unknown())) } }, ({ body }) => body);
  const reply = await api.inject({
    method: "POST",
    url: "/",
    headers: { "content-type": "application/json" },
    payload,
  });
  return [reply.statusCode, reply.json().message ?? reply.body];
}

const nested = (depth) => "[".repeat(depth) + "]".repeat(depth);

test("a body may be nested 128 deep, and no more", async () => {
  expect(await post(nested(128))).toEqual([200, nested(128)]);
  for (const depth of [129, 100_000]) {
    expect(await post(nested(depth))).toEqual([400, "The request's body is nested more than 128 deep."]);
  }
});

test("a body that is too large is told the limit", async () => {
  expect(await post(" ".repeat(2 ** 21 + 1))).toEqual([413, expect.stringContaining("the limit is 2,097,152 bytes")]);
});

test("a body with thousands of faults is told the first of them", async () => {
  const [code, message] = await post(JSON.stringify(Array(2000).fill(1)));
  expect([code, message.length, message.slice(0, 7)]).toEqual([400, 4000, "body/0 "]);
});
