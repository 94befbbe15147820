import type { InvocationResult, Outcome, WorkerManifest } from "../proto/invocation.js";
import { untilAborted } from "../proto/signals.js";
import { Failure, messageOf } from "../proto/status.js";
import { clip, listSome } from "../proto/text.js";
import { Environments } from "./environments/environments.js";
import { openSandbox, type Host, type Use } from "./host.js";
import type { Lease } from "./lease.js";
import { Stop, type Volume } from "./sandbox/sandbox.js";
import { startServices } from "./services.js";
import { Verifier } from "./verifier.js";
import { work } from "./work.js";

export interface Invoked {
  result: InvocationResult;
  /** What cut it short, if anything did. */
  error?: unknown;
}

/** One use of one sandbox. Every failure becomes an outcome. */
export async function invoke(host: Host, lease: Lease): Promise<Invoked> {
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
    return { result: { ...result, ...ending } };
  } catch (error) {
    return { result: { ...result, outcome: outcomeOf(error), message: clip(messageOf(error), 4000) }, error };
  }
}

/** A failure that has no name of its own may be passing, so the sandbox counts as lost and is tried again. */
function outcomeOf(error: unknown): Outcome {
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
  return lease.timeline.time("agent", work(sandbox, manifest, lease, host));
}
