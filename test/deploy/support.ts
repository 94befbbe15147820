// What the tests of Compose and Helm share. Each installation is in a network namespace, and so are its users.
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { CLI, Installation } from "../../scripts/lib/installation.mjs";
import { HOLD, script, SCRIPT_ROUTE } from "../support/deployments.js";
import { read } from "../support/files.js";
import { output } from "../support/namespaces.js";

export const ROOT = join(import.meta.dirname, "../..");
export const KEY = "dummy-provider-key";
const PASSPHRASE = "a passphrase for the tests";
/** install.sh builds them. */
export const IMAGES = {
  service: "localhost/countersign-test:1",
  next: "localhost/countersign-test:2",
  postgres: "localhost/countersign-test-postgres:1",
  nats: "localhost/countersign-test-nats:1",
};

export const NEXT_RELEASE = `${JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8")).version}+next`;

/** The first shell block under a heading of the manual, so that the tests run what an operator would paste. */
export function commandsIn(page: string, heading: string) {
  const [, section] = readFileSync(join(ROOT, "docs", page), "utf8").split(new RegExp(`^#+ ${heading}\n`, "m"));
  return /```sh\n(.*?)```/s.exec(section)[1];
}

/** Runs `source` in an installation's network, as an operator who has exported the backups' passphrase. */
export const runShell = (prefix: string[], cwd: string, source: string) =>
  output([...prefix, "env", `COUNTERSIGN_BACKUP_PASSPHRASE=${PASSPHRASE}`, "bash", "-ec", source], "", { cwd });

export function serverConfig(providerUrl: string) {
  return {
    providers: { scripted: { protocol: "anthropic", base_url: providerUrl, key_env: "TEST_KEY" } },
    routes: { script: SCRIPT_ROUTE, haiku: { agent: "claude-code", provider: "scripted", model: "claude-haiku-4-5" } },
    default_worker: "script",
  };
}

/** Someone with the CLI and a token. `prefix` puts a command in the installation's network. */
export class User extends Installation {
  constructor(
    private readonly prefix: string[],
    url: string,
    token: string,
  ) {
    super({ env: { COUNTERSIGN_URL: url, COUNTERSIGN_TOKEN: token } });
  }

  spawn(args, { cwd = this.folder, env = {} } = {}) {
    const [program, ...rest] = [...this.prefix, process.execPath, CLI, ...args];
    return spawn(program, rest, { cwd, env: { ...this.env, ...env }, stdio: ["ignore", "pipe", "pipe"] });
  }

  async ok(args, cwd?) {
    const reply = await this.json(args, { cwd });
    expect(reply, reply.message).toMatchObject({ code: 0 });
    return reply;
  }

  async runner(name) {
    return (await this.ok(["admin", "runner", "list"])).runners.find((runner) => runner.name === name);
  }

  async signingKey() {
    const { stdout } = await this.cli(["admin", "key", "show"]);
    expect(stdout).toMatch(/\w{16}/);
    return stdout;
  }

  /** A task that writes "new" to a.txt in a repository of its own, and whose gate checks that. */
  async start(goal, ...flags) {
    const repo = this.repository({ "a.txt": "old\n" });
    const { id } = await this.ok(["run", goal, "--gate", "grep -q new a.txt", "--detach", ...flags], repo);
    return { id, repo };
  }

  startScript(first = "true") {
    return this.start(script(`${first}; echo new >a.txt`));
  }

  /** Its worker runs until /tmp/go exists in its sandbox. */
  async startHeld() {
    const task = await this.startScript(HOLD);
    await expect.poll(() => this.starts(task)).toBe(1);
    return task;
  }

  /** How many times a held task's worker has started. */
  async starts({ id }) {
    return (await this.cli(["logs", id])).stdout.match(/^started$/gm)?.length ?? 0;
  }

  async approve({ id }) {
    const task = await this.ok(["wait", id]);
    expect(task).toMatchObject({ waiting_for: "approval" });
    await this.ok(["approve", id, "--binding", task.binding]);
    return task;
  }

  async apply({ id, repo }) {
    expect(read(repo, "a.txt")).toBe("old\n");
    await this.ok(["apply", id], repo);
    expect(read(repo, "a.txt")).toBe("new\n");
  }

  async land(task) {
    const shown = await this.approve(task);
    await this.apply(task);
    return shown;
  }

  async landWithClaudeCode(provider) {
    const steps = [{ tool: "Bash", input: { command: "echo new > a.txt" } }, { text: "I changed a.txt." }];
    provider.script = ({ turn }) => steps[turn];
    const task = await this.land(await this.start("Renew a.txt", "--worker", "haiku"));
    expect(task.cost_usd).toBeGreaterThan(0);
    expect(provider.calls.at(-1).headers["x-api-key"]).toBe(KEY);
  }
}
