import type { RefreshRequest } from "../../proto/api.js";
import { unite } from "../../proto/demands.js";
import { isHidden, type Gate } from "../../proto/gate.js";
import { canonicalJson } from "../../proto/hash.js";
import { fromRaw } from "../../proto/path.js";
import type { Snapshot } from "../../proto/snapshot.js";
import { Failure } from "../../proto/status.js";
import { Basis, type Task } from "../../proto/task.js";
import { actorOf, type Principal } from "../auth/principal.js";
import { failureFor } from "../endings.js";
import { loadCurrentDelta, storeDelta } from "../evidence/deltas.js";
import { sealAndAudit } from "../evidence/sealing.js";
import { admitSnapshot } from "../repos/access.js";
import { unseenMatcher } from "../repos/hidden.js";
import { conceal } from "../repos/views.js";
import { memberOf } from "../review/members.js";
import { withDemands, withRules } from "../routing/plan.js";
import type { Settled } from "../routing/rules.js";
import type { Services } from "../services.js";
import { isAudited } from "./binding.js";
import { openSnapshot, resolveBasis } from "./intake/basis.js";
import { hidingTaskFiles, inRunningOrder } from "./intake/hidden-gates.js";
import * as explain from "./lifecycle/explain.js";
import { canRefresh } from "./lifecycle/refreshing.js";
import { findSeenTask, findTask } from "./lookup.js";
import { nextName } from "./names.js";
import { changeTask } from "./transaction.js";

/** Replays a task's delta on a new snapshot. Returns the task's id. After a conflict it throws, and the task is as it was. */
export async function refresh(
  services: Services,
  principal: Principal,
  prefix: string,
  request: RefreshRequest,
): Promise<string> {
  const task = await findTask(services.db, prefix);
  const { id, delta: earlier } = task;
  if (!earlier || !canRefresh(task)) throw failureFor(explain.cannotRefresh(task), { id });
  const { basis, instructions } =
    "on" in request
      ? {
          basis: await stacked(services, task, await findSeenTask(services.db, principal, request.on)),
          instructions: undefined,
        }
      : await rebased(
          services,
          task,
          (await admitSnapshot(services, principal, request.snapshot)).snapshot,
          await Promise.all(request.under.map((each) => findSeenTask(services.db, principal, each))),
        );
  const unmoved = canonicalJson(Basis.parse(task)) === canonicalJson(basis);
  if (unmoved && task.binding && !task.conflict) return id;

  const replays = await loadCurrentDelta(services.db, task);
  const trees = { base: replays.snapshot_tree, ours: basis.snapshot.tree, theirs: replays.result_tree };
  const merge = await (await services.repositories.open(basis.snapshot.repository, Object.values(trees))).merge(trees);
  // Set-up writes a lock file again, which is better than any merge of one.
  const locks = merge.conflicts.map(({ path }) => path).filter((path) => earlier.update?.regenerated.includes(path));
  const conflicts = merge.conflicts.filter(({ path }) => !locks.includes(path));
  const changes = merge.changes.filter(({ path }) => !locks.includes(fromRaw(path)));
  if (changes.length === 0 && conflicts.length === 0) throw failureFor(explain.alreadyThere(task), { id });
  const covered = changes.map(({ path }) => fromRaw(path)).filter(unseenMatcher(basis));
  if (covered.length > 0) throw failureFor(explain.nowHidden(task, covered), { id });
  const sealed = await sealAndAudit(services, basis, changes, {
    earlier,
    derived: true,
    replays,
    resolving: [...(task.resolving ?? []), ...conflicts],
  });

  const after = await changeTask(services, id, async (change) => {
    const delta = await storeDelta(change, nextName(change.task), sealed);
    const steering = { by: actorOf(principal), member_of: memberOf(principal, task) };
    await change.dispatch({ type: "refreshed", replaces: earlier.invocation, basis, delta, conflicts, ...steering });
    if (instructions !== undefined) await change.tx.task.updateMany({ where: { id }, data: { instructions } });
    return change.task;
  });
  if (after?.conflict) {
    const ending = explain.conflicted(after, conflicts);
    throw failureFor(ending, { id, conflicts, paths: conflicts.map(({ path }) => path) });
  }
  return id;
}

