import { requiredProgram } from "../proto/gate.js";
import { viewsOf, type InvocationResult, type Manifest, type Outcome } from "../proto/invocation.js";
import { Failure, messageOf } from "../proto/status.js";
import { clip, listSome } from "../proto/text.js";
import type { Layers } from "./environments/layers.js";
import type { WorkerImage } from "./environments/worker-image.js";
import type { Lease } from "./lease.js";
import { Stop } from "./sandbox/sandbox.js";
import type { Sandboxes } from "./sandbox/sandboxes.js";
import { untilAborted } from "./signals.js";
import { verify } from "./verify.js";
import { work } from "./work.js";
import { checkOut } from "./workspace.js";

export interface Host {
  sandboxes: Sandboxes;
  image: WorkerImage;
  layers: Layers;
  spoolFolder: string;
}

/** One use of one sandbox. Every failure becomes an outcome. */
export async function invoke(host: Host, lease: Lease): Promise<InvocationResult> {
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
    const [manifest, image] = await untilAborted(
      Promise.all([lease.manifest(), host.image.ensure(note)]),
      lease.signal,
    );
    result.image = image;
    if (manifest.kind === "worker") result.agent_version = host.image.agentVersion(manifest.route.agent);
    return { ...result, ...(await untilAborted(inSandbox(host, manifest, image, lease), lease.signal)) };
  } catch (error) {
    return { ...result, outcome: outcomeOf(error), message: clip(messageOf(error), 4000) };
  }
}

/** A failure that has no name of its own may be passing, so the sandbox counts as lost and is tried again. */
function outcomeOf(error: unknown): Outcome {
  if (error instanceof Stop) return error.outcome;
  return error instanceof Failure && error.status !== "transport_error" ? "sandbox_unavailable" : "sandbox_lost";
}

async function inSandbox(
  { sandboxes, layers, spoolFolder }: Host,
  manifest: Manifest,
  workerImage: string,
  lease: Lease,
): Promise<Partial<InvocationResult>> {
  const { sandbox, pack } = await layers.open(workerImage, manifest, lease, async (image) => {
    const taken = await sandboxes.take(image, manifest);
    taken.tieTo(lease.signal);
    return taken;
  });
  try {
    const programs = manifest.gates.flatMap((gate) => requiredProgram(gate) ?? []);
    const [{ fingerprint, missing }] = await Promise.all([
      checkOut(sandbox, { ...viewsOf(manifest), pack, programs }),
      sandbox.ready(),
    ]);
    if (manifest.kind === "verifier") return { gates: await verify(sandbox, manifest, fingerprint, lease.log) };
    if (missing.length > 0) {
      throw new Stop("gate_missing", `A gate's program is not in the sandbox: ${listSome([...new Set(missing)])}.`);
    }
    sandboxes.startSpare(sandbox.image, manifest, lease.signal);
    return await work(sandbox, manifest, lease, spoolFolder);
  } finally {
    void sandbox.destroy();
  }
}
