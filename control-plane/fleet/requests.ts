import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import type { RequestHandler } from "../../proto/bus/bus.js";
import { RequestEnvelope, type RunnerAbout, type RunnerReply, type RunnerRequest } from "../../proto/bus/messages.js";
import type { InvocationResult } from "../../proto/invocation.js";
import { packageVersion } from "../../proto/package.js";
import type { Principal } from "../auth/principal.js";
import { authenticate } from "../auth/tokens.js";
import { explainLastCall } from "../gateway/failures.js";
import { findDependence } from "../review/independence.js";
import type { Services } from "../services.js";
import { hasAgent } from "../tasks/lifecycle/move.js";
import { closeInvocation, closeOpenCalls } from "../tasks/transaction.js";
import { identifyLead } from "../tree/lead/identity.js";
import { claim } from "./claim.js";
import { renew, StaleLease, takeBack, withLease, type Lease } from "./leases.js";
import { storeLog } from "./logs.js";
import { announceQueued } from "./offers.js";
import { explainRefusal, markSeen, markStopped } from "./presence.js";

const OK = { version: 1, type: "ok" } as const;
/** Well within the time for which a runner waits for a reply. */
const DRAINED_REST_MS = 2000;
const DEFERRED_MS = 250;

/** What every release's messages have. */
const Signed = z.object({ token: z.string() });

/** Every reply is sent after its transaction has committed. */
export function answerRunners(services: Services): RequestHandler {
  return async (message) => {
    const envelope = RequestEnvelope.safeParse(message).data;
    const token = Signed.safeParse(message).data?.token ?? "";
    try {
      const runner = await authenticate(services.db, token);
      if (!envelope) return refuseUnreadable(runner);
      if (runner?.kind === "runner") return await answer(services, runner, envelope.request);
      return { version: 1, type: "refused", message: await explainRefusal(services.db, token) };
    } catch (error) {
      if (error instanceof StaleLease) return { version: 1, type: "stale" };
      if (!services.stopping.aborted) {
        services.log.error({ err: error }, `a runner's ${envelope?.request.type ?? "message"} failed`);
      }
      return { version: 1, type: "retry" };
    }
  };
}

function refuseUnreadable(runner: Principal | undefined): RunnerReply {
  const whose = runner?.kind === "runner" ? `the messages of the runner ${runner.name}` : "this runner's messages";
  const message = `The control plane, release ${packageVersion()}, cannot read ${whose}.\nNext: run the same release on both`;
  return { version: 1, type: "refused", message };
}

function withinMemory({ config }: Services, about: RunnerAbout): RunnerAbout {
  const room = about.memory_capped ? Math.floor((about.memory_mb ?? 0) / config.sandbox.memory_mb) : Infinity;
  return { ...about, slots: Math.min(about.slots, room) };
}

async function answer(services: Services, runner: Principal, request: RunnerRequest): Promise<RunnerReply> {
  if (request.type === "hello" || request.type === "goodbye") {
    const restarted = request.type === "hello";
    const runnerBoot = restarted ? { not: request.boot } : request.boot;
    const where = { state: "leased", runnerId: runner.id, runnerInstance: request.instance, runnerBoot };
    const held = await services.db.invocation.findMany({ where, select: { id: true, taskId: true } });
    if (request.type === "goodbye") {
      await takeBack(services, held, { type: "released" });
      await markStopped(services.db, runner.id, request.instance);
      return OK;
    }
    await takeBack(services, held, { type: "lost", reason: "its runner restarted", with_runner: true });
    const about = request.about && withinMemory(services, request.about);
    await markSeen(services.db, runner, { ...request, about });
    return { ...OK, slots: about?.slots };
  }
  const lease = { id: request.lease, runner };
  switch (request.type) {
    case "claim": {
      const { invocation, deferred } = await claim(services, lease, request);
      if (invocation) {
        // This may be a late copy of a claim that found nothing, whose reply nobody waits for.
        services.bus.signal("wanted", lease.id);
        return { version: 1, type: "claimed", invocation, lease_seconds: services.config.fleet.lease_seconds };
      }
      if (deferred) return { ...OK, again_ms: DEFERRED_MS };
      if ((await markSeen(services.db, runner, request)).drained) {
        // It took an announcement that another runner needs. The late reply keeps it from taking that one again.
        await announceQueued(services);
        await sleep(DRAINED_REST_MS, undefined, { signal: services.stopping });
      }
      return OK;
    }
    case "heartbeat":
      await renew(services, lease);
      return OK;
    case "log":
      await storeLog(services, lease, request);
      return OK;
    case "result":
      await finish(services, lease, request.result).catch(async (error: unknown) => {
        const where = { lease: lease.id, runnerId: runner.id, result: { not: null } };
        const repeated = error instanceof StaleLease && (await services.db.invocation.count({ where })) > 0;
        if (!repeated) throw error;
      });
      return OK;
  }
}

function finish(services: Services, lease: Lease, result: InvocationResult): Promise<void> {
  return withLease(services, lease, async (change, invocation) => {
    const { tx, task } = change;
    await closeInvocation(tx, invocation, result);
    if (result.outcome === "sandbox_lost") return change.dispatch({ type: "lost", invocation, reason: result.message });
    const metered = hasAgent(task) && task.route?.provider !== undefined;
    const failedCall = metered ? await explainLastCall(services, tx, task, invocation) : null;
    if (metered) await closeOpenCalls(tx, task.id);
    const dependence = metered ? await findDependence(services, tx, task) : undefined;
    const lead = task.fanout?.lead?.outcome === "approves" ? await identifyLead(services, tx, task) : undefined;
    return change.dispatch({ type: "finished", invocation, result, failedCall, dependence, lead });
  });
}
