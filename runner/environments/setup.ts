import type { SetupStep } from "../../proto/environment.js";
import { describeGate } from "../../proto/gate.js";
import type { Manifest, Outcome } from "../../proto/invocation.js";
import { POLICY_FILE } from "../../proto/policy.js";
import { lastLines } from "../../proto/text.js";
import type { Backend } from "../backend.js";
import type { Use } from "../host.js";
import type { Lease } from "../lease.js";
import { Excerpt } from "../output.js";
import { runCommand } from "../run-command.js";
import { Stop, tie, type Sandbox } from "../sandbox/sandbox.js";
import { checkOut, settle, whatWasMissing, workloadEnv } from "../workspace.js";
import { proxyEnv, RegistryProxy } from "./registry-proxy.js";

/** Emptied before the container is saved. */
const SCRATCH = "/tmp/countersign-setup";

const DOWNLOAD_CACHES = { npm_config_cache: `${SCRATCH}/npm`, PIP_NO_CACHE_DIR: "1", UV_CACHE_DIR: `${SCRATCH}/uv` };

/** On top of each installer's own flag, and for any installer that one of them starts. */
const NO_SCRIPTS = { npm_config_ignore_scripts: "true", npm_config_git: "false", PIP_ONLY_BINARY: ":all:" };

export interface Job {
  inputs: string;
  steps: SetupStep[];
  /** Present for a private environment, whose dependencies nobody has reviewed. */
  locks?: string[];
}

/** One set-up container: the only kind whose pipe reaches registries. */
export class Setup implements AsyncDisposable {
  private constructor(
    readonly sandbox: Sandbox,
    readonly proxy: RegistryProxy,
    private readonly manifest: Manifest,
    private readonly lease: Lease,
  ) {}

  static async start(backend: Backend, image: string, { manifest, lease }: Use): Promise<Setup> {
    const { Authority } = await import("./authority.js");
    const proxy = new RegistryProxy(lease, await Authority.shared());
    const sandbox = await backend.start({ image, limits: manifest.limits, role: "setup" });
    tie(sandbox, lease.signal);
    sandbox.serve("/registry", proxy.accept);
    await sandbox.ready();
    return new Setup(sandbox, proxy, manifest, lease);
  }

  get timeoutSeconds(): number {
    return this.manifest.setup?.timeout_seconds ?? 0;
  }

  /** Returns the lock files as a capture, and a note for each toolchain whose steps were passed over. */
  async install({ inputs, steps, locks }: Job): Promise<{ capture: Buffer; notes: string[] }> {
    const { sandbox, manifest, lease } = this;
    const env = {
      ...DOWNLOAD_CACHES,
      ...workloadEnv(manifest, { online: true }),
      ...proxyEnv(`${SCRATCH}/ca.pem`),
      npm_config_userconfig: `${SCRATCH}/npmrc`,
      ...(locks ? NO_SCRIPTS : {}),
    };
    const programs = steps.flatMap(({ needs }) => needs?.program ?? []);
    const pack = await lease.inputs(inputs);
    const { missing } = await checkOut(sandbox, { snapshot: inputs, tree: inputs, pack, programs, env });
    const lacking = steps.flatMap(({ needs }) => (needs && missing.includes(needs.program) ? [needs] : []));
    const notes = lacking.map(
      (needs) =>
        `The image has no ${needs.program}, which ${needs.for} needs. In ${POLICY_FILE}, name an image that has it, or say setup: false.`,
    );
    const fatal = notes[lacking.findIndex(({ required }) => required)];
    if (fatal) throw new Stop("setup_failed", fatal);

    await this.writeSettings();
    const deadline = Date.now() + this.timeoutSeconds * 1000;
    for (const step of steps.filter(({ needs }) => !missing.includes(needs?.program ?? ""))) {
      await this.run(step, env, deadline, locks ? "update_failed" : "setup_failed");
    }
    return { capture: await settle(sandbox, inputs, locks ?? []), notes: [...new Set(notes)] };
  }

  /** The failure of something that used the proxy, with whatever the proxy knows of its cause. */
  failure(what: string, output: Excerpt, otherwise: Outcome, hint = ""): Stop {
    const problems = this.proxy.seen();
    const causes = problems.map(({ message }) => `\n${message}`).join("");
    const outcome = problems.some(({ kind }) => kind === "unreachable")
      ? "sandbox_unavailable"
      : problems.length > 0
        ? "setup_failed"
        : otherwise;
    return new Stop(outcome, `${what}${lastLines(output.end(), causes ? 8 : 15)}${causes || hint}`);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.sandbox.destroy();
  }

  private async writeSettings(): Promise<void> {
    const scopes = Object.entries(this.manifest.setup?.scopes ?? {}).map(
      ([scope, url]) => `${scope}:registry=${url}\n`,
    );
    const script = `mkdir ${SCRATCH} && printf %s "$1" >${SCRATCH}/ca.pem && printf %s "$2" >${SCRATCH}/npmrc`;
    const argv = ["/bin/sh", "-c", script, "sh", this.proxy.authority.pem, scopes.join("")];
    const exitCode = await this.sandbox.exec({ argv, as: "worker", onOutput: () => undefined });
    if (exitCode !== 0) throw new Stop("setup_failed", "Set-up cannot write to /tmp in this image.");
  }

  private async run(step: SetupStep, env: Record<string, string>, deadline: number, blame: Outcome): Promise<void> {
    const { log } = this.lease;
    const output = new Excerpt(4000);
    log.add("action", describeGate(step));
    const exitCode = await runCommand(this.sandbox, this.manifest, {
      ...step,
      env,
      timeoutMs: deadline - Date.now(),
      onText(text) {
        output.add(text);
        log.add("output", text);
      },
    });
    log.endSection();
    if (exitCode === 0) return;
    const what = `The set-up command \`${describeGate(step)}\``;
    if (exitCode === null) {
      throw this.failure(
        `${what} ran past ${String(this.timeoutSeconds)} s (setup.timeout_seconds).`,
        output,
        "setup_failed",
      );
    }
    if (await this.sandbox.ranOutOfMemory(exitCode)) {
      throw new Stop("limit_exceeded", `${what} ran out of memory (the limit is sandbox.memory_mb).`);
    }
    const missing = whatWasMissing(exitCode, output.text());
    const optional = step.needs?.required === false ? " If the gates do not need it, say setup: false." : "";
    const hint =
      blame === "setup_failed"
        ? `\nSet-up sees only its input files. If it needs more, list them under setup.inputs in ${POLICY_FILE}.${optional}`
        : "";
    throw this.failure(
      `${what} failed${missing ? `: ${missing}` : ` with exit code ${String(exitCode)}`}.`,
      output,
      blame,
      hint,
    );
  }
}
