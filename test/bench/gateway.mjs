// What the gateway adds to a model call, on a team's server with a budget. It needs no container, and can be run alone.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { Agent, request } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { Installation } from "../../scripts/lib/installation.mjs";
import { load } from "../../scripts/lib/load.mjs";
import { eventsOf, startProvider } from "../../scripts/lib/scripted-provider.mjs";
import { median } from "./median.mjs";
import { memoryMb } from "./memory.mjs";

const TARGET = { addedMs: 5, moreMb: 200 };
const [WARM_UPS, ROUNDS, STREAMS, TICKS] = [30, 100, 200, 50];

/** About 100 KB, as an agent's conversation is after some dozens of turns. */
const TURNS = Array.from({ length: 80 }, (_, n) => `const line${n} = read("src/file.js", { at: ${n} });\n`.repeat(24));
const messages = TURNS.map((turn) => ({ role: "user", content: [{ type: "text", text: turn }] }));
const CALLS = {
  Messages: {
    route: { provider: "anthropic", model: "claude-haiku-4-5" },
    path: "/v1/messages",
    body: { model: "claude-haiku-4-5", max_tokens: 32_000, stream: true, messages },
  },
  Responses: {
    route: { provider: "openai", model: "gpt-5.5" },
    path: "/v1/responses",
    body: { model: "gpt-5.5", stream: true, input: messages },
  },
  Chat: {
    route: { provider: "openai", model: "gpt-5.5" },
    path: "/v1/chat/completions",
    body: { model: "gpt-5.5", stream: true, messages },
  },
  Gemini: {
    route: { provider: "gemini", model: "gemini-2.5-pro" },
    path: "/v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse",
    body: { contents: TURNS.map((turn) => ({ role: "user", parts: [{ text: turn }] })) },
  },
};

/** Prints the figures, and returns whether they meet their targets. */
export async function measureGateway() {
  const { end, freePort, printed, startNats, startPostgres } = await load("test/support/servers.ts");
  const { NatsBus } = await load("proto/bus/nats.ts");
  const [postgres, nats, port] = await Promise.all([startPostgres(), startNats(), freePort()]);
  const provider = await startProvider(() => ({ text: "Hello." }));
  const installation = new Installation({
    config: configFor(provider.url),
    env: { COUNTERSIGN_DATABASE_URL: postgres.url, COUNTERSIGN_NATS_URL: nats.url },
  });
  const server = installation.spawn(["serve", "--port", String(port)]);
  const agent = new Agent({ keepAlive: true });
  let bus;
  try {
    await printed(server, /Listening on/);
    bus = await NatsBus.connect(nats.url);
    const { token } = await installation.json(["admin", "token", "create", "bench", "--kind", "runner"]);
    const cwd = installation.repository({ "a.txt": "a\n" });

    /** Takes a task's lease as a runner would, and gives the two ways to make its call. */
    const callers = async (name) => {
      await installation.json(["run", "Work", "--gate", "true", "--worker", name, "--detach"], { cwd });
      const lease = randomUUID();
      await bus.request({ version: 1, token, request: { type: "claim", instance: "bench", boot: "first", lease } });
      const { path, body } = CALLS[name];
      const bytes = Buffer.from(JSON.stringify(body));
      const headers = {
        authorization: `Bearer ${token}`,
        "content-type": "application/octet-stream",
        "x-countersign-lease": lease,
        "x-countersign-target": `POST ${path}`,
      };
      return {
        direct: () => post(provider.url + path, { agent }, bytes),
        relayed: () => post(`http://127.0.0.1:${port}/v1/lease/model`, { agent, headers }, bytes),
      };
    };

    // First, while the server holds no garbage whose room the streams could take.
    const more = await memoryUnderStreams(server.pid, await callers("Messages"), provider);
    provider.script = () => ({ text: "Hello." });
    const added = [];
    for (const name of Object.keys(CALLS)) added.push(await firstByte(name, await callers(name), provider));
    const met = Math.max(...added) <= TARGET.addedMs && more <= TARGET.moreMb;
    if (!met) console.error(`The gateway misses a target: ${TARGET.addedMs} ms added, or ${TARGET.moreMb} MB more.`);
    return met;
  } finally {
    agent.destroy();
    provider.close();
    await bus?.close();
    await end(server);
    await Promise.all([postgres.stop(), nats.stop(), installation.remove()]);
  }
}

function configFor(url) {
  const routes = Object.entries(CALLS).map(([name, { route }]) => [
    name,
    { ...route, agent: "command", command: "true" },
  ]);
  return {
    providers: {
      anthropic: { protocol: "anthropic", base_url: url },
      openai: { protocol: "openai", base_url: `${url}/v1` },
      gemini: { protocol: "gemini", base_url: url },
    },
    routes: Object.fromEntries(routes),
    budgets: [{ per: "team", every: "month", usd: 1000 }],
    fleet: { lease_seconds: 600 },
  };
}

/** Resolves at the first byte of the reply's body. */
async function post(url, options, body) {
  const started = performance.now();
  const [reply] = await once(request(url, { method: "POST", ...options }).end(body), "response");
  await once(reply, "readable");
  const ms = performance.now() - started;
  if (reply.statusCode !== 200) throw new Error(`HTTP ${reply.statusCode}: ${await text(reply)}`);
  return { ms, reserving: Number(reply.headers["server-timing"]?.split("dur=")[1]), rest: text(reply) };
}

/** Calls take turns, so that whatever else the machine does falls on both kinds. */
async function firstByte(name, { direct, relayed }, provider) {
  const rounds = [];
  for (let round = 0; round < WARM_UPS + ROUNDS; round++) {
    const without = await direct();
    await without.rest;
    const through = await relayed();
    await through.rest;
    rounds.push({ all: through.ms - without.ms, reserving: through.reserving });
    provider.calls.length = 0;
  }
  const of = (figure) => median(rounds.slice(WARM_UPS).map(figure));
  const added = of(({ all, reserving }) => all - reserving);
  console.log(
    `Gateway, ${name}, ms added to the first byte: ${added.toFixed(1)}, beyond ${of(({ reserving }) => reserving).toFixed(1)} to commit the reservation`,
  );
  return added;
}

async function memoryUnderStreams(pid, { relayed }, provider) {
  const before = memoryMb(pid).now;
  const held = [];
  provider.script = (call) => {
    const events = eventsOf(call, { text: "Hello." });
    call.response.writeHead(200, { "content-type": "text/event-stream" }).write(events.slice(0, 2).join(""));
    held.push({ response: call.response, delta: events[2], last: events.slice(2).join("") });
  };
  let peak = before;
  const watch = setInterval(() => (peak = Math.max(peak, memoryMb(pid).now)), 20);
  try {
    const streams = await Promise.all(Array.from({ length: STREAMS }, relayed));
    for (let tick = 0; tick < TICKS; tick++) {
      for (const { response, delta } of held) response.write(delta);
      await sleep(50);
    }
    for (const { response, last } of held) response.end(last);
    const replies = await Promise.all(streams.map(({ rest }) => rest));
    if (!replies.every((reply) => reply.includes("message_stop"))) throw new Error("A stream was cut short.");
  } finally {
    clearInterval(watch);
  }
  console.log(
    `Gateway, server memory: ${before.toFixed(0)} MB, and at most ${(peak - before).toFixed(0)} MB more with ${STREAMS} streams open`,
  );
  return peak - before;
}

if (process.argv[1] === import.meta.filename && !(await measureGateway())) process.exitCode = 1;
