import type { Service } from "../proto/environment.js";
import type { Manifest } from "../proto/invocation.js";
import { POLICY_FILE } from "../proto/policy.js";
import { lastLines } from "../proto/text.js";
import type { Log } from "./log.js";
import { Excerpt } from "./output.js";
import { runCommand } from "./run-command.js";
import { Stop, type Sandbox } from "./sandbox/sandbox.js";
import { workloadEnv } from "./workspace.js";

const IN_FRESH_FOLDER = ["sh", "-c", 'mkdir -p -m 700 "$SERVICE_DIR" && exec "$@"', "sh"];
const UNTIL_IT_PASSES = ["sh", "-c", 'until "$@"; do sleep 0.1; done', "sh"];

/** Starts the environment's services in order, each once the one before is ready. They end with the sandbox. */
export async function startServices(sandbox: Sandbox, manifest: Manifest, log?: Log): Promise<void> {
  for (const service of manifest.environment?.services ?? []) {
    await start(sandbox, manifest, service);
    log?.add("note", `The service ${service.name} is ready.`);
  }
}

async function start(sandbox: Sandbox, manifest: Manifest, service: Service): Promise<void> {
  const { name, argv, ready, timeout_seconds } = service;
  const env = { ...workloadEnv(manifest), SERVICE_DIR: `/home/worker/services/${name}` };
  const [output, checks] = [new Excerpt(2000), new Excerpt(500)];
  const running = runCommand(sandbox, manifest, {
    argv: [...IN_FRESH_FOLDER, ...argv],
    env,
    onText: output.add.bind(output),
  });
  const checking = runCommand(sandbox, manifest, {
    argv: [...UNTIL_IT_PASSES, ...ready],
    env,
    timeoutMs: timeout_seconds * 1000,
    onText: checks.add.bind(checks),
  }).then((code) =>
    code === 0
      ? undefined
      : `was not ready within ${String(timeout_seconds)} s (services.${name}.timeout_seconds).${lastLines(checks.end(), 1)}`,
  );
  // One that exits with 0 has gone into the background.
  const ended = running.then((code) => (code === 0 ? checking : `ended with exit code ${String(code)}.`));
  const failure = await Promise.race([checking, ended]);
  if (failure) {
    const hint = failure.includes("code 127") ? `\nIts program must be in the image that ${POLICY_FILE} names.` : "";
    const outcome = manifest.tree === manifest.snapshot.tree ? "setup_failed" : "service_failed";
    throw new Stop(outcome, `The service ${name} ${failure}${lastLines(output.end())}${hint}`);
  }
}
