import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { Meter } from "../../../control-plane/gateway/meter.js";
import { chat } from "../../../control-plane/gateway/protocols/chat.js";
import { errorOf } from "../../../control-plane/gateway/protocols/errors.js";
import { gemini } from "../../../control-plane/gateway/protocols/gemini.js";
import { messages } from "../../../control-plane/gateway/protocols/messages.js";
import { responses } from "../../../control-plane/gateway/protocols/responses.js";
import { Transcript } from "../../../control-plane/gateway/transcript.js";
import { altered, cuts, damaged, fuzz, inPieces } from "./fuzz.js";

const TEXT = "café 日本 🎉";
const ERROR = { error: { type: "overloaded", code: 503, message: "Busy", details: [{ retryDelay: "2s" }] } };

function read(protocol, text, lengths = [Infinity]) {
  const transcript = new Transcript(protocol);
  const meter = new Meter(protocol, (event, streamed) => transcript.add(event, streamed));
  for (const piece of inPieces(Buffer.from(text), lengths)) meter.write(piece);
  meter.end();
  const { id, models, error, complete } = meter;
  const { stop, malformed } = transcript;
  return { id, models, error, complete, tokens: meter.tokens(), text: transcript.text(), stop, malformed };
}

const streamOf = (events, newline = "\n") =>
  events.map((event) => `data: ${JSON.stringify(event)}${newline}${newline}`).join("");

describe.each([
  [
    "Messages",
    messages,
    [
      {
        type: "message_start",
        message: { id: "1", model: "m", usage: { input_tokens: 7, cache_read_input_tokens: 3 } },
      },
      { type: "content_block_delta", delta: { type: "text_delta", text: TEXT } },
      { type: "message_delta", delta: { stop_reason: "end_turn" }, usage: { output_tokens: 5 } },
      { type: "message_stop" },
    ],
  ],
  [
    "Chat Completions",
    chat,
    [
      { id: "1", model: "m", choices: [{ index: 0, delta: { content: TEXT } }] },
      { choices: [{ delta: {}, finish_reason: "stop" }] },
      { choices: [], usage: { prompt_tokens: 10, completion_tokens: 5, prompt_tokens_details: { cached_tokens: 3 } } },
    ],
  ],
  [
    "Responses",
    responses,
    [
      { type: "response.output_text.delta", delta: TEXT },
      {
        type: "response.completed",
        response: {
          id: "1",
          model: "m",
          status: "completed",
          output: [{ type: "message", content: [{ type: "output_text", text: TEXT }] }],
          usage: { input_tokens: 10, output_tokens: 5, input_tokens_details: { cached_tokens: 3 } },
        },
      },
    ],
  ],
  [
    "Gemini",
    gemini,
    [
      { responseId: "1", modelVersion: "m", candidates: [{ content: { parts: [{ text: TEXT }] } }] },
      {
        candidates: [{ finishReason: "STOP" }],
        usageMetadata: { promptTokenCount: 10, cachedContentTokenCount: 3, candidatesTokenCount: 5 },
      },
    ],
  ],
])("a stream of %s", (_, protocol, events) => {
  const MEANT = { complete: true, text: TEXT, malformed: undefined, tokens: { input: 7, cache_read: 3, output: 5 } };

  test("reads the same with any line ending, comments, and no blank line at its end", () => {
    const starts = fc.constantFrom("", "\ufeff", "\n", ": ping\n\n", "event: a\n");
    const property = fc.property(
      starts,
      fc.constantFrom("\n", "\r\n", "\r"),
      fc.nat(2),
      cuts,
      (start, newline, short, lengths) => {
        const text = start + streamOf(events, newline);
        expect(read(protocol, text.slice(0, text.length - short), lengths)).toMatchObject(MEANT);
      },
    );
    fuzz(40, property);
  });

  test("that is damaged throws nothing, reads the same however it arrives, and bills only whole tokens", () => {
    const odd = fc.oneof(altered(events), altered([...events, ERROR]));
    const replies = fc.oneof(
      odd.map((list) => streamOf(list)),
      odd.map((list) => JSON.stringify(list)),
      odd.map((list) => JSON.stringify(list.at(-1))),
      damaged(streamOf(events), ["\n", "\r", "data:", "[DONE]", "\0", '"', "1e999", "-"]),
    );
    const property = fc.property(replies, cuts, (text, lengths) => {
      const reply = read(protocol, text, lengths);
      expect(reply).toEqual(read(protocol, text));
      expect(Object.values(reply.tokens ?? {}).filter((n) => !Number.isSafeInteger(n) || n < 0)).toEqual([]);
    });
    fuzz(100, property);
  });
});

test("any body of an error gives a message, and a wait that is a number or none", () => {
  const property = fc.property(altered([ERROR]), (body) => {
    const { message, waitSeconds = 0 } = errorOf(JSON.stringify(body));
    expect(message).not.toBe("");
    expect(Number.isFinite(waitSeconds)).toBe(true);
  });
  fuzz(200, property);
});

test("an error whose message is nested 100,000 deep is still an error", () => {
  const body = `{"error":{"type":"odd","message":${'{"a":'.repeat(1e5)}1${"}".repeat(1e5)}}}`;
  expect(read(chat, body).error).toMatchObject({ message: "odd" });
});

test("a wait that is no number is passed over", () => {
  expect(errorOf('{"error":{"details":[{"retryDelay":"soon"},{"retryDelay":"2s"}]}}').waitSeconds).toBe(2);
});

test("a reply of over 64 MiB is not held, and counts as one with no usage", () => {
  const reply = (mib) => `{"usage":{"prompt_tokens":1,"completion_tokens":1}${" ".repeat(mib * 2 ** 20)}}`;
  expect([1, 64].map((mib) => read(chat, reply(mib), [2 ** 20]).tokens?.input)).toEqual([1, undefined]);
});
