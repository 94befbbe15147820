import { describeGate, describeGateOutcome, type Gate, type GateRecord } from "../proto/gate.js";
import type { Manifest } from "../proto/invocation.js";
import type { Log } from "./log.js";
import { asText, Excerpt } from "./output.js";
import { Stop, type Sandbox } from "./sandbox/sandbox.js";
import { inWorkspace, observe, whatWasMissing, WORKLOAD_ENV } from "./workspace.js";

/** A red gate's output goes to the next attempt, so more of it is kept. */
const KEPT_CHARACTERS = { red: 16_000, green: 4000 };

/** Runs the gates in order, up to the first that is not green. */
export async function verify(
  sandbox: Sandbox,
  { gates, limits }: Manifest,
  fingerprint: string,
  log: Log,
): Promise<GateRecord[]> {
  const records: GateRecord[] = [];
  for (const gate of gates) {
    log.add("action", describeGate(gate));
    const output = new Excerpt(KEPT_CHARACTERS.red);
    const changedFiles = observe(sandbox, fingerprint, gate.timeout_seconds * 1000);
    const started = performance.now();
    const exit_code = await runGate(sandbox, gate, limits.output_mb, (text) => {
      output.add(text);
      log.add("output", text);
    });
    const duration_ms = Math.round(performance.now() - started);
    const { outcome, detail = null } = await judge(sandbox, exit_code, output, changedFiles);
    const record = {
      ...gate,
      outcome,
      detail,
      exit_code,
      duration_ms,
      output: output.text(KEPT_CHARACTERS[outcome === "passed" ? "green" : "red"]),
    };
    records.push(record);
    log.endSection();
    log.add("note", `The gate ${describeGateOutcome(record)}.`);
    if (outcome !== "passed") break;
  }
  return records;
}

/** Returns null if the gate ran out of time. */
async function runGate(
  sandbox: Sandbox,
  gate: Gate,
  outputMb: number,
  onText: (text: string) => void,
): Promise<number | null> {
  const stop = new AbortController();
  const timer = setTimeout(stop.abort.bind(stop), gate.timeout_seconds * 1000, new Stop("timeout"));
  try {
    const onOutput = asText(outputMb, (_, text) => {
      onText(text);
    });
    return await sandbox.exec({
      argv: inWorkspace(gate.argv, gate.cwd),
      as: "worker",
      env: WORKLOAD_ENV,
      signal: stop.signal,
      onOutput,
    });
  } catch (error) {
    if (error === stop.signal.reason) return null;
    throw error;
  } finally {
    clearTimeout(timer);
  }
}

async function judge(
  sandbox: Sandbox,
  exitCode: number | null,
  output: Excerpt,
  changedFiles: () => Promise<string | undefined>,
): Promise<{ outcome: GateRecord["outcome"]; detail?: string }> {
  if (exitCode === null) return { outcome: "timeout" };
  if (exitCode === 0) {
    const detail = await changedFiles();
    return { outcome: detail === undefined ? "passed" : "changed_files", detail };
  }
  const detail = whatWasMissing(exitCode, output.text());
  if (detail) return { outcome: "missing", detail };
  return { outcome: (await sandbox.ranOutOfMemory(exitCode)) ? "out_of_memory" : "failed" };
}
