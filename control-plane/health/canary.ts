import { formatTree } from "../../git/objects.js";
import { sha256 } from "../../proto/hash.js";
import type { CanaryRequest } from "../../proto/health.js";
import { EMPTY_TREE, type Snapshot } from "../../proto/snapshot.js";
import { Failure } from "../../proto/status.js";
import type { Brief } from "../../proto/task.js";
import { TaskInput } from "../../proto/task-spec.js";
import { clip } from "../../proto/text.js";
import { actorOf, type Principal } from "../auth/principal.js";
import { capsFor, payerOf } from "../budgets/caps.js";
import { activePauses, describePause } from "../gateway/pauses.js";
import { unfitness } from "../routing/fitness.js";
import { effortFor } from "../routing/limits.js";
import { chooseWorkers } from "../routing/workers.js";
import type { Services } from "../services.js";
import { openSnapshot, resolveBasis } from "../tasks/intake/basis.js";
import { newTaskId } from "../tasks/names.js";
import { accept } from "../tasks/submit.js";
import { changeTask } from "../tasks/transaction.js";
import { providerOf } from "./keys.js";
import { CANARY_GOAL, CANARY_RETRIES } from "./question.js";

// A canary is a task on an empty repository, so budgets, limits and the ledger hold for it as for any other. It cannot
// land, so no rule on routing or review does.

const REPOSITORY = { key: sha256("countersign canary"), name: "countersign-canary" };
/** Enough for a first one to build the worker image. */
export const CANARY_MINUTES = 15;

/** Returns its task's id. */
export async function sendCanary(services: Services, principal: Principal, request: CanaryRequest): Promise<string> {
  const { route: name, budget_usd } = request;
  const payer = payerOf(actorOf(principal), REPOSITORY.name, budget_usd);
  const parties = await partiesOf(services, name, capsFor(services.config, payer).length > 0);
  using opened = await openSnapshot(services, await emptySnapshot(services, principal), REPOSITORY.name);
  const { goal, gates } = TaskInput.parse({ goal: CANARY_GOAL, gates: [{ argv: ["true"] }] });
  const spec = {
    goal,
    gates,
    plan: null,
    allowed_paths: ["."],
    acceptance_criteria: [],
    constraints: [],
    out_of_scope: [],
  };
  const { basis } = await resolveBasis(services, opened, { spec, policy: opened.policy });
  const brief = {
    id: newTaskId(),
    ...basis,
    ...payer,
    ...parties,
    mode_reason: "it is a canary",
    purpose: "canary" as const,
    created_at: new Date().toISOString(),
    routing: {
      class: "trivial_edit" as const,
      complexity: "medium" as const,
      risk: "low" as const,
      private: false,
      delegate: true,
      reasons: [],
      ladder: parties.route ? [parties.route] : [],
      ahead: [],
      down: [],
      spent_attempts: 0,
      step_ups: 0,
    },
  };
  return await accept(services, { brief, instructions: "" });
}

/** The route as the task's worker, or if it has no agent as its reviewer. */
async function partiesOf(
  services: Services,
  name: string,
  budgeted: boolean,
): Promise<Pick<Brief, "mode" | "route" | "reviewer">> {
  const { config, db } = services;
  const configured = Object.hasOwn(config.routes, name) ? config.routes[name] : undefined;
  if (!configured) throw new Failure("needs_context", `Unknown route "${clip(name, 64)}".\nNext: countersign doctor`);
  const { agent, provider, model = "" } = configured;
  if (provider !== undefined) {
    providerOf(services, provider);
    const [pause] = await activePauses(db, provider);
    const next = `wait, or countersign admin resume ${provider}`;
    if (pause) throw new Failure("provider_unavailable", `Not sent: ${describePause(pause)}.\nNext: ${next}`);
  }
  // The one class that a free tier may serve too.
  const needs = { class: "long_read", budgeted } as const;
  const effort = { complexity: "medium", ceiling: config.max_effort } as const;
  if (!agent && provider !== undefined) {
    const failure = unfitness(services, configured, needs);
    if (failure) throw failure;
    const reviewer = { route: name, provider, model, effort: effortFor(name, configured.effort, effort).effort };
    return { mode: "max", reviewer };
  }
  const [route] = chooseWorkers(services, { named: name, needs, rule: () => undefined, effort }).ladder;
  return {
    mode: "lite",
    route: route && { ...route, provider_retries: Math.min(route.provider_retries, CANARY_RETRIES) },
  };
}

async function emptySnapshot({ db, repositories }: Services, { id: ownerId }: Principal): Promise<Snapshot> {
  await db.repository.createMany({ data: [{ ownerId, ...REPOSITORY }], skipDuplicates: true });
  const { id } = await db.repository.findFirstOrThrow({ where: { ownerId, key: REPOSITORY.key } });
  const tree = await repositories.addTree(id, { oid: EMPTY_TREE, objects: [formatTree(new Map())] });
  return { version: 1, repository: id, base_commit: null, tree, policy_tree: tree, lineage: [] };
}

/** One that no runner took would otherwise be sent, and paid for, whenever one came. */
export async function cancelLateCanaries(services: Services): Promise<void> {
  const late = await services.db.task.findMany({
    where: {
      state: { in: ["queued", "running"] },
      createdAt: { lt: new Date(Date.now() - CANARY_MINUTES * 60_000) },
      repository: { key: REPOSITORY.key },
    },
    select: { id: true },
  });
  for (const { id } of late) {
    await changeTask(services, id, async (change) => {
      const { invocation, reviewing, created_by } = change.task;
      if (invocation ?? reviewing) await change.dispatch({ type: "cancelled", by: created_by });
    });
  }
}
