import { join, quote } from "shlex";
import { distinct } from "../../proto/distinct.js";
import { isHidden, MAX_GATES, type Gate } from "../../proto/gate.js";
import { canonicalJson } from "../../proto/hash.js";
import { Risk } from "../../proto/review.js";
import { Failure } from "../../proto/status.js";
import type { Task } from "../../proto/task.js";
import { bullets, listSome } from "../../proto/text.js";
import { isLed, type Fanout, type Needs, type Subtask } from "../../proto/tree.js";
import { withRules } from "../routing/plan.js";
import type { Services } from "../services.js";
import { resolveBasis, type Opened } from "../tasks/intake/basis.js";
import type { Respec } from "../tasks/lifecycle/fanning.js";

// The spec of a task whose change is its children's, combined.

/** Linux takes 128 KiB in one argument. */
const MAX_SCRIPT_BYTES = 100_000;
const LONGEST_GATE_SECONDS = 4 * 3600;

type Plan = Pick<Fanout, "strategy" | "given" | "subtasks" | "lead" | "needs">;

/** The whole runs every part's gates too, which is what catches two that pass alone and fail together. */
export function wholeGates({ given, subtasks, lead, needs }: Plan, repository: Gate[]): Gate[] {
  const own = distinct([...given.gates, ...(lead?.spec?.gates ?? [])]);
  const asked = subtasks.flatMap(({ input, dropped, reads }) => ((dropped ?? reads) ? [] : input.gates));
  const all = distinct([...own, ...asked, ...(needs?.gates ?? [])]);
  if (repository.length + all.length <= MAX_GATES) return all;
  const parts = all.slice(own.length);
  return [...own, inOneGate(parts.filter((gate) => !isHidden(gate))), ...parts.filter(isHidden)];
}

function inOneGate(gates: Gate[]): Gate {
  const lines = gates.map(({ argv, cwd, env = {} }) => {
    const command = join(["env", ...Object.entries(env).map((pair) => pair.join("=")), ...argv]);
    return `(cd ${quote(`./${cwd}`)} && ${command}) || { echo ${quote(`This failed: ${join(argv)}`)}; exit 1; }`;
  });
  const script = ["# The gates of its subtasks", ...lines].join("\n");
  if (Buffer.byteLength(script) > MAX_SCRIPT_BYTES) {
    const message = "Together, the tasks' own gates are too long to run again on the combined change.";
    throw new Failure("needs_context", `${message}\nNext: give them one gate in common, or add --separate`);
  }
  const seconds = gates.reduce((sum, gate) => sum + gate.timeout_seconds, 1);
  return { argv: ["sh", "-c", script], cwd: ".", timeout_seconds: Math.min(seconds, LONGEST_GATE_SECONDS) };
}

export function describeSubtasks(subtasks: Subtask[]): string {
  const live = subtasks.filter(({ dropped }) => !dropped);
  return bullets(
    live.map(({ input: { name, goal, plan, acceptance_criteria, allowed_paths, after } }) =>
      [
        `${name}: ${goal}`,
        plan,
        acceptance_criteria.length > 0 && `Criteria:\n${bullets(acceptance_criteria)}`,
        allowed_paths && `In: ${listSome(allowed_paths)}`,
        after.length > 0 && `After: ${listSome(after)}`,
      ]
        .filter(Boolean)
        .join("\n"),
    ),
  );
}

export function wholePlan({ strategy, given, subtasks, lead }: Plan): string | null {
  const own = strategy === "lead" ? lead?.spec?.plan : `It is all of these tasks:\n\n${describeSubtasks(subtasks)}`;
  return [given.plan, own].filter(Boolean).join("\n\n") || null;
}

export function highest(risks: (Risk | undefined)[]): Risk | undefined {
  return Risk.options.findLast((risk) => risks.includes(risk));
}

/** What these children need, which a lead below may have added to. Undefined if the whole has all of that. */
export function unmetNeeds({ fanout, policy, spec, own_gates = [] }: Task, children: Task[]): Needs | undefined {
  if (!fanout) return undefined;
  const needs = {
    gates: distinct(children.flatMap((child) => (isLed(child) ? (child.own_gates ?? []) : []))),
    review: distinct([...(fanout.needs?.review ?? []), ...children.flatMap((child) => child.policy.review ?? [])]),
    risk: highest(children.map((child) => child.spec.risk)),
  };
  const wanted = [wholeGates({ ...fanout, needs }, policy.gates), withRules(policy, needs.review).review ?? []];
  const same = canonicalJson(wanted) === canonicalJson([own_gates, policy.review ?? []]);
  return same && highest([spec.risk, needs.risk]) === spec.risk ? undefined : needs;
}

/** The task's spec, policy and environment, once its subtasks or its lead's spec are as in `plan`. */
export async function respec(services: Services, opened: Opened, task: Task, plan: Plan): Promise<Respec> {
  const { withheld } = task;
  const policy = withRules(task.policy, plan.needs?.review);
  const own_gates = wholeGates(plan, policy.gates);
  const acceptance_criteria = distinct([
    ...plan.given.acceptance_criteria,
    ...(plan.lead?.spec?.acceptance_criteria ?? []),
  ]);
  const risk = highest([task.spec.risk, plan.needs?.risk]);
  const spec = { ...task.spec, plan: wholePlan(plan), acceptance_criteria, risk, gates: own_gates };
  const { basis } = await resolveBasis(
    services,
    opened,
    { spec, policy, withheld },
    { gateless: plan.strategy === "batch" },
  );
  return { basis: isStacked(task) ? { ...basis, environment: task.environment } : basis, own_gates };
}

/** Its snapshot holds changes that nobody has approved, so no environment may be made from that. */
export function isStacked({ stacked_on }: Task): boolean {
  return Boolean(stacked_on?.length);
}
