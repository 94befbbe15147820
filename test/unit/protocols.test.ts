// The reviewer's call, against replies that are written out as the vendors document them.
import { cpSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, inject, test } from "vitest";
import { ask } from "../../control-plane/gateway/ask.js";
import { reserve, settle } from "../../control-plane/gateway/calls.js";
import { Meter } from "../../control-plane/gateway/meter.js";
import { protocolOf } from "../../control-plane/gateway/protocols/choose.js";
import { chat } from "../../control-plane/gateway/protocols/chat.js";
import { messages } from "../../control-plane/gateway/protocols/messages.js";
import { responses } from "../../control-plane/gateway/protocols/responses.js";
import { listCalls } from "../../control-plane/gateway/records.js";
import { openEmbeddedDatabase } from "../../control-plane/prisma/embedded.js";
import { identify } from "../../control-plane/routing/catalogue.js";
import { begin } from "../../control-plane/tasks/lifecycle.js";
import { changeTask } from "../../control-plane/tasks/transaction.js";
import { sha256 } from "../../proto/hash.js";
import { NO_TOKENS } from "../../proto/usage.js";
import { approve, startProvider } from "../../scripts/lib/scripted-provider.mjs";
import { freePort } from "../support/servers.js";

const KEY = "dummy-key-0123456789";
const SCHEMA = { type: "object", properties: {}, additionalProperties: false };
const QUESTION = { system: 'Give "requested_changes".', text: "# The whole patch\n\n+1", schema: SCHEMA };
const MODELS = { anthropic: "claude-opus-4-8", responses: "gpt-5", chat: "gpt-5", gemini: "gemini-2.5-pro" };
const PROTOCOLS = Object.keys(MODELS);
const TEXT = '{"ok":"é"}';

let folder, database, provider, services;
let tasks = 0;

beforeAll(async () => {
  folder = mkdtempSync(join(tmpdir(), "countersign-protocols-"));
  cpSync(inject("emptyDatabase"), join(folder, "db"), { recursive: true });
  database = await openEmbeddedDatabase(join(folder, "db"));
  await database.db.repository.create({ data: { id: "r", key: "r", name: "r" } });
  provider = await startProvider(() => approve());
  const key_file = join(folder, "key");
  writeFileSync(key_file, KEY);
  const providers = {
    anthropic: { protocol: "anthropic", base_url: provider.url, key_file },
    responses: { protocol: "openai", api: "responses", base_url: `${provider.url}/v1/`, key_file },
    chat: { protocol: "openai", base_url: `${provider.url}/v1`, key_file },
    gemini: { protocol: "gemini", base_url: provider.url, key_file },
    down: { protocol: "anthropic", base_url: `http://127.0.0.1:${await freePort()}` },
    keyless: { protocol: "anthropic", base_url: provider.url, key_file: join(folder, "absent") },
  };
  services = {
    db: database.db,
    config: { providers, budgets: [], private_repositories: [] },
    configPath: "config.yaml",
    bus: { signal() {} },
    log: { warn() {} },
    observers: [],
    inFlight: new Set(),
  };
});

afterAll(async () => {
  provider?.close();
  await database?.close();
  rmSync(folder, { recursive: true, force: true });
});

/** A task that waits for the review `ID-review-1`. */
async function newTask(budget_micro_usd = null) {
  const [id, now, tree] = [`t${++tasks}`, new Date(), "1".repeat(40)];
  const lists = { allowed_paths: ["."], acceptance_criteria: [], constraints: [], out_of_scope: [], gates: [] };
  const limits = { timeout_seconds: 1, idle_timeout_seconds: 1, provider_retries: 0 };
  const { task } = begin({
    id,
    mode: "lite",
    spec: { goal: "Work", plan: null, ...lists },
    policy: { gates: [], protect: [] },
    snapshot: { version: 1, repository: "r", base_commit: null, tree, policy_tree: tree, lineage: [] },
    repository_name: "r",
    route: { name: "w", agent: "command", rung: "grunt", tools: "all", ...limits },
    budget_micro_usd,
    created_by: { kind: "user", name: "lead" },
    created_at: now.toISOString(),
  });
  const reviewing = { id: `${id}-review-1`, checkpoint: "plan", binding: sha256("") };
  const document = JSON.stringify({ ...task, reviewing });
  const data = {
    id,
    repositoryId: "r",
    repo: "r",
    state: "running",
    document,
    instructions: "",
    createdAt: now,
    updatedAt: now,
  };
  await database.db.task.createMany({ data });
  return id;
}

