import type { SubmitRequest } from "../../proto/api.js";
import { distinct } from "../../proto/distinct.js";
import { sha256 } from "../../proto/hash.js";
import { wantsAnswer } from "../../proto/kind.js";
import { heightOf, type Rung } from "../../proto/route.js";
import { Failure, refusal } from "../../proto/status.js";
import type { Brief } from "../../proto/task.js";
import { count } from "../../proto/text.js";
import { newSubtask, type Fanout, type Parentage, type Subtask } from "../../proto/tree.js";
import { capsOver } from "../budgets/caps.js";
import { resolveKind } from "../kinds/kinds.js";
import { unseenPatterns } from "../repos/hidden.js";
import type { Role } from "../routing/plan.js";
import { findNamed } from "../routing/workers.js";
import type { Services } from "../services.js";
import { openSnapshot } from "../tasks/intake/basis.js";
import { writeBrief, type Origin, type Place, type Resolved } from "../tasks/intake/brief.js";
import { TASK_ID_LENGTH } from "../tasks/names.js";
import { resolveSeat } from "./council/seat.js";
import { barBelow, boundsBelow, refuseAsLead, refuseBeyond, refuseIfDeepest, teamOf } from "./rank.js";

// Settles a task that may fan out, and each of its children, before anything is stored or spent.

interface Below extends Place {
  id?: string;
  parent?: Parentage;
  rung?: Rung;
}

export function routesIn(worker: string | undefined): string[] {
  return distinct(worker?.split(",").map((name) => name.trim()) ?? []);
}

export function fanOut({ spec, own_gates = [] }: Brief, strategy: Fanout["strategy"], subtasks: Subtask[]): Fanout {
  const given = { gates: own_gates, plan: spec.plan, acceptance_criteria: spec.acceptance_criteria };
  return { version: 1, strategy, subtasks, state: "idle", epoch: 0, given };
}

export async function resolveTree(
  services: Services,
  origin: Origin,
  request: SubmitRequest,
  place: Below = {},
): Promise<Resolved> {
  const { lead, attempts = 1, first_green, task, authored_tree, purpose } = request;
  const workers = routesIn(request.worker);
  const fans = lead !== undefined || attempts > 1;
  const faults = [
    lead !== undefined && attempts > 1 && "Give a lead or attempts, not both.",
    first_green && attempts === 1 && "--first-green is only for --attempts 2 or more.",
    lead === undefined &&
      workers.length > attempts &&
      `${count(workers.length, "worker")} are named, so give --attempts ${String(workers.length)} or a --lead.`,
    fans &&
      (authored_tree ?? purpose ?? wantsAnswer({ kind: resolveKind(services, task, false) })) &&
      "Only a change that workers write can have a lead or attempts.",
  ];
  const fault = faults.find(Boolean);
  if (fault) throw refusal(fault);
  if (fans) refuseIfDeepest(place);

  const team = fans ? workers.map((name) => findNamed(services, name)) : undefined;
  const role: Role = lead === undefined ? { team } : { team, led: true, namedBy: "--lead", among: undefined };
  const asked = { ...request, worker: lead ?? workers[0] };
  const resolved = await writeBrief(services, origin, asked, { ...place, role: { ...place.role, ...role } });
  const brief = { ...resolved.brief, id: place.id ?? resolved.brief.id, parent: place.parent };
  if (lead !== undefined) return { ...resolved, brief: withLead(services, brief, workers) };
  if (attempts === 1) return { ...resolved, brief };

  const candidates = Array.from({ length: attempts }, (_, index) => {
    const staffing = { worker: workers[index % workers.length], rung: place.rung };
    return newSubtask({ ...task, ...staffing, name: `attempt-${String(index + 1)}`, after: [] });
  });
  brief.fanout = { ...fanOut(brief, "best_of", candidates), first_green };
  const children = await resolveChildren(services, origin, brief, candidates);
  // Whichever wins, its route is then the task's.
  const routes = [brief, ...children.map((child) => child.brief)].flatMap(({ routing }) => routing.ladder);
  const ladder = routes.filter((route, index) => routes.findIndex(({ name }) => name === route.name) === index);
  return { ...resolved, brief: { ...brief, routing: { ...brief.routing, ladder } }, children };
}

