import { isHidden, requiredProgram } from "../proto/gate.js";
import { viewsOf, type Manifest, type Trees } from "../proto/invocation.js";
import type { Backend } from "./backend.js";
import { Reporters } from "./junit/reporters.js";
import type { Lease } from "./lease.js";
import { Stop, tie, type Sandbox, type Volume } from "./sandbox/sandbox.js";
import { Sandboxes } from "./sandbox/sandboxes.js";
import { checkOut, workloadEnv } from "./workspace.js";

/** What a runner's invocations share. */
export interface Host {
  backend: Backend;
  sandboxes: Sandboxes;
  reporters: Reporters;
  spoolFolder: string;
  /** Told as soon as a worker or a gate has failed. */
  onFailure?: () => void;
}

export function hostOn(backend: Backend, spoolFolder: string): Host {
  return { backend, sandboxes: new Sandboxes(backend), reporters: new Reporters(), spoolFolder };
}

export interface Use<Kind = Manifest> {
  manifest: Kind;
  lease: Lease;
}

export interface Workspace extends Trees {
  sandbox: Sandbox;
  fingerprint: string;
  /** The gates' programs that it lacks. */
  missing: string[];
}

interface Filling {
  of: keyof Trees;
  hidden: boolean;
  agent?: Volume;
}

/** A sandbox on `image`, filled with one of the manifest's trees. It is destroyed when the lease ends, if not before. */
export function openSandbox(host: Host, use: Use, image: string, filling: Filling): Promise<Workspace> {
  return use.lease.timeline.time("sandbox", startAndFill(host, use, image, filling));
}

async function startAndFill(
  { sandboxes, backend }: Host,
  { manifest, lease }: Use,
  image: string,
  { of, hidden, agent }: Filling,
): Promise<Workspace> {
  const views = viewsOf(manifest);
  const source = hidden ? views.whole : views;
  if (!source || (manifest.gates.some(isHidden) && views.concealed === undefined)) {
    throw new Stop("sandbox_unavailable", "The control plane did not set the hidden gates' files apart. Upgrade it.");
  }
  const { sandbox, pack } = await backend.open(
    image,
    { manifest, lease },
    hidden ? "whole" : "workspace",
    async (layer) => {
      const taken = await sandboxes.take(layer, manifest, agent);
      tie(taken, lease.signal);
      return taken;
    },
  );
  const trees = { snapshot: source.snapshot, tree: source[of] };
  const programs = manifest.gates.flatMap((gate) => requiredProgram(gate) ?? []);
  const checkout = { ...trees, pack, programs, env: workloadEnv(manifest), observed: manifest.kind === "verifier" };
  const [checkedOut] = await Promise.all([checkOut(sandbox, checkout), sandbox.ready()]);
  return { sandbox, ...trees, ...checkedOut };
}