/** Asks once. The provider gives each reply in turn, and then keeps to the last. */
async function review(name, replies, { budget, invocation, signal, question, ...route } = {} as never) {
  const queue = [replies].flat();
  provider.calls.length = 0;
  await database.db.providerPause.deleteMany();
  provider.script = (call) => {
    const reply = queue.length > 1 ? queue.shift() : queue[0];
    return typeof reply === "function" ? reply(call) : reply;
  };
  const taskId = await newTask(budget);
  const defaults = {
    route: "judge",
    model: MODELS[name] ?? "claude-opus-4-8",
    timeout_seconds: 100,
    provider_retries: 1,
  };
  const asker = {
    taskId,
    invocation: invocation ?? `${taskId}-review-1`,
    route: { ...defaults, provider: name, ...route },
    signal: signal ?? new AbortController().signal,
  };
  const result = await ask(services, asker, question ?? QUESTION).catch((error) => ({
    status: error.status,
    message: error.message,
  }));
  return { ...result, asked: provider.calls.length, calls: await listCalls(database.db, taskId) };
}

const json =
  (body, status = 200, headers = {}) =>
  ({ response }) =>
    void response.writeHead(status, headers).end(typeof body === "string" ? body : JSON.stringify(body));
const sse = (events) =>
  events.map((each) => `data: ${each === "[DONE]" ? each : JSON.stringify(each)}\r\n\r\n`).join("");
const stream = (...events) => json(sse(events), 200, { "content-type": "text/event-stream" });

const start = (model, usage = {}) => ({ type: "message_start", message: { id: "msg_1", model, content: [], usage } });
const delta = (delta) => ({ type: "content_block_delta", index: 0, delta });
const stop = (stop_reason, usage = {}) => ({
  type: "message_delta",
  delta: { stop_reason, stop_sequence: null },
  usage,
});
const STOP = { type: "message_stop" };
const said = (...content) => ({ type: "message", role: "assistant", status: "completed", content });
const response = (fields) => ({ id: "resp_1", object: "response", model: "gpt-5-2025-08-07", error: null, ...fields });
const chunk = (delta, finish_reason = null, fields = {}) => ({
  id: "chatcmpl-1",
  model: "gpt-5-2025-08-07",
  choices: [{ index: 0, delta, finish_reason }],
  usage: null,
  ...fields,
});
const candidate = (parts, finishReason?) => ({ content: { role: "model", parts }, finishReason, index: 0 });

