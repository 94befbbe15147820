// What users do: submit a task, see it through, and remember what they were told.
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { git } from "../../../scripts/lib/installation.mjs";
import { script } from "../../support/deployments.js";
import type { Project } from "../../support/git-server.js";
import type { Fleet } from "./fleet.js";
import { MODELS } from "./provider.js";
import type { Random } from "./random.js";

const PATIENCE_MS = 5 * 60_000;
const POLL_MS = 1000;

/**
 * `decline` tries to push with no approval, and then cancels. `abandon` cancels while it runs. `red` never passes its
 * gate, and `stopped` is ended by a limit.
 */
export type Fate = "push" | "apply" | "decline" | "abandon" | "red" | "stopped";

export interface Plan {
  fate?: Fate;
  mode?: "lite" | "max";
  /** Shell commands to run ahead of the worker's own, and of the gate's. */
  work?: string;
  gate?: string;
  /** Its worker also rewrites README.md. */
  edit?: boolean;
  repository?: Repository;
  /** Awaited once the task waits for its approval, and once it has that. */
  beforeApproval?: () => unknown;
  beforeLanding?: (job: Job) => unknown;
}

export interface Job extends Plan {
  /** Its idempotency key, the file that it adds, and what the provider knows it by. */
  name: string;
  id?: string;
  /** The binding that its user approved. */
  approved?: string;
  checkout?: string;
  /** What its user saw that should not have happened. */
  surprise?: string;
  /** Whether the invariants have been checked for it. */
  judged?: boolean;
  /** Never rejects. */
  done: Promise<void>;
}

export interface Repository {
  name: string;
  project: Project;
  snapshot: object;
}

export function randomPlan(random: Random): Plan {
  const shares = { push: 30, apply: 3, decline: 55, abandon: 10, red: 2 };
  const fates = Object.entries(shares).flatMap(([fate, share]) => Array<Fate>(share).fill(fate as Fate));
  return { fate: random.pick(fates), mode: random.next() < 0.25 ? "max" : "lite" };
}

export class Users {
  readonly jobs: Job[] = [];
  readonly repositories: Repository[] = [];

  constructor(private readonly fleet: Fleet) {}

  /** The first is the one that jobs use by default. */
  async register(files = {}) {
    const { forge } = this.fleet;
    const name = `project-${this.repositories.length + 1}`;
    const project = forge.create(name, { "README.md": "A sample\n", ...files });
    // The remote's own record of each time that a branch moved.
    project.git("config", "core.logAllRefUpdates", "always");
    await this.must("/remotes", { url: project.url, credential: { token: forge.token } });
    const { snapshot } = await this.must(`/remotes/${name}/snapshots`, {});
    this.repositories.push({ name, project, snapshot });
    return this.repositories.at(-1);
  }

  start(plan: Plan = {}): Job {
    const name = `job-${this.jobs.length + 1}`;
    const job = { fate: "push", mode: "lite", repository: this.repositories[0], ...plan, name } as Job;
    this.jobs.push(job);
    job.done = this.follow(job).catch((error) => void (job.surprise = error.message));
    return job;
  }

  async finish() {
    await Promise.all(this.jobs.map(({ done }) => done));
  }

  private async follow(job: Job) {
    const { id } = await this.must("/tasks", submission(job), { "idempotency-key": job.name });
    job.id = id;
    const path = `/tasks/${id}`;
    if (job.fate === "abandon") {
      await persist(
        () => this.must(path),
        ({ state, phase }) => state !== "queued" && phase !== "plan_check",
      );
      await sleep((Number(job.name.slice(4)) % 7) * 400);
      return void (await this.must(`${path}/cancel`, {}));
    }
    const { binding, waiting_for, message } = await this.atRest(id);
    if (job.fate === "red" || job.fate === "stopped") return;
    if (waiting_for !== "approval") throw new Error(`it came to rest with no approval to give: ${message}`);
    await job.beforeApproval?.();
    if (job.fate === "decline") {
      if ((await this.ask(`${path}/push`, {})).http === 200) throw new Error("it was pushed with no approval");
      return void (await this.must(`${path}/cancel`, {}));
    }
    job.approved = binding;
    await this.must(`${path}/approve`, { binding });
    const approved = await this.atRest(id);
    if (approved.waiting_for !== "apply") throw new Error(`its approval did not hold: ${approved.message}`);
    if (job.fate === "apply") {
      job.checkout = mkdtempSync(join(this.fleet.caller.folder, "clone-"));
      git(job.checkout, "clone", "--quiet", job.repository.project.bare, ".");
    }
    await job.beforeLanding?.(job);
    await (job.fate === "push" ? this.must(`${path}/push`, {}) : this.apply(job));
  }

  private async apply({ id, checkout }: Job) {
    const applied = await persist(
      () => this.fleet.caller.json(["apply", id], { cwd: checkout }),
      ({ status }) => status !== "transport_error",
    );
    if (applied.code !== 0) throw new Error(`apply said: ${applied.message}`);
  }

  private atRest(id: string) {
    return persist(
      () => this.must(`/tasks/${id}`),
      ({ state }) => state === "waiting" || state === "ended",
    );
  }

  /** Repeats a request that got no answer, or an answer that says to. */
  ask(path: string, body?: object, headers?: object) {
    return persist(
      () => this.fleet.request(path, body, headers).catch((error) => ({ http: 599, message: error.message })),
      ({ http }) => http < 500 && http !== 429,
    );
  }

  async must(path: string, body?: object, headers?: object) {
    const reply = await this.ask(path, body, headers);
    if (reply.http !== 200) throw new Error(`${path} gave HTTP ${reply.http}: ${reply.message}`);
    return reply;
  }
}

async function persist(attempt, isFinal) {
  for (const deadline = Date.now() + PATIENCE_MS; ; await sleep(POLL_MS)) {
    const reply = await attempt();
    if (isFinal(reply)) return reply;
    if (Date.now() > deadline) throw new Error(`it is stuck: ${reply.message}`);
  }
}

export function submission({ name, fate, mode, edit, work = ":", gate = ":", repository }: Job) {
  const question = { model: MODELS.worker, max_tokens: 64, stream: true, messages: [{ role: "user", content: name }] };
  // Like the real agents, it repeats a call that breaks, and gives up after a few.
  const call = `curl -fsS --retry 3 --retry-all-errors -o /tmp/reply "$ANTHROPIC_BASE_URL/v1/messages" -d '${JSON.stringify(question)}'`;
  const source = [
    work,
    call,
    edit ? "echo changed >README.md" : ":",
    `echo ${name} >${name}.txt`,
    `echo wrote ${name}`,
  ].join("\n");
  const check = `${gate}; ${fate === "red" ? "false" : `cp ${name}.txt /tmp/copy && grep -qx ${name} /tmp/copy`}`;
  return {
    task: {
      goal: `Add ${name}.txt\n${script(source)}`,
      plan: "Write the file.",
      gates: [{ argv: ["sh", "-ec", check] }],
    },
    snapshot: repository.snapshot,
    mode,
  };
}
