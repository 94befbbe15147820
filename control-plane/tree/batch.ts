import type { SubmitRequest } from "../../proto/api.js";
import { distinct } from "../../proto/distinct.js";
import { wantsAnswer } from "../../proto/kind.js";
import { Failure } from "../../proto/status.js";
import type { Brief } from "../../proto/task.js";
import type { Fanout, Subtask, SubtaskInput } from "../../proto/tree.js";
import { payerOf } from "../budgets/caps.js";
import { resolveKind } from "../kinds/kinds.js";
import { assess } from "../routing/plan.js";
import { findNamed } from "../routing/workers.js";
import type { Services } from "../services.js";
import { writeBrief, type Origin, type Resolved } from "../tasks/intake/brief.js";
import { newTaskId } from "../tasks/names.js";
import { naming, resolveChildren, routesIn } from "./resolve.js";
import { inDependencyOrder } from "./schedule.js";
import { highest, wholeGates, wholePlan } from "./whole.js";

// A batch is one task, whose children are the tasks that its caller listed.

/** Every task is resolved here, so that none runs unless all can. */
export async function resolveBatch(
  services: Services,
  origin: Origin,
  request: SubmitRequest,
  listed: Subtask[],
): Promise<Resolved> {
  const { task, batch, authored_tree, attached, against, purpose } = request;
  if (authored_tree ?? attached ?? against ?? purpose) {
    throw new Failure("needs_context", "A batch takes no change of your own, no attachment and no diff.");
  }
  const subtasks = await Promise.all(
    inDependencyOrder(listed).map((subtask) =>
      naming(subtask.input, () => {
        const input = withDefaults(subtask.input, request);
        for (const name of routesOf(input)) findNamed(services, name);
        return { ...subtask, input, reads: wantsAnswer({ kind: resolveKind(services, input, false) }) };
      }),
    ),
  );
  const separate = batch?.separate === true || subtasks.some(({ repository, reads }) => repository ?? reads);
  const gates = batch?.final_gates ?? [];
  if (separate && gates.length > 0) {
    throw new Failure("needs_context", "These tasks are not combined, so final_gates would have nothing to run on.");
  }
  const fanout: Fanout = {
    version: 1,
    strategy: separate ? "separate" : "batch",
    subtasks,
    state: "idle",
    epoch: 0,
    given: { gates, plan: task.plan ?? null, acceptance_criteria: task.acceptance_criteria },
    ...(separate && { mode: request.mode, reviewer: request.reviewer }),
  };
  const root = separate ? coverOf(origin, request, fanout) : await resolveWhole(services, origin, request, fanout);
  const children = await resolveChildren(services, origin, root.brief, subtasks);
  const [first] = children;
  if (!first) throw new Error("a batch has no task");
  // What the reviewer or the caller may ask of the combined change goes to the first task's routes.
  const { route, routing } = first.brief;
  const own = root.brief.routing ?? { ...routing, private: false };
  const { ladder, ahead } = routing;
  return { ...root, brief: { ...root.brief, route, routing: { ...own, ladder, ahead, reasons: [] } }, children };
}

type Root = Pick<Resolved, "instructions"> & { brief: Brief };

function routesOf({ worker, lead }: SubtaskInput): string[] {
  return [...routesIn(worker), ...(lead === undefined ? [] : [lead])];
}

/** What the request says holds for each task that does not say otherwise, and its gates are added to theirs. */
function withDefaults(input: SubtaskInput, { task, worker, lead, attempts, first_green }: SubmitRequest): SubtaskInput {
  const staffed = input.worker ?? input.lead ?? input.rung;
  return {
    ...(staffed === undefined && { worker, lead }),
    ...((input.lead ?? input.attempts) === undefined && { attempts, first_green }),
    ...Object.fromEntries(
      (["kind", "schema", "from", "allowed_paths", "risk", "class", "complexity", "effort", "private"] as const).map(
        (key) => [key, task[key]],
      ),
    ),
    ...(JSON.parse(JSON.stringify(input)) as SubtaskInput),
    plan: [task.plan, input.plan].filter(Boolean).join("\n\n") || undefined,
    acceptance_criteria: distinct([...task.acceptance_criteria, ...input.acceptance_criteria]),
    risks: task.risks ? distinct([...task.risks, ...(input.risks ?? [])]) : input.risks,
    gates: distinct([...task.gates, ...input.gates]),
  };
}

/** It gets the strictest review that any of its tasks would get alone. */
async function resolveWhole(services: Services, origin: Origin, request: SubmitRequest, fanout: Fanout): Promise<Root> {
  const inputs = fanout.subtasks.map(({ input }) => input);
  const { policy, limits, snapshot } = origin.opened;
  const gateless = policy.gates.length === 0 && inputs.find(({ gates, lead }) => gates.length === 0 && !lead);
  if (gateless) {
    const message = `The task "${gateless.name}" has no gate, so nothing could show that it works.\nNext: add gates to it or to the batch`;
    throw new Failure("needs_context", message, { entry: gateless.name });
  }
  const alone = inputs.map((task) => {
    const asked = { task, snapshot, worker: task.lead ?? task.worker };
    return assess(services.config, { request: asked, kind: resolveKind(services, task, false), policy, limits });
  });
  const review = distinct(alone.flatMap((each) => each.policy.review ?? []));
  const scopes = inputs.flatMap(({ allowed_paths = ["."] }) => allowed_paths);
  const task = {
    ...request.task,
    from: undefined,
    plan: wholePlan(fanout) ?? undefined,
    allowed_paths: request.task.allowed_paths ?? (scopes.includes(".") ? ["."] : scopes),
    gates: wholeGates(fanout, policy.gates),
    private: alone.some(({ facts }) => facts.private),
    risk: highest(alone.map(({ leastRisk }) => leastRisk?.value)),
    class: (alone.find(({ facts }) => facts.class === "must_be_right") ?? alone[0])?.facts.class,
  };
  const team = distinct(inputs.flatMap(routesOf)).map((name) => findNamed(services, name));
  const worker = routesIn(request.worker ?? inputs[0]?.worker)[0];
  const role = { team, review, gateless: true };
  const { brief, instructions } = await writeBrief(services, origin, { ...request, task, worker }, { role });
  return { brief: { ...brief, fanout: { ...fanout, needs: { gates: [], review } } }, instructions };
}

/** Separate tasks need only something to hold them together. It has no work, and so no gates and no reviewer. */
function coverOf(origin: Origin, { task, budget_usd }: SubmitRequest, fanout: Fanout): Root {
  const { goal, constraints, out_of_scope, allowed_paths = ["."] } = task;
  const brief: Brief = {
    id: newTaskId(),
    spec: { goal, plan: null, allowed_paths, acceptance_criteria: [], constraints, out_of_scope, gates: [] },
    policy: { gates: [], protect: [] },
    snapshot: origin.opened.snapshot,
    mode: "lite",
    mode_reason: "each of its tasks is approved by itself",
    ...payerOf(origin.lead, origin.name, budget_usd),
    created_at: new Date().toISOString(),
    fanout,
  };
  return { brief, instructions: "" };
}
