import { describeOnSnapshot, requiredProgram, type GateRecord } from "../proto/gate.js";
import {
  viewsOf,
  type InvocationResult,
  type Manifest,
  type Outcome,
  type VerifierManifest,
  type WorkerManifest,
} from "../proto/invocation.js";
import { Failure, messageOf } from "../proto/status.js";
import { clip, listSome } from "../proto/text.js";
import type { ImageCache } from "./environments/cache.js";
import { Environments } from "./environments/environments.js";
import type { Layers } from "./environments/layers.js";
import type { WorkerImage } from "./environments/worker-image.js";
import type { Lease } from "./lease.js";
import type { DockerSandbox } from "./sandbox/docker-sandbox.js";
import type { Engine } from "./sandbox/engine.js";
import { Stop } from "./sandbox/sandbox.js";
import type { Sandboxes } from "./sandbox/sandboxes.js";
import { startServices } from "./services.js";
import { untilAborted } from "./signals.js";
import { tryGates, verify } from "./verify.js";
import { work } from "./work.js";
import { checkOut, workloadEnv } from "./workspace.js";

interface Use<Kind = Manifest> {
  manifest: Kind;
  lease: Lease;
}

export interface Host {
  engine: Engine;
  cache: ImageCache;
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
    const run = async (): Promise<Partial<InvocationResult>> => {
      const [manifest, workerImage] = await Promise.all([lease.manifest(), host.image.ensure(note)]);
      const { environment, update } = manifest;
      const environments = new Environments(host.engine, host.cache, workerImage, { manifest, lease });
      if (manifest.kind === "setup") {
        return environment && update ? { image: await environments.lock(environment, update) } : {};
      }
      const image = await environments.ensure(update ?? environment?.update);
      result.image = image;
      if (manifest.kind === "verifier") return runVerifier(host, { manifest, lease }, image, environments);
      result.agent_version = host.image.agentVersion(manifest.route.agent);
      return runWorker(host, { manifest, lease }, image);
    };
    const ending = await untilAborted(run(), lease.signal);
    return { ...result, ...ending };
  } catch (error) {
    return { ...result, outcome: outcomeOf(error), message: clip(messageOf(error), 4000) };
  }
}

/** A failure that has no name of its own may be passing, so the sandbox counts as lost and is tried again. */
function outcomeOf(error: unknown): Outcome {
  if (error instanceof Stop) return error.outcome;
  return error instanceof Failure && error.status !== "transport_error" ? "sandbox_unavailable" : "sandbox_lost";
}

/** A sandbox on `image` whose workspace holds `tree`. It is destroyed when the lease ends, if not before. */
async function openSandbox(
  { sandboxes, layers }: Host,
  { manifest, lease }: Use,
  image: string,
  tree: string,
): Promise<{ sandbox: DockerSandbox; fingerprint: string; missing: string[] }> {
  const { sandbox, pack } = await layers.open(image, manifest, lease, async (layer) => {
    const taken = await sandboxes.take(layer, manifest);
    taken.tieTo(lease.signal);
    return taken;
  });
  const programs = manifest.gates.flatMap((gate) => requiredProgram(gate) ?? []);
  const checkout = { snapshot: viewsOf(manifest).snapshot, tree, pack, programs, env: workloadEnv(manifest) };
  const [checkedOut] = await Promise.all([checkOut(sandbox, checkout), sandbox.ready()]);
  return { sandbox, ...checkedOut };
}

async function runWorker(host: Host, use: Use<WorkerManifest>, image: string): Promise<Partial<InvocationResult>> {
  const { manifest, lease } = use;
  const { sandbox, missing } = await openSandbox(host, use, image, viewsOf(manifest).tree);
  if (missing.length > 0) {
    throw new Stop("gate_missing", `A gate's program is not in the sandbox: ${listSome([...new Set(missing)])}.`);
  }
  await startServices(sandbox, manifest, lease.log).catch((error: unknown) => {
    // An earlier attempt may have broken the service, and only a worker can mend that.
    if (!(error instanceof Stop) || error.outcome !== "service_failed") throw error;
    lease.log.add("note", error.message);
  });
  host.sandboxes.startSpare(sandbox.image, manifest, lease.signal);
  return work(sandbox, manifest, lease, host.spoolFolder);
}

async function runVerifier(
  host: Host,
  use: Use<VerifierManifest>,
  image: string,
  environments: Environments,
): Promise<Partial<InvocationResult>> {
  const { manifest, lease } = use;
  const { sandbox, fingerprint } = await openSandbox(host, use, image, viewsOf(manifest).tree);
  await startServices(sandbox, manifest, lease.log);
  const gates = await verify(sandbox, manifest, fingerprint, lease.log);
  void sandbox.destroy();
  const red = gates.at(-1);
  if (!red || red.outcome === "passed") return { gates };

  const onSnapshot = async (): Promise<GateRecord["outcome"]> => {
    lease.log.add("note", "Trying that gate on the untouched snapshot.");
    const before = await environments.ensure(manifest.environment?.update);
    const untouched = await openSandbox(host, use, before, viewsOf(manifest).snapshot);
    await startServices(untouched.sandbox, manifest);
    return tryGates(untouched.sandbox, manifest, untouched.fingerprint, manifest.gates.slice(0, gates.length));
  };
  const known = manifest.on_snapshot?.gate === gates.length - 1 ? manifest.on_snapshot.outcome : undefined;
  // The verdict on the delta stands without it.
  red.on_snapshot = known ?? (await onSnapshot().catch(() => undefined));
  lease.log.add("note", describeOnSnapshot(red).trim());
  return { gates };
}
