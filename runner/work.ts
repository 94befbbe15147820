import { randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { MAX_ANSWER_BYTES } from "../proto/answer.js";
import { MAX_CHANGED_FILES } from "../proto/delta.js";
import { QUESTION_MARKER, type InvocationResult, type WorkerManifest } from "../proto/invocation.js";
import type { AgentName } from "../proto/route.js";
import { retry } from "../proto/signals.js";
import { messageOf } from "../proto/status.js";
import { clip, plain } from "../proto/text.js";
import type { Agent } from "./agents/agent.js";
import { claudeCode } from "./agents/claude-code.js";
import { codex } from "./agents/codex.js";
import { command } from "./agents/command.js";
import { gemini } from "./agents/gemini.js";
import { qwen } from "./agents/qwen.js";
import type { Host } from "./host.js";
import { relayLeadCalls, withLeadTool } from "./lead-calls.js";
import type { Lease } from "./lease.js";
import { relayModelCalls } from "./model-calls.js";
import { asText } from "./output.js";
import { outOfProcesses, watchProcesses } from "./process-limit.js";
import { Stop, type Sandbox } from "./sandbox/sandbox.js";
import { clipWords } from "./words.js";
import { capture, inWorkspace, workloadEnv } from "./workspace.js";

const AGENTS: Record<AgentName, Agent> = { "claude-code": claudeCode, codex, gemini, qwen, command };

/** How long an agent that has reported, or has been refused for good, gets to exit. */
const EXIT_GRACE_MS = 2000;
const MAX_MESSAGE_LENGTH = 4000;
const CAPTURE_TRIES = 4;
/** Ended by SIGXFSZ. */
const FILE_TOO_LARGE = 153;
const QUESTION = new RegExp(`^[ *_\`>#]*${QUESTION_MARKER}[*_\`]*\\s*(\\S.*)`, "ms");

type Ending = Pick<InvocationResult, "outcome" | "message">;

/** Runs the agent, then hands over its answer, or whatever it changed however it ended. */
export async function work(
  sandbox: Sandbox,
  manifest: WorkerManifest,
  lease: Lease,
  { spoolFolder, onFailure }: Host,
): Promise<Ending> {
  const { outcome, message } = await runAgent(sandbox, manifest, lease);
  if (outcome === "agent_failed") onFailure?.();
  const ending = { outcome, message: clipWords(message, MAX_MESSAGE_LENGTH) };
  if (manifest.answers ?? manifest.leads) {
    void sandbox.destroy();
    if (manifest.answers && outcome === "completed") await lease.uploadAnswer(clip(message, MAX_ANSWER_BYTES + 1));
    return ending;
  }
  const file = join(spoolFolder, randomUUID());
  try {
    const maxBytes = manifest.limits.delta_mb * 2 ** 20 + MAX_CHANGED_FILES * 1024;
    // At a limit, the first try can fail while the processes that it killed are still going away.
    let tries = 0;
    const again = (): boolean => ++tries < CAPTURE_TRIES;
    const warnings = await retry(lease.signal, again, () => capture(sandbox, manifest, file, maxBytes));
    void sandbox.destroy({ done: true });
    if (warnings) lease.log.add("note", warnings);
    await lease.uploadCapture(() => createReadStream(file));
  } catch (error) {
    if (ending.outcome === "completed" || ending.outcome === "question") throw error;
    // The first failure is still the one to report.
    lease.log.add("note", `This attempt's changes could not be kept: ${messageOf(error)}`);
  } finally {
    await rm(file, { force: true });
  }
  return ending;
}

async function runAgent(sandbox: Sandbox, manifest: WorkerManifest, lease: Lease): Promise<Ending> {
  const { route, packet, limits } = manifest;
  const agent = AGENTS[route.agent];
  const { argv, env } = agent.launch(route);
  const transcript = agent.transcript(lease.log, manifest.answers ? MAX_ANSWER_BYTES + 1 : MAX_MESSAGE_LENGTH);
  const stop = new AbortController();
  const stopAfter = (ms: number, reason: Stop): NodeJS.Timeout => setTimeout(stop.abort.bind(stop), ms, reason);
  const deadline = stopAfter(route.timeout_seconds * 1000, new Stop("timeout"));
  const idle = stopAfter(route.idle_timeout_seconds * 1000, new Stop("idle_timeout"));
  const timers: Partial<Record<"deadline" | "idle" | "grace" | "refused", NodeJS.Timeout>> = { deadline, idle };
  const refused = new Stop("agent_failed", "it went on after the gateway had refused it for good");
  const onStop = (now: boolean): void => {
    if (now) stop.abort(refused);
    else timers.refused ??= stopAfter(EXIT_GRACE_MS, refused);
  };
  const onActivity = (): void => void idle.refresh();
  const modelCalls = route.provider ? relayModelCalls(lease, { onActivity, onStop }) : undefined;
  sandbox.serve("/model", relayLeadCalls(lease, onActivity, modelCalls));
  void watchProcesses(sandbox, limits, stop);

  let exitCode: number | null = null;
  try {
    exitCode = await sandbox.exec({
      argv: inWorkspace(manifest.leads ? withLeadTool(argv) : argv),
      as: "worker",
      env: { ...workloadEnv(manifest), ...env },
      stdin: [Buffer.from(agent.input?.(packet) ?? packet)],
      signal: stop.signal,
      onOutput: asText(limits.output_mb, (stream, text) => {
        idle.refresh();
        if (transcript.read(stream, text)) timers.grace ??= stopAfter(EXIT_GRACE_MS, new Stop("completed"));
      }),
    });
  } catch (error) {
    if (!(error instanceof Stop) || error.outcome === "sandbox_lost") throw error;
    // An agent that has reported keeps its result, whichever timer ends it.
    if (!timers.grace || !stop.signal.aborted) return { outcome: error.outcome, message: error.message };
  } finally {
    Object.values(timers).forEach(clearTimeout);
    stop.abort();
    // Whatever the agent left running gets no more calls.
    sandbox.serve("/model", undefined);
  }

  const report = transcript.report(exitCode);
  const text = plain(report.text).trim();
  if (report.succeeded) {
    const question = QUESTION.exec(text)?.[1];
    return { outcome: question ? "question" : "completed", message: question ?? text };
  }
  if (exitCode === FILE_TOO_LARGE) {
    return {
      outcome: "limit_exceeded",
      message: `The worker wrote a file of more than ${String(limits.disk_mb)} MB (sandbox.disk_mb).`,
    };
  }
  if (exitCode !== null && (await sandbox.ranOutOfMemory(exitCode))) {
    return {
      outcome: "limit_exceeded",
      message: `The worker ran out of memory: its limit is ${String(limits.memory_mb)} MB (sandbox.memory_mb).`,
    };
  }
  const full = await outOfProcesses(sandbox, limits);
  return { outcome: full?.outcome ?? "agent_failed", message: full?.message ?? text };
}