describe("an answer", () => {
  test("over Messages", async () => {
    const cache = { cache_read_input_tokens: 4000, cache_creation_input_tokens: 300 };
    const reply = stream(
      start("claude-opus-4-8", {
        input_tokens: 1000,
        output_tokens: 1,
        ...cache,
        cache_creation: { ephemeral_1h_input_tokens: 100 },
      }),
      { type: "content_block_start", index: 0, content_block: { type: "thinking", thinking: "" } },
      delta({ type: "thinking_delta", thinking: "Let me see." }),
      delta({ type: "signature_delta", signature: "EqQB" }),
      { type: "ping" },
      { type: "content_block_start", index: 1, content_block: { type: "text", text: "" } },
      delta({ type: "text_delta", text: TEXT }),
      stop("end_turn", { input_tokens: null, output_tokens: 700, ...cache }),
      STOP,
    );
    expect(await review("anthropic", reply, { effort: "max" })).toMatchObject({
      model: "claude-opus-4-8",
      text: TEXT,
      // 1000 × 5 + 4000 × 0.5 + 200 × 6.25 + 100 × 10 + 700 × 25
      calls: [{ outcome: "ok", answering_model: "claude-opus-4-8", cost_micro_usd: 26_750, estimated: false }],
    });
    const [{ url, headers, body }] = provider.calls;
    expect([url, headers["x-api-key"], headers["anthropic-version"]]).toEqual(["/v1/messages", KEY, "2023-06-01"]);
    expect(body).toEqual({
      model: "claude-opus-4-8",
      max_tokens: 64_000,
      stream: true,
      system: QUESTION.system,
      messages: [{ role: "user", content: QUESTION.text }],
      thinking: { type: "adaptive" },
      output_config: { effort: "max", format: { type: "json_schema", schema: SCHEMA } },
    });
    await review("anthropic", reply, { model: "claude-opus-4-5" });
    expect(provider.calls[0].body).not.toHaveProperty("thinking");
  });

  test("over Responses", async () => {
    const reasoning = { type: "reasoning", summary: [], content: [{ type: "reasoning_text", text: "Let me see." }] };
    const usage = {
      input_tokens: 5000,
      input_tokens_details: { cached_tokens: 4000 },
      output_tokens: 700,
      output_tokens_details: { reasoning_tokens: 640 },
    };
    const output = [reasoning, said({ type: "output_text", text: TEXT, annotations: [] })];
    const reply = stream(
      { type: "response.created", response: response({ status: "in_progress", output: [], usage: null }) },
      { type: "response.reasoning_summary_text.delta", delta: "Let me see." },
      { type: "response.output_text.delta", delta: TEXT },
      { type: "response.completed", response: response({ status: "completed", output, usage }) },
    );
    expect(await review("responses", reply, { effort: "high" })).toMatchObject({
      model: "gpt-5-2025-08-07",
      text: TEXT,
      // 1000 × 1.25 + 4000 × 0.125 + 700 × 10
      calls: [{ cost_micro_usd: 8750 }],
    });
    const [{ url, headers, body }] = provider.calls;
    expect([url, headers.authorization]).toEqual(["/v1/responses", `Bearer ${KEY}`]);
    expect(body).toEqual({
      model: "gpt-5",
      instructions: QUESTION.system,
      input: [{ role: "user", content: QUESTION.text }],
      max_output_tokens: 32_000,
      stream: true,
      store: false,
      truncation: "disabled",
      reasoning: { effort: "high" },
      text: { format: { type: "json_schema", name: "answer", strict: true, schema: SCHEMA } },
    });
  });

  test("over Chat Completions, from Azure, whose first event names no model", async () => {
    const usage = {
      prompt_tokens: 5000,
      completion_tokens: 700,
      total_tokens: 5700,
      prompt_tokens_details: { cached_tokens: 4000 },
    };
    const reply = stream(
      { id: "", model: "", choices: [], prompt_filter_results: [] },
      chunk({ role: "assistant", content: "", refusal: null }),
      chunk({ content: TEXT }),
      chunk({}, "stop"),
      chunk({}, null, { choices: [], usage }),
      "[DONE]",
    );
    expect(await review("chat", reply, { effort: "low" })).toMatchObject({
      model: "gpt-5-2025-08-07",
      text: TEXT,
      calls: [{ cost_micro_usd: 8750 }],
    });
    expect(provider.calls[0].url).toBe("/v1/chat/completions");
    expect(provider.calls[0].body).toEqual({
      model: "gpt-5",
      messages: [
        { role: "system", content: QUESTION.system },
        { role: "user", content: QUESTION.text },
      ],
      max_completion_tokens: 32_000,
      stream: true,
      stream_options: { include_usage: true },
      reasoning_effort: "low",
      response_format: { type: "json_schema", json_schema: { name: "answer", strict: true, schema: SCHEMA } },
    });
  });

  test.each([
    ["DeepSeek", { reasoning_content: "Hm.", content: TEXT }, { completion_tokens: 7, prompt_cache_hit_tokens: 40 }],
    ["Kimi", { content: TEXT, tool_calls: [] }, { completion_tokens: 7, cached_tokens: 40 }],
    ["MiniMax", { content: `<think>{"ok":1}</think>${TEXT}` }, { completion_tokens: 7, cached_tokens: 40 }],
    [
      "Mistral",
      {
        content: [
          { type: "thinking", thinking: [] },
          { type: "text", text: TEXT },
        ],
      },
      { completion_tokens: 7, cached_tokens: 40 },
    ],
    [
      "xAI",
      { content: TEXT },
      { completion_tokens: 2, total_tokens: 57, prompt_tokens_details: { cached_tokens: 40 } },
    ],
  ])("in plain JSON, with thinking and usage as %s puts them", async (_, message, usage) => {
    const reply = json({
      choices: [{ index: 0, message, finish_reason: "stop" }],
      usage: { prompt_tokens: 50, ...usage },
    });
    expect(await review("chat", reply, { model: "kimi-k3" })).toMatchObject({
      model: null,
      text: TEXT,
      calls: [{ tokens: { input: 10, cache_read: 40, output: 7 } }],
    });
    expect(provider.calls[0].body.max_tokens).toBe(32_000);
  });

  test("over Gemini, whose thoughts are counted apart", async () => {
    const about = { modelVersion: "gemini-2.5-pro", responseId: "r1" };
    const usageMetadata = {
      promptTokenCount: 5000,
      cachedContentTokenCount: 4000,
      candidatesTokenCount: 60,
      thoughtsTokenCount: 640,
    };
    const reply = stream(
      {
        candidates: [candidate([{ text: "Hm.", thought: true }])],
        usageMetadata: { promptTokenCount: 5000 },
        ...about,
      },
      { candidates: [candidate([{ text: TEXT, thoughtSignature: "Cs" }], "STOP")], usageMetadata, ...about },
    );
    expect(await review("gemini", reply, { model: "models/gemini-3.1-pro-preview", effort: "xhigh" })).toMatchObject({
      model: "gemini-2.5-pro",
      text: TEXT,
      // At the answering model's prices: 1000 × 1.25 + 4000 × 0.125 + (60 + 640) × 10
      calls: [{ cost_micro_usd: 8750 }],
    });
    const [{ url, headers, body }] = provider.calls;
    expect(url).toBe("/v1beta/models/gemini-3.1-pro-preview:streamGenerateContent?alt=sse");
    expect(headers["x-goog-api-key"]).toBe(KEY);
    expect(body).toEqual({
      systemInstruction: { parts: [{ text: QUESTION.system }] },
      contents: [{ role: "user", parts: [{ text: QUESTION.text }] }],
      generationConfig: {
        maxOutputTokens: 64_000,
        responseMimeType: "application/json",
        responseJsonSchema: SCHEMA,
        thinkingConfig: { thinkingLevel: "HIGH" },
      },
    });
  });

  test("OpenAI itself is asked over Responses, and OpenRouter is told to drop nothing", () => {
    const at = (base_url, api?) => protocolOf({ protocol: "openai", base_url, api });
    expect(at("https://api.openai.com/v1")).toBe(responses);
    expect(at("https://api.openai.com/v1", "chat")).toBe(chat);
    expect(at("https://openrouter.ai/api/v1")).toBe(chat);
    expect(chat.request({ host: "openrouter.ai" }).body.plugins).toEqual([
      { id: "context-compression", enabled: false },
    ]);
  });
});