function withLead(services: Services, brief: Resolved["brief"], workers: string[]): Resolved["brief"] {
  const { config, configPath } = services;
  if (brief.route) refuseAsLead(brief.route, brief.spec.allowed_paths);
  const inherited = brief.parent?.bounds?.workers;
  const leading = { workers: inherited, fixed: false, turns: 0, outcome: "nothing", idle: false } as const;
  const led = { ...brief, fanout: { ...fanOut(brief, "lead", []), lead: leading } };
  const bar = barBelow(config, led);
  for (const name of workers) {
    const why = bar(findNamed(services, name));
    if (why) throw refusal(`The route "${name}" cannot work under this lead: ${why}.`);
  }
  if (workers.length > 0) led.fanout.lead = { ...leading, workers };
  if (teamOf(config, led).length > 0) return led;
  throw refusal(
    `The lead, ${String(brief.route?.name)}, has no route on a lower rung that it may delegate to.\nNext: add one under routes in ${configPath}, or give it the work with --worker`,
  );
}

/** Each as it would start now. A refusal names its subtask. */
export async function resolveChildren(
  services: Services,
  origin: Origin,
  parent: Brief,
  subtasks: Subtask[],
): Promise<Resolved[]> {
  const children: Resolved[] = [];
  for (const subtask of subtasks) {
    children.push(await naming(subtask.input, () => resolveChild(services, origin, parent, subtask)));
  }
  return children;
}

export async function naming<T>({ name }: { name: string }, work: () => T | Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    throw new Failure(error.status, `The task "${name}" cannot start. ${error.message}`, { entry: name });
  }
}

/** The same for every try, so that a server which dies in between starts no child twice. */
function childId({ id }: Pick<Brief, "id">, { input, round }: Subtask): string {
  return sha256(`${id} ${input.name} ${String(round)}`).slice(0, TASK_ID_LENGTH);
}

/** On its parent's snapshot. `origin` is the parent's. */
export async function resolveChild(
  services: Services,
  origin: Origin,
  parent: Brief,
  subtask: Subtask,
): Promise<Resolved> {
  const council = parent.fanout?.council;
  if (council) return resolveSeat(services, origin, parent, { id: childId(parent, subtask), council, subtask });
  const { input, round, repository, messages } = subtask;
  const { name, rung, worker, lead, attempts, first_green, budget_usd, ...task } = input;
  const { fanout, spec } = parent;
  const part = fanout?.strategy !== "separate";
  const answers = wantsAnswer({ kind: resolveKind(services, task, false) });
  refuseBeyond(parent, input, answers);
  const own = {
    ...task,
    allowed_paths: task.allowed_paths ?? (answers ? undefined : spec.allowed_paths),
    constraints: distinct([...spec.constraints, ...task.constraints]),
    out_of_scope: distinct([...spec.out_of_scope, ...task.out_of_scope]),
    risk: task.risk ?? (fanout?.strategy === "lead" ? spec.risk : undefined),
  };
  const bounds = part ? boundsBelow(parent, own.allowed_paths) : undefined;
  const above = [...(parent.parent?.above ?? []), parent.id];
  const place: Below = {
    id: childId(parent, subtask),
    parent: { above, name, round, on: [], told: messages.length, bounds },
    rung,
    role: { among: choicesOf(services, bounds?.workers, rung), namedBy: "its subtask" },
    budgeted: (await capsOver(services.db, services.config, parent)).length > 0,
  };
  if (part) {
    place.role = { ...place.role, whole: parent, bar: barBelow(services.config, parent) };
    place.unseen = unseenPatterns(parent);
  }
  using elsewhere = repository && (await openSnapshot(services, repository.snapshot, repository.name));
  const from = elsewhere ? { ...origin, name: repository.name, opened: elsewhere } : origin;
  const staffing = { worker, lead, attempts, first_green, budget_usd, mode: fanout?.mode, reviewer: fanout?.reviewer };
  return await resolveTree(services, from, { task: own, snapshot: from.opened.snapshot, ...staffing }, place);
}

function choicesOf({ config, configPath }: Services, workers: string[] | undefined, rung?: Rung): Role["among"] {
  if (!workers && !rung) return undefined;
  const value = Object.entries(config.routes)
    .filter(([name, route]) => route.agent && (!rung || route.rung === rung) && (workers?.includes(name) ?? true))
    .sort(([, a], [, b]) => heightOf(a) - heightOf(b))
    .map(([name]) => name);
  if (value.length > 0) return { value, source: rung ? `its subtask's rung` : "the caller's list of workers" };
  throw refusal(`No route that it may use is on the ${String(rung)} rung. See routes in ${configPath}.`);
}
