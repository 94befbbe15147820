import type { Manifest } from "../../proto/invocation.js";
import { wantsAnswer } from "../../proto/kind.js";
import type { Task } from "../../proto/task.js";
import { isLed } from "../../proto/tree.js";
import { setupSettings } from "../registries/allowlist.js";
import type { Settings } from "../services.js";
import { writeBriefing, type Told } from "../tree/lead/briefing.js";
import { writePacket } from "./packet.js";

export function writeManifest(
  settings: Settings,
  task: Task,
  told: Told,
  { id, kind }: Pick<Manifest, "id" | "kind">,
): Manifest {
  const { config } = settings;
  const { snapshot, environment, delta, spec, verification } = task;
  const inputs = {
    version: versionFor(task),
    id,
    task: task.id,
    snapshot,
    tree: task.start_tree,
    gates: spec.gates,
    withheld: kind === "verifier" ? hiddenAbove(task) : task.withheld,
    limits: config.sandbox,
    environment,
    // Dependencies that set-up refused, or has not seen, are for no one but set-up to try.
    update: kind === "setup" || delta?.update?.locked ? delta?.update : undefined,
    setup: environment && setupSettings(config.setup),
  };
  if (kind === "worker") {
    if (!task.route?.agent) throw new Error(`task ${task.id} has no worker to start`);
    const route = { ...task.route, agent: task.route.agent };
    if (isLed(task)) {
      const leads = task.fanout?.lead?.spec ? "later" : "first";
      return { ...inputs, version: 6, kind, route, packet: writeBriefing(settings, task, told), leads };
    }
    return {
      ...inputs,
      kind,
      route,
      packet: writePacket(task, told.instructions),
      answers: wantsAnswer(task) || undefined,
    };
  }
  if (kind === "setup") return { ...inputs, kind };
  const outcome = verification?.gates.at(-1)?.on_snapshot;
  return { ...inputs, kind, on_snapshot: outcome && { gate: verification.gates.length - 1, outcome } };
}

/** A verifier has the private files. It lacks those that only an ancestor's gates may see. */
function hiddenAbove({ parent, withheld = [] }: Task): string[] | undefined {
  const hidden = parent?.bounds?.hidden.filter((pattern) => withheld.includes(pattern));
  return hidden?.length ? hidden : undefined;
}

function versionFor({ environment, delta, spec, policy, route, withheld, kind }: Task): Manifest["version"] {
  if (wantsAnswer({ kind })) return 5;
  if (withheld ?? (route?.protocol ?? "anthropic") !== "anthropic") return 4;
  if (spec.gates.some(({ hidden, junit }) => hidden ?? junit)) return 3;
  const extras = [
    policy.image,
    policy.setup,
    policy.services,
    environment?.steps[0],
    environment?.update,
    delta?.update,
  ];
  return extras.some(Boolean) || spec.gates.some(({ env }) => env) ? 2 : 1;
}