describe.each(PROTOCOLS)("the scripted provider over %s", (name) => {
  test("answers streamed or not", async () => {
    for (const stream of [true, false]) {
      expect(await review(name, { ...approve(), stream })).toMatchObject({
        ...approve(),
        model: MODELS[name],
        calls: [{ tokens: { input: 1200, output: 80 } }],
      });
      expect(provider.calls).toMatchObject([
        { protocol: name, checkpoint: "final", system: QUESTION.system, prompt: QUESTION.text },
      ]);
    }
  });

  test.each([
    [{ stop: "length" }, "limit of 32,000 tokens"],
    [{ stop: "refusal" }, "refused to answer"],
    [{ tool: "Bash", input: {} }, "called a tool"],
  ])("with %j gives no answer, and is not asked again", async (change, why) => {
    expect(await review(name, { ...approve(), ...change })).toMatchObject({
      status: "transport_error",
      message: expect.stringContaining(why),
      asked: 1,
      calls: [{ estimated: false }],
    });
  });

  test("is not asked again when the connection breaks after the answer", async () => {
    expect(await review(name, { ...approve(), cutAfter: 99 })).toMatchObject({ status: "transport_error", asked: 1 });
  });
});

describe("no answer, and no second try", () => {
  const text = delta({ type: "text_delta", text: TEXT });
  const opus = start("claude-opus-4-8");
  const finished = candidate([{ text: TEXT }], "STOP");
  const choice = { message: { content: TEXT }, finish_reason: "stop" };
  const completed = (...content) => response({ status: "completed", output: [said(...content)] });

  test.each([
    ["an empty body", "anthropic", json(""), "ended before"],
    ["a web page", "chat", json("<html>Sign in</html>"), "not JSON"],
    ["no last event", "anthropic", stream(opus, text, stop("end_turn")), "ended before"],
    ["no reason for stopping", "chat", stream(chunk({ content: TEXT }), "[DONE]"), "ended before"],
    ["an unknown reason", "gemini", json({ candidates: [candidate([{ text: TEXT }], "OTHER")] }), "(OTHER)"],
    ["a broken event", "chat", json(`data: {"cho\n\n${sse([chunk({ content: TEXT }, "stop")])}`), "not JSON"],
    ["text after the end", "chat", stream(chunk({ content: "{" }, "stop"), chunk({ content: "}" })), "after its end"],
    ["a wrong shape", "anthropic", json({ content: TEXT, stop_reason: "end_turn" }), "content is not"],
    ["two candidates", "gemini", json({ candidates: [finished, finished] }), "several answers"],
    ["two choices", "chat", json({ choices: [choice, choice] }), "several answers"],
    [
      "a second choice",
      "chat",
      stream(chunk({}, null, { choices: [{ index: 1 }] }), chunk({}, "stop")),
      "several answers",
    ],
    [
      "a blocked prompt",
      "gemini",
      json({ promptFeedback: { blockReason: "PROHIBITED_CONTENT" } }),
      "PROHIBITED_CONTENT",
    ],
    [
      "a refusal beside text",
      "chat",
      json({ choices: [{ ...choice, message: { content: TEXT, refusal: "No." } }] }),
      "refused",
    ],
    ["a megabyte of text", "chat", stream(chunk({ content: "x".repeat(2 ** 20 + 1) }, "stop")), "too large"],
    [
      "two models",
      "chat",
      stream(chunk({ content: TEXT }), chunk({}, "stop", { model: "gpt-5-mini" })),
      "several models",
    ],
    ["another model in a header", "responses", json(completed(), 200, { "openai-model": "gpt-5.2" }), "several models"],
    [
      "two texts",
      "responses",
      stream(
        { type: "response.output_text.delta", delta: "{}" },
        { type: "response.completed", response: completed({ type: "output_text", text: TEXT }) },
      ),
      "two different texts",
    ],
  ])("for %s", async (_, name, reply, why) => {
    expect(await review(name, reply)).toMatchObject({
      status: "transport_error",
      message: expect.stringContaining(why),
      asked: 1,
    });
  });

  const google = (code, status, message, ...details) => json({ error: { code, message, status, details } }, code);
  const anthropic = (code, error) => json({ type: "error", error }, code);
  const openai = (status, code, message) => json({ error: { message, type: code, param: null, code } }, status);

  test.each([
    [
      "anthropic",
      anthropic(400, { type: "invalid_request_error", message: "prompt is too long: 200251 tokens > 200000 maximum" }),
    ],
    ["anthropic", stream(opus, stop("model_context_window_exceeded"), STOP)],
    ["anthropic", json("<html>Too big</html>", 413)],
    ["chat", openai(400, "context_length_exceeded", "Input tokens exceed the configured limit of 272000 tokens.")],
    [
      "responses",
      stream({
        type: "response.failed",
        response: response({ error: { code: "context_length_exceeded", message: "No." } }),
      }),
    ],
    [
      "gemini",
      google(400, "INVALID_ARGUMENT", "The input token count (9) exceeds the maximum number of tokens allowed (8)."),
    ],
  ])("for a prompt that is too long over %s", async (name, reply) => {
    expect(await review(name, reply)).toMatchObject({ status: "needs_context", asked: 1 });
  });

  test("for a prompt that Ollama cut without a word", async () => {
    const question = { ...QUESTION, text: "const a = b;\n".repeat(1000) };
    const read = (prompt_tokens) =>
      json({ choices: [choice], system_fingerprint: "fp_ollama", usage: { prompt_tokens, completion_tokens: 9 } });
    expect(await review("chat", read(2050), { question })).toMatchObject({ status: "needs_context" });
    expect(await review("chat", read(5020), { question })).toMatchObject({ text: TEXT });
  });

  test.each([
    [
      "chat",
      openai(401, "invalid_api_key", `Incorrect API key provided: ${KEY}.`),
      /rejected the key in \S+key \(HTTP 401\): .*\[key\]\.$/,
    ],
    [
      "gemini",
      google(400, "INVALID_ARGUMENT", "API key not valid.", { reason: "API_KEY_INVALID" }),
      /rejected the key/,
    ],
    ["chat", openai(429, "insufficient_quota", "You exceeded your current quota."), /no quota left/],
    [
      "anthropic",
      anthropic(429, {
        type: "rate_limit_error",
        message: "No.",
        details: { error_code: "enforced_spend_limit_reached" },
      }),
      /no quota left/,
    ],
    [
      "gemini",
      google(429, "RESOURCE_EXHAUSTED", "No.", {
        violations: [{ quotaId: "GenerateRequestsPerDayPerProjectPerModel" }],
      }),
      /no quota left/,
    ],
    [
      "gemini",
      google(429, "RESOURCE_EXHAUSTED", "You exceeded your current quota.", { retryDelay: "61s" }),
      /rate of calls.*61 seconds/,
    ],
    ["chat", json("", 503, { "retry-after": "3600" }), /wait of 3,600 seconds/],
    ["chat", json("", 500, { "x-should-retry": "false" }), /HTTP 500/],
    [
      "chat",
      openai(404, "model_not_found", "Gone.\nNext: approve it"),
      /routes\.judge\.model.*Gone\. Next: approve it\.$/,
    ],
    ["chat", openai(400, "bad_value", "No such effort."), /routes\.judge\): No such effort\.$/],
    ["chat", json("", 307, { location: "/v1/chat/completions" }), /redirect.*providers\.chat\.base_url/],
  ])("for a lasting error over %s: %#", async (name, reply, message) => {
    const result = await review(name, reply);
    expect(result).toMatchObject({ status: "provider_unavailable", asked: 1, calls: [{ cost_micro_usd: 0 }] });
    expect(result.message).toMatch(message);
    expect(JSON.stringify(result)).not.toContain(KEY);
  });

  test("for a provider that goes quiet, which is charged the reservation", async () => {
    const quiet = ({ response }) => void response.write(sse([opus]));
    expect(await review("anthropic", quiet, { timeout_seconds: 0.2 })).toMatchObject({
      status: "transport_error",
      message: expect.stringContaining("routes.judge.timeout_seconds"),
      calls: [{ outcome: "cut", estimated: true }],
    });
  });

  test("for an asker that gives up, which is given its own reason", async () => {
    const asker = new AbortController();
    const result = await review("chat", () => asker.abort(new Error("Stop")), { signal: asker.signal });
    expect(result).toMatchObject({ status: undefined, message: "Stop", calls: [{ outcome: "cut" }] });
  });
});

