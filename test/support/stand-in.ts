// The test itself in a runner's place, for what the control plane decides with no container.
import { randomUUID } from "node:crypto";
import { NatsBus } from "../../proto/bus/nats.js";
import { captureOf } from "./random-trees.js";

export const MODEL = "claude-haiku-4-5";
export const REQUEST = { model: MODEL, max_tokens: 100, messages: [{ role: "user", content: "Hello" }] };
export const CHANGE = captureOf([["a.txt", { mode: "100644", content: "b\n" }]]);
export const GREEN = {
  argv: ["true"],
  cwd: ".",
  timeout_seconds: 600,
  outcome: "passed",
  exit_code: 0,
  duration_ms: 1,
  output: "",
  detail: null,
};

export const result = (fields = {}) => ({
  version: 1,
  outcome: "completed",
  message: "",
  image: "sha256:test",
  agent_version: null,
  gates: [],
  ...fields,
});

export async function standIn(team) {
  const bus = await NatsBus.connect(team.nats.url);
  const token = team.runner.env.COUNTERSIGN_TOKEN;
  const ask = (request, as = token) => bus.request({ version: 1, token: as, request });

  async function claim(lease = randomUUID(), { instance = "test", boot = "first" } = {}) {
    const reply = await ask({ type: "claim", instance, boot, lease });
    const post = (path, body, { headers = {}, ...init } = {}) =>
      team.api(`/lease/${path}`, {
        token,
        method: "POST",
        body,
        ...init,
        headers: { "x-countersign-lease": lease, "content-type": "application/octet-stream", ...headers },
      });
    return {
      ...reply,
      lease,
      get: (path, as = token) => team.api(`/lease/${path}`, { token: as, headers: { "x-countersign-lease": lease } }),
      upload: (capture) => post("delta", capture),
      finish: (fields) => ask({ type: "result", lease, result: result(fields) }),
      call: (body = REQUEST, { target = "POST /v1/messages?beta=true", headers = {}, ...init } = {}) =>
        post("model", typeof body === "string" ? body : JSON.stringify(body), {
          ...init,
          headers: { "x-countersign-target": target, ...headers },
        }),
    };
  }
  return { bus, token, ask, claim };
}
