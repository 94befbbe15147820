import { describeGate, describeGateOutcome, type Gate, type GateRecord } from "../proto/gate.js";
import type { Manifest } from "../proto/invocation.js";
import type { Log } from "./log.js";
import { Excerpt } from "./output.js";
import { runCommand } from "./run-command.js";
import type { Sandbox } from "./sandbox/sandbox.js";
import { observe, whatWasMissing, workloadEnv } from "./workspace.js";

/** A red gate's output goes to the next attempt, so more of it is kept. */
const KEPT_CHARACTERS = { red: 16_000, green: 4000 };

/** Runs the gates in order, up to the first that is not green. */
export async function verify(
  sandbox: Sandbox,
  manifest: Manifest,
  fingerprint: string,
  log: Log,
): Promise<GateRecord[]> {
  const records: GateRecord[] = [];
  for (const gate of manifest.gates) {
    log.add("action", describeGate(gate));
    const output = new Excerpt(KEPT_CHARACTERS.red);
    const changedFiles = observe(sandbox, fingerprint, gate.timeout_seconds * 1000);
    const started = performance.now();
    const exit_code = await runGate(sandbox, manifest, gate, (text) => {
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

/** How the last of the `gates` ends. The others run first, whatever their result, since it may need their output. */
export async function tryGates(
  sandbox: Sandbox,
  manifest: Manifest,
  fingerprint: string,
  gates: Gate[],
): Promise<GateRecord["outcome"]> {
  let [exitCode, output]: [number | null, Excerpt] = [0, new Excerpt(0)];
  for (const gate of gates) {
    output = new Excerpt(KEPT_CHARACTERS.green);
    exitCode = await runGate(sandbox, manifest, gate, output.add.bind(output));
  }
  return (await judge(sandbox, exitCode, output, () => observe(sandbox, fingerprint, 0)())).outcome;
}

function runGate(
  sandbox: Sandbox,
  manifest: Manifest,
  gate: Gate,
  onText: (text: string) => void,
): Promise<number | null> {
  const env = { ...workloadEnv(manifest), ...gate.env };
  return runCommand(sandbox, manifest, { ...gate, env, timeoutMs: gate.timeout_seconds * 1000, onText });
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