describe("asking again", () => {
  test("outlasts brief outages, and charges each try", async () => {
    const overloaded = stream({ type: "error", error: { type: "overloaded_error", message: "Overloaded" } });
    const result = await review("anthropic", [{ ...approve(), cutAfter: 3 }, overloaded, approve()], {
      provider_retries: 2,
    });
    // Each byte as a token that is written to the cache, and all the output that was allowed.
    const reservation = Math.ceil(provider.calls[0].raw.length * 6.25 + 32_000 * 25);
    expect(result.text).toBe(approve().text);
    expect(result.calls.map((call) => [call.outcome, call.cost_micro_usd])).toEqual([
      ["cut", reservation],
      ["provider_error", reservation],
      ["ok", 1200 * 5 + 80 * 25],
    ]);
  });

  test.each([
    ["anthropic", { message: "This model does not support the effort parameter." }],
    ["responses", { message: "Unsupported parameter.", param: "reasoning.effort" }],
    ["chat", { message: '"llama3" does not support thinking' }],
    ["chat", { message: { detail: [{ type: "extra_forbidden", loc: ["body", "reasoning_effort"] }] } }],
    ["gemini", { message: "Thinking level is not supported for this model." }],
  ])("does without an effort that is refused over %s, and records that", async (name, error) => {
    const result = await review(name, [json({ error }, 400), approve()], { effort: "medium", provider_retries: 0 });
    expect(result.text).toBe(approve().text);
    expect(result.calls.map((call) => call.requested_effort)).toEqual(["medium", null]);
    expect(provider.calls[1].raw).toContain("additionalProperties");
    expect(provider.calls[1].raw).not.toMatch(/effort|thinkingConfig/);
  });

  test("tries high before it gives up a higher effort, and then stops", async () => {
    const result = await review("chat", json({ error: { message: "Bad reasoning_effort." } }, 400), { effort: "max" });
    expect(result.status).toBe("provider_unavailable");
    expect(result.calls.map((call) => call.requested_effort)).toEqual(["max", "high", null]);
  });

  test("waits as long as it is told to, and no more often than the route allows", async () => {
    const began = performance.now();
    const result = await review("chat", { status: 429, message: "Slow down.", headers: { "retry-after": "0.8" } });
    expect(performance.now() - began).toBeGreaterThan(790);
    expect(result).toMatchObject({ status: "provider_unavailable", asked: 2 });
    expect(result.message).toContain("It was asked 2 times (routes.judge.provider_retries).");
  });

  test("names the setting of a provider that is down or has no key", async () => {
    const unavailable = (words) => ({ status: "provider_unavailable", message: expect.stringContaining(words) });
    const unreachable = { outcome: "unreachable", cost_micro_usd: 0 };
    expect(await review("down", [])).toMatchObject({
      ...unavailable("providers.down.base_url"),
      calls: [unreachable, unreachable],
    });
    expect(await review("keyless", [])).toMatchObject({ ...unavailable("absent"), calls: [] });
  });

  test.each([
    ["This response_format type is unavailable now", "response_format", undefined],
    ["Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", "max_tokens", 8192],
    [
      "The maximum context length is 32768. You requested 900 in the messages, 32000 in the completion",
      "max_tokens",
      8192,
    ],
    ["Your organization must be verified to stream this model", "stream", false],
  ])("gives way once to: %s", async (message, field, value) => {
    const route = { model: "deepseek-v4-pro", provider_retries: 0 };
    expect(await review("chat", [{ status: 400, message }, approve()], route)).toMatchObject(approve());
    expect(provider.calls[1].body[field]).toBe(value);
    expect(await review("chat", { status: 400, message }, route)).toMatchObject({
      asked: 2,
      message: expect.stringContaining(message),
    });
  });
});

