// A stand-in for Anthropic's Messages API on loopback, for the demo and the tests. No model is involved.
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

export const USAGE = {
  input_tokens: 1200,
  cache_read_input_tokens: 0,
  cache_creation_input_tokens: 0,
  output_tokens: 80,
};

/**
 * `script(call)` answers each call with `{ text }`, `{ tool, input }` or `{ status, message }`, or writes to
 * `call.response` itself and returns nothing. `model`, `usage` and `cutAfter` (a count of events) alter a reply.
 */
export async function startProvider(script) {
  const provider = { script, calls: [] };
  const server = createServer(async (request, response) => {
    const raw = await text(request);
    const body = JSON.parse(raw);
    const turn = body.messages.filter(({ role }) => role === "assistant").length;
    const call = {
      url: request.url,
      headers: request.headers,
      raw,
      body,
      turn,
      prompt: textOf(body.messages[0]),
      response,
    };
    provider.calls.push(call);
    const reply = await provider.script(call);
    if (reply) send(call, reply);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return Object.assign(provider, {
    url: `http://127.0.0.1:${server.address().port}`,
    close() {
      server.closeAllConnections();
      server.close();
    },
  });
}

export function textOf(message) {
  const content = message?.content ?? "";
  return typeof content === "string" ? content : content.map((block) => block.text ?? textOf(block)).join("\n");
}

export function eventsOf({ body, turn }, reply) {
  const { output_tokens, ...input } = reply.usage ?? USAGE;
  const block = blockOf(reply, turn);
  const events = [
    {
      type: "message_start",
      message: { ...envelope(body, reply), content: [], usage: { ...input, output_tokens: 1 } },
    },
    {
      type: "content_block_start",
      index: 0,
      content_block: reply.tool ? { ...block, input: {} } : { ...block, text: "" },
    },
    {
      type: "content_block_delta",
      index: 0,
      delta: reply.tool
        ? { type: "input_json_delta", partial_json: JSON.stringify(reply.input) }
        : { type: "text_delta", text: reply.text },
    },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: stopReason(reply) }, usage: { output_tokens } },
    { type: "message_stop" },
  ];
  return events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
}

function send(call, reply) {
  const { body, turn, response } = call;
  if (reply.status) {
    response.writeHead(reply.status, { "content-type": "application/json", ...reply.headers });
    response.end(JSON.stringify({ type: "error", error: { type: "api_error", message: reply.message } }));
    return;
  }
  const whole = {
    ...envelope(body, reply),
    content: [blockOf(reply, turn)],
    stop_reason: stopReason(reply),
    usage: reply.usage ?? USAGE,
  };
  const parts = body.stream ? eventsOf(call, reply) : JSON.stringify(whole).split(/(?<=,)/);
  response.writeHead(200, { "content-type": body.stream ? "text/event-stream" : "application/json" });
  if (reply.cutAfter === undefined) response.end(parts.join(""));
  else response.write(parts.slice(0, reply.cutAfter).join(""), () => setTimeout(() => response.destroy(), 20));
}

let messages = 0;
const envelope = (body, reply) => ({
  id: `msg_${++messages}`,
  type: "message",
  role: "assistant",
  model: reply.model ?? body.model,
});
const stopReason = (reply) => (reply.tool ? "tool_use" : "end_turn");
const blockOf = ({ tool, input, text }, turn) =>
  tool ? { type: "tool_use", id: `toolu_${turn}`, name: tool, input } : { type: "text", text };