async function rebased(
  services: Services,
  task: Task,
  snapshot: Snapshot,
  above: Task[],
): Promise<{ basis: Basis; instructions: string }> {
  requireSameRepository(task, snapshot);
  using opened = await openSnapshot(services, snapshot, task.repository_name);
  const { private: paths } = opened.limits;
  const withheld = task.routing?.private || paths.length === 0 ? undefined : paths;
  if (withheld?.includes(".")) {
    const message = `The repository is now private, and task ${task.id} was routed before that.\nNext: start the task again`;
    throw new Failure("needs_context", message, { id: task.id });
  }
  const spec = { ...task.spec, gates: ownGates(task) };
  const policy = withRules(withDemands(services.config, opened.policy, settled(task)), task.fanout?.needs?.review);
  return await resolveBasis(services, opened, { spec, policy, withheld }, { laterGates: above.flatMap(ownGates) });
}

/** The task on top of `below`. It runs that one's gates too, so the top of a stack is checked by every gate in it. */
async function stacked(services: Services, task: Task, below: Task): Promise<Basis> {
  requireSameRepository(task, below.snapshot);
  const { id, delta, snapshot, policy, environment, spec, stacked_on = [] } = below;
  if (!delta || !isAudited(below) || [id, ...stacked_on].includes(task.id)) {
    throw new Failure(
      "needs_context",
      `Task ${task.id} cannot be stacked on ${id}, which has no audited change below it.`,
    );
  }
  // Its change or its environment may hold what this task's models must not see.
  const seesMore = below.routing?.private || task.withheld?.some((path) => !below.withheld?.includes(path));
  if (seesMore && !task.routing?.private) {
    const message = `Task ${task.id} cannot be stacked on ${id}, which could see private files.\nNext: land ${id} first`;
    throw new Failure("needs_context", message, { id: task.id });
  }
  const own = ownGates(task).some(isHidden) ? await hiddenOn(services, task, below) : ownGates(task);
  return {
    spec: { ...task.spec, gates: inRunningOrder([...spec.gates, ...own]) },
    // The task below may be older than a rule, and must not carry this one past it.
    policy: withDemands(services.config, { ...policy, ...unite([policy, task.policy]) }, settled(task)),
    withheld: task.routing?.private ? undefined : below.withheld,
    snapshot: { ...snapshot, tree: delta.result_tree },
    // What is below has not been approved, so set-up treats it as it treats any delta.
    environment: environment && { ...environment, update: delta.update ?? environment.update },
    notes: below.notes,
    stacked_on: [...stacked_on, id],
  };
}

/** The task's own gates, provided that the environment of `below` was made without what they hide. */
async function hiddenOn(services: Services, task: Task, { id, snapshot, environment }: Task): Promise<Gate[]> {
  using objects = (await services.repositories.open(snapshot.repository, [snapshot.tree])).objects();
  const gates = await hidingTaskFiles(objects, snapshot.tree, ownGates(task));
  const source = environment?.origin.tree;
  if (source === undefined || (await conceal(services, snapshot, source, { spec: { gates } })).tree === source) {
    return gates;
  }
  throw new Failure(
    "needs_context",
    `Task ${task.id} cannot be stacked on ${id}, whose environment may hold its hidden files.\nNext: countersign refresh ${id} ${task.id}`,
    { id: task.id },
  );
}

function settled({ routing, kind }: Task): Settled | undefined {
  return routing && { ...routing, kind };
}

function requireSameRepository(task: Task, { repository }: Snapshot): void {
  if (repository === task.snapshot.repository) return;
  throw new Failure(
    "needs_context",
    `Task ${task.id} belongs to ${task.repository_name}, and can be refreshed only there, by whoever started it.`,
    { id: task.id },
  );
}

/** A task from before `own_gates` was stored has them only mixed with its repository's. */
export function ownGates({ own_gates, spec, policy }: Task): Gate[] {
  return own_gates ?? spec.gates.filter((gate) => !policy.gates.map(canonicalJson).includes(canonicalJson(gate)));
}
