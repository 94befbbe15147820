import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { Client } from "../../proto/client.js";
import { submitTask } from "../../proto/submit-task.js";

/** A server whose reply to the first submission is lost, and which refuses the next. */
async function forgetful(info, { restarting = false } = {}) {
  const keys = [];
  const server = createServer((request, reply) => {
    if (restarting) {
      restarting = false;
      return request.destroy();
    }
    if (request.method === "GET") return reply.end(JSON.stringify({ version: "0", pid: 1, active_tasks: 0, ...info }));
    if (keys.push(request.headers["idempotency-key"]) === 1) return request.destroy();
    return reply.writeHead(400).end(JSON.stringify({ status: "needs_context", message: "the second" }));
  }).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  return { keys, client: new Client({ url: `http://127.0.0.1:${server.address().port}`, token: "dummy" }) };
}

test("a submission whose reply is lost is repeated under the same key", async () => {
  const { keys, client } = await forgetful({ idempotency_keys: true });
  await expect(submitTask(client, {})).rejects.toThrow("the second");
  expect(keys).toEqual([expect.any(String), keys[0]]);
});

test("a server that takes no keys is sent a task once, and none that has a key of the user's", async () => {
  const { keys, client } = await forgetful({});
  await expect(submitTask(client, {}, "nightly")).rejects.toThrow("takes no idempotency key");
  await expect(submitTask(client, {})).rejects.toThrow("The task may have started");
  expect(keys).toHaveLength(1);
});

test("a submission with a key of the user's waits for a server that is restarting", async () => {
  const { keys, client } = await forgetful({ idempotency_keys: true }, { restarting: true });
  await expect(submitTask(client, {}, "nightly")).rejects.toThrow("the second");
  expect(keys).toEqual(["nightly", "nightly"]);
});
