import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createSocketServer } from "node:net";
import { buffer, text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { Outbound } from "../../control-plane/outbound.js";
import { relayToRegistry } from "../../control-plane/registries/relay.js";
import { TARGET_HEADER } from "../../proto/api.js";
import { sha256 } from "../../proto/hash.js";
import { send } from "../../proto/http.js";
import { SetupConfig } from "../../proto/registries.js";
import { RegistryProxy } from "../../runner/environments/registry-proxy.js";
import { scratchFolder } from "../support/files.js";

const LIMIT = 8 * 2 ** 20;

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return new URL(`http://127.0.0.1:${server.address().port}`);
}

/** Sends a git fetch through the runner's proxy and the control plane's relay, to a host that notes what arrives. */
async function fetchWith(body) {
  const arrived = [];
  const host = await listen(
    createServer(async (request, response) => {
      arrived.push(sha256(await buffer(request)));
      response.end("a pack");
    }),
  );
  const config = { setup: SetupConfig.parse({ allow_hosts: [host.host] }) };
  const services = { config, outbound: new Outbound({}, scratchFolder()) };
  const plane = await listen(
    createServer((request, response) => {
      const [method, url] = request.headers[TARGET_HEADER].split(" ");
      relayToRegistry(services, { method, url: new URL(url) }, request, response);
    }),
  );
  const proxy = new RegistryProxy({ callRegistry: (headers, body) => send(plane, { method: "POST", headers, body }) });
  const pipe = await listen(createSocketServer((socket) => proxy.accept(Object.assign(socket, { respond() {} }))));
  const reply = await send(pipe, { method: "POST", path: `${host.origin}/a.git/git-upload-pack`, body });
  return { code: reply.statusCode, said: await text(reply), arrived, problems: proxy.seen() };
}

test("a git fetch of 8 MiB reaches its host whole", async () => {
  const body = Buffer.alloc(LIMIT, "want ");
  expect(await fetchWith(body)).toEqual({ code: 200, said: "a pack", arrived: [sha256(body)], problems: [] });
});

test.each([LIMIT + 1, 3 * LIMIT])(
  "one of %i bytes is refused with the limit, and none of it is sent on",
  async (size) => {
    const cause = expect.stringMatching(/request to 127\.0\.0\.1:\d+ is over the limit of 8 MiB/);
    expect(await fetchWith(Buffer.alloc(size, "want "))).toEqual({
      code: 413,
      said: cause,
      arrived: [],
      problems: [{ kind: "refused", message: cause }],
    });
  },
);
