// Submissions over HTTP, for tests and benchmarks that need more tasks than they could start commands.
import { createServer } from "node:http";
import { once } from "node:events";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";

/** Runs a dry run from `cwd`, which uploads its snapshot, and returns the body that the CLI sent. */
export async function captureRequest(installation, { cwd, url, token }, args) {
  let request;
  const relay = createServer(async (incoming, reply) => {
    const body = await buffer(incoming);
    if (incoming.url.endsWith("/dry-run")) request = JSON.parse(body.toString());
    const { authorization, "content-type": type } = incoming.headers;
    const answer = await fetch(url + incoming.url, {
      method: incoming.method,
      headers: { authorization, ...(type && { "content-type": type }) },
      body: body.length > 0 ? body : undefined,
    });
    reply.writeHead(answer.status, { "content-type": answer.headers.get("content-type") });
    Readable.fromWeb(answer.body).pipe(reply);
  });
  await once(relay.listen(0, "127.0.0.1"), "listening");
  try {
    const env = { COUNTERSIGN_URL: `http://127.0.0.1:${relay.address().port}`, COUNTERSIGN_TOKEN: token };
    const { code, message } = await installation.json(["run", ...args, "--dry-run"], { cwd, env });
    if (code !== 0) throw new Error(message);
    return request;
  } finally {
    relay.closeAllConnections();
    relay.close();
  }
}