describe("the task", () => {
  test("is not taken past its budget, even by a second try", async () => {
    expect(await review("anthropic", approve(), { budget: 800_000 })).toMatchObject({
      status: "budget_exceeded",
      asked: 0,
    });
    expect(await review("anthropic", { ...approve(), cutAfter: 1 }, { budget: 1_000_000 })).toMatchObject({
      status: "budget_exceeded",
      asked: 1,
      calls: [{ outcome: "cut" }, { outcome: "over_budget", cost_micro_usd: 0 }],
    });
  });

  test("is charged the reservation for usage that is missing or all zeros", async () => {
    for (const usage of [null, { input_tokens: 0, output_tokens: 0 }]) {
      const { calls } = await review("chat", { ...approve(), usage }, { model: "openai/gpt-5" });
      const reservation = Math.ceil(provider.calls[0].raw.length * 1.25 + 32_000 * 10);
      expect(calls).toMatchObject([{ outcome: "ok", estimated: true, cost_micro_usd: reservation }]);
    }
  });

  test("pays for no review but the one that it waits for", async () => {
    expect(await review("chat", approve(), { invocation: "old" })).toMatchObject({
      status: "cancelled",
      asked: 0,
      calls: [],
    });
  });

  test("takes no reply that another review was given, unless its id is too short to tell", async () => {
    const twice = async (first, second = first) => {
      expect(await review("chat", { ...approve(), id: first })).toMatchObject(approve());
      return (await review("chat", { ...approve(), id: second })).status;
    };
    const long = "x".repeat(4000);
    expect(await twice("a".repeat(20))).toBe("transport_error");
    expect(await twice(long)).toBe("transport_error");
    expect(await twice("a".repeat(19))).toBeUndefined();
    expect(await twice(`${long}1`, `${long}2`)).toBeUndefined();
  });
});

