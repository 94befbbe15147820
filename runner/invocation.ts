import type { InvocationResult, Outcome, WorkerManifest } from "../proto/invocation.js";
import { Failure, messageOf } from "../proto/status.js";
import { clip, listSome } from "../proto/text.js";
import { Environments } from "./environments/environments.js";
import { openSandbox, type Host, type Use } from "./host.js";
import type { Lease } from "./lease.js";
import { Unanswered } from "./sandbox/patience.js";
import { Stop, type Volume } from "./sandbox/sandbox.js";
import { startServices } from "./services.js";
import { untilAborted } from "./signals.js";
import { Verifier } from "./verifier.js";
import { work } from "./work.js";

/** One use of one sandbox. Every failure becomes an outcome. */
export async function invoke(host: Host, lease: Lease, shared: boolean): Promise<InvocationResult> {
  const result: InvocationResult = {
    version: 1,
    outcome: "completed",
    message: "",
    image: null,
    agent_version: null,
    gates: [],
  };
  try {
    const note = (message: string): void => {
      lease.log.add("note", message);
    };
    const run = async (): Promise<Partial<InvocationResult>> => {
      const [manifest, workerImage] = await Promise.all([lease.manifest(), host.backend.workerImage(note)]);
      const { environment, update } = manifest;
      lease.timeline.kind = manifest.kind;
      const environments = new Environments(host.backend, workerImage, { manifest, lease });
      if (manifest.kind === "setup") {
        return environment && update ? { image: await environments.lock(environment, update) } : {};
      }
      const image = await lease.timeline.time("environment", environments.ensure(update ?? environment?.update));
      result.image = image;
      if (manifest.kind === "verifier") return new Verifier(host, { manifest, lease }, environments).run(image);
      const { agent: name } = manifest.route;
      const agent =
        name === "command" ? undefined : await host.backend.agent(name, { worker: workerImage, sandbox: image }, note);
      result.agent_version = agent?.version ?? null;
      return runWorker(host, { manifest, lease }, image, agent?.volume);
    };
    const ending = await untilAborted(run(), lease.signal);
    return { ...result, ...ending };
  } catch (error) {
    return { ...result, outcome: outcomeOf(error, shared), message: clip(messageOf(error), 4000) };
  }
}

const SYMPTOMS: Outcome[] = ["agent_failed", "sandbox_unavailable", "setup_failed", "update_failed", "service_failed"];

/** Whether a full disk or a failing engine could have caused it. */
export function mayBeOurs({ outcome, gates }: InvocationResult): boolean {
  return SYMPTOMS.includes(outcome) || gates.some((gate) => gate.outcome !== "passed");
}

/** A failure that has no name of its own may be passing, so the sandbox counts as lost and is tried again. */
function outcomeOf(error: unknown, shared: boolean): Outcome {
  // Another runner's engine may answer. The only runner says what is wrong.
  if (error instanceof Unanswered && shared) return "sandbox_lost";
  if (error instanceof Stop) return error.outcome;
  return error instanceof Failure && error.status !== "transport_error" ? "sandbox_unavailable" : "sandbox_lost";
}

async function runWorker(
  host: Host,
  use: Use<WorkerManifest>,
  image: string,
  agent?: Volume,
): Promise<Partial<InvocationResult>> {
  const { manifest, lease } = use;
  const { sandbox, missing } = await openSandbox(host, use, image, { of: "tree", hidden: false, agent });
  // A lead can mend a gate of its own, once it is told.
  if (missing.length > 0 && manifest.leads !== "later") {
    throw new Stop("gate_missing", `A gate's program is not in the sandbox: ${listSome([...new Set(missing)])}.`);
  }
  await startServices(sandbox, manifest, lease.log).catch((error: unknown) => {
    // An earlier attempt may have broken the service, and only a worker can mend that.
    if (!(error instanceof Stop) || error.outcome !== "service_failed") throw error;
    lease.log.add("note", error.message);
  });
  if (!manifest.answers && !manifest.leads) host.sandboxes.startSpare(sandbox.image, manifest, lease.signal);
  return lease.timeline.time("agent", work(sandbox, manifest, lease, host.spoolFolder));
}
