import type { ObjectReader } from "../../../git/objects.js";
import { shortName } from "../../../proto/access.js";
import { MAX_GATES, type Gate } from "../../../proto/gate.js";
import { POLICY_FILE } from "../../../proto/policy.js";
import type { Snapshot } from "../../../proto/snapshot.js";
import { Failure } from "../../../proto/status.js";
import type { Basis } from "../../../proto/task.js";
import { planEnvironment } from "../../environments/plan.js";
import { readConventions, type Conventions } from "../../repos/conventions.js";
import { unseenPatterns } from "../../repos/hidden.js";
import { conceal, wholeView } from "../../repos/views.js";
import { combineLimits, serverLimits, type Limits } from "../../routing/limits.js";
import type { Services } from "../../services.js";
import { hidingTaskFiles, inRunningOrder, narrowPatterns, requireHiddenPaths } from "./hidden-gates.js";

/** A snapshot, with what its repository and the server ask of work on it. */
export interface Opened extends Disposable, Omit<Conventions, "limits"> {
  snapshot: Snapshot;
  objects: ObjectReader;
  limits: Limits;
}

export async function openSnapshot(
  { repositories, config }: Services,
  snapshot: Snapshot,
  name: string,
): Promise<Opened> {
  const { repository, tree, policy_tree, lineage } = snapshot;
  const objects = (await repositories.open(repository, [tree, policy_tree, ...lineage.slice(0, 1)])).objects();
  const dispose = objects[Symbol.dispose].bind(objects);
  try {
    const conventions = await readConventions(objects, snapshot, config);
    const limits = combineLimits([serverLimits(config, shortName(name)), ...conventions.limits]);
    return { ...conventions, limits, snapshot, objects, [Symbol.dispose]: dispose };
  } catch (error) {
    dispose();
    throw error;
  }
}

/** Adds what the snapshot's repository asks for to a spec that has only the caller's own gates. */
export async function resolveBasis(
  services: Services,
  opened: Opened,
  { spec: own, policy, withheld }: Pick<Basis, "spec" | "policy" | "withheld">,
  { laterGates = [], gateless = false }: { laterGates?: Gate[]; gateless?: boolean } = {},
): Promise<{ basis: Basis; instructions: string }> {
  const { repositories } = services;
  const { snapshot, objects } = opened;
  const { repository, tree, policy_tree } = snapshot;
  const gates = inRunningOrder([...policy.gates, ...(await hidingTaskFiles(objects, tree, own.gates))]);
  // A lead on the fleet writes them before any worker starts.
  if (gates.length === 0 && !gateless) {
    throw new Failure(
      "needs_context",
      `The task has no gate, so nothing could show that it works. Add one, such as --gate 'npm test', or commit gates in ${POLICY_FILE}.`,
    );
  }
  if (gates.length > MAX_GATES) {
    throw new Failure(
      "needs_context",
      `With those in ${POLICY_FILE}, the task has more than ${String(MAX_GATES)} gates.`,
    );
  }
  const whole = await wholeView(services, snapshot, tree);
  await requireHiddenPaths(objects, whole, gates);
  const guarded = [...policy.protect, ...gates.flatMap(({ hidden = [] }) => hidden), ...(withheld ?? [])];
  const notes = [...opened.notes, ...(await narrowPatterns(objects, whole, guarded))];

  // The tasks above this one in a stack share its environment, which must not hold their hidden files either.
  const allGates = [...gates, ...(await hidingTaskFiles(objects, tree, laterGates))];
  const secrets = { spec: { gates: allGates }, withheld };
  const seen = async (oid: string): Promise<string> => (await conceal(services, snapshot, oid, secrets)).tree;
  const trees = { source: await seen(whole), policy: await seen(policy_tree) };
  const planned = await planEnvironment({ repositories, repository, objects }, trees, policy, allGates);
  const { environment } = planned;
  // An instruction file can be hidden, or be a link to a hidden file.
  const { instructions } =
    unseenPatterns(secrets).length > 0
      ? await readConventions(objects, { ...snapshot, tree: await seen(tree) })
      : opened;
  return {
    basis: { spec: { ...own, gates }, policy, snapshot, environment, withheld, notes: [...notes, ...planned.notes] },
    instructions,
  };
}