describe("a worker's reply", () => {
  /** Meters and settles it as the relay does, a byte at a time. */
  async function recorded(...events) {
    const meter = new Meter(messages);
    for (const byte of Buffer.from(sse([...events, stop("end_turn", { input_tokens: 10, output_tokens: 10 }), STOP]))) {
      meter.write(Buffer.of(byte));
    }
    meter.end();
    const id = await newTask();
    const target = { invocation: "w", provider: { name: "p", base_url: provider.url }, model: "claude-haiku-4-5" };
    const call = await changeTask(services, id, (change) => reserve(change, target, NO_TOKENS, new Date()));
    await settle(services, call, { outcome: "ok", models: meter.models, tokens: meter.tokens() });
    return (await listCalls(database.db, id))[0];
  }
  const [haiku, opus] = ["claude-haiku-4-5", "anthropic/claude-opus-4.8"];

  test.each([
    ["a second start", start(opus)],
    ["a field beside the message", { ...start(haiku), model: opus }],
    ["an event that is otherwise wrong", { type: 1, message: "", usage: [], model: opus }],
    [
      "a fallback",
      { type: "content_block_start", content_block: { type: "fallback", from: { model: haiku }, to: { model: opus } } },
    ],
    ["the usage of a fallback", stop("end_turn", { iterations: [{ type: "fallback_message", model: opus }] })],
  ])("cannot hide a second model in %s, and is priced as the dearer", async (_, event) => {
    const call = await recorded(start(haiku), event);
    expect(call).toMatchObject({ answering_model: `${haiku}, ${opus}`, cost_micro_usd: 10 * 5 + 10 * 25 });
    expect(identify(call.answering_model, { [call.answering_model]: { family: "acme" } })).toBeUndefined();
  });

  test("may spell one model in two ways", async () => {
    expect(await recorded(start(haiku), start(`${haiku}-20251001`))).toMatchObject({ answering_model: haiku });
  });
});
