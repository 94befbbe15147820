import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Bus } from "../proto/bus/bus.js";
import type { Endpoint } from "../proto/client.js";
import type { ServerConfig } from "../proto/config.js";
import { messageOf } from "../proto/status.js";
import type { Telemetry } from "../proto/telemetry/telemetry.js";
import { count } from "../proto/text.js";
import { openBackend } from "./backend.js";
import { CheckIns } from "./check-ins.js";
import { claimUntilDraining } from "./claims.js";
import { Condition } from "./condition.js";
import { ControlPlane } from "./control-plane.js";
import { hostOn, type Host } from "./host.js";
import { invoke } from "./invocation.js";
import type { Lease } from "./lease.js";
import { answerRollCalls } from "./roll-calls.js";
import { watch } from "./telemetry/watch.js";

const REAP_MS = 30_000;
const GOODBYE_MS = 3000;

export interface RunnerOptions {
  /** The runner's own folder. The caller holds its lock. */
  folder: string;
  settings: ServerConfig["runner"];
  bus: Bus;
  endpoint: Endpoint;
  telemetry: Telemetry;
  /** Aborting it removes the runner's sandboxes. Their work is queued again. */
  stopping: AbortSignal;
  /** Aborting it lets the work in hand finish, and then stops the runner. */
  draining?: AbortSignal;
  /** True when other runners could take the work, so that this one should claim none while its engine is down. */
  shared?: boolean;
  /** Called once the control plane has accepted the runner. */
  onReady?: () => void;
}

/** Claims and runs invocations until it is drained or stopped. Rejects if the control plane refuses it. */
export async function runRunner({
  folder,
  settings,
  bus,
  endpoint,
  telemetry,
  stopping: asked,
  draining = new AbortController().signal,
  shared = false,
  onReady,
}: RunnerOptions): Promise<void> {
  const refused = new AbortController();
  const stopping = AbortSignal.any([asked, refused.signal]);
  const ending = AbortSignal.any([stopping, draining]);
  setMaxListeners(0, stopping);
  const spoolFolder = join(folder, "spool");
  rmSync(spoolFolder, { recursive: true, force: true });
  mkdirSync(spoolFolder, { recursive: true, mode: 0o700 });
  const holder = { instance: instanceId(folder), boot: randomUUID() };
  const backend = await openBackend(settings, folder, holder.instance);
  const host = hostOn(backend, spoolFolder);
  const plane = new ControlPlane(bus, endpoint);
  const condition = new Condition(backend, settings, shared, draining);
  const checkIns = new CheckIns(plane, holder, condition);

  // With no engine there is nothing to reap, and each task says what is wrong.
  const reap = (): Promise<void> => backend.reap().catch(() => undefined);
  const reaper = setInterval(() => void reap(), REAP_MS);
  using _answering = answerRollCalls(bus, holder.instance, backend);
  const running = new Set<Promise<void>>();
  try {
    const run = await watch(telemetry, { checkIns, condition, running }, (lease) => runLease(host, lease, condition));
    void reap();
    await checkIns.hello(ending);
    await plane.checkUrl(ending);
    checkIns.keepUp(draining, stopping).catch(refused.abort.bind(refused));
    onReady?.();
    await claimUntilDraining({ plane, holder, checkIns, run, running, draining, stopping });
    if (running.size > 0 && !stopping.aborted) {
      console.error(
        `Draining, with ${count(running.size, "invocation")} to finish. Another SIGTERM hands the work back.`,
      );
    }
    await Promise.all(running);
  } catch (error) {
    if (asked.aborted || (draining.aborted && !refused.signal.aborted)) return;
    refused.abort(error);
    throw refused.signal.reason;
  } finally {
    clearInterval(reaper);
    await Promise.all(running);
    refused.abort();
    await backend.close();
    // If this is not heard, the leases expire.
    await plane.ask({ type: "goodbye", ...holder }, AbortSignal.timeout(GOODBYE_MS)).catch(() => undefined);
  }
}

async function runLease(host: Host, lease: Lease, condition: Condition): Promise<void> {
  try {
    await lease.finish(await condition.judge((onFailure) => invoke({ ...host, onFailure }, lease)));
  } catch (error) {
    if (!lease.signal.aborted) {
      console.error(`The result of ${lease.timeline.invocation} could not be reported: ${messageOf(error)}`);
    }
  } finally {
    lease.end();
  }
}

/** Outlives the process, so that a restarted runner knows its own containers and leases. */
function instanceId(folder: string): string {
  const file = join(folder, "instance");
  if (!existsSync(file)) {
    writeFileSync(`${file}.new`, randomUUID(), { flush: true });
    renameSync(`${file}.new`, file);
  }
  return readFileSync(file, "utf8").trim();
}
