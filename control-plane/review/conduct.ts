import type { Review, Reviewer, ReviewOrder } from "../../proto/review.js";
import type { RouteConfig } from "../../proto/route.js";
import { causeOf, Failure } from "../../proto/status.js";
import type { Task } from "../../proto/task.js";
import { failureOf } from "../answers/call.js";
import { answerPacket } from "../answers/review.js";
import { failureFor, type Ending } from "../endings.js";
import { loadCurrentDelta } from "../evidence/deltas.js";
import { ask } from "../gateway/ask.js";
import { askCanary } from "../health/question.js";
import { fingerprintOf } from "../routing/identity.js";
import type { Services } from "../services.js";
import type { Reviewed } from "../tasks/lifecycle/reviewing.js";
import { findDependence, identifyReviewer } from "./independence.js";
import { finalPacket, planPacket, type ReviewPacket } from "./packet.js";
import { readVerdict } from "./verdict.js";

/** Lines of surrounding code. Only these shrink to make a packet fit; the change itself is never cut. */
const CONTEXTS = [80, 25, 8];

/** Asks the reviewer. Whatever is not a valid verdict from an independent model comes back with no decision. */
export async function conduct(
  services: Services,
  task: Task,
  order: ReviewOrder,
  signal: AbortSignal,
): Promise<Reviewed> {
  let fingerprint: string | null = null;
  const reviewOf = (verdict: Pick<Review, "decision" | "message" | "requested_changes">): Review => ({
    ...order,
    ...verdict,
    fingerprint,
    at: new Date().toISOString(),
  });
  try {
    const { id } = task;
    const reviewer = withLimits(services, task.reviewer);
    const asker = { taskId: id, invocation: order.id, route: reviewer, signal };
    if (task.purpose === "canary") {
      const message = await askCanary(services, asker);
      return { type: "reviewed", review: reviewOf({ decision: null, message, requested_changes: [] }) };
    }
    refuseIf(await findDependence(services, services.db, task));
    const packet = await writePacket(services, task, reviewer, order);
    const answer = await ask(services, asker, packet);
    const model = identifyReviewer(services, task, answer.model);
    if ("status" in model) throw failureFor(model);
    fingerprint = fingerprintOf(model);
    refuseIf(await findDependence(services, services.db, task, model));
    return { type: "reviewed", review: reviewOf(readVerdict(answer.text, packet.untrusted)) };
  } catch (error) {
    signal.throwIfAborted();
    const failure = await endingOf(services, error);
    const message = causeOf(failure);
    return { type: "reviewed", review: reviewOf({ decision: null, message, requested_changes: [] }), failure };
  }
}

type Limited = Reviewer & Pick<RouteConfig, "timeout_seconds" | "provider_retries" | "review_kb">;

export function withLimits({ config, configPath }: Services, reviewer: Reviewer | undefined): Limited {
  const route = reviewer && config.routes[reviewer.route];
  if (!route) {
    throw new Failure(
      "reviewer_unavailable",
      `The reviewer's route, ${String(reviewer?.route)}, is no longer in ${configPath}.`,
    );
  }
  const { timeout_seconds, provider_retries, review_kb } = route;
  return { ...reviewer, timeout_seconds, provider_retries, review_kb };
}

export async function endingOf(services: Services, error: unknown): Promise<Ending> {
  const { status, message } = await failureOf(services, error);
  return { status: status === "provider_unavailable" ? "reviewer_unavailable" : status, message };
}

export function refuseIf(ending: Ending | undefined): void {
  if (ending) throw failureFor(ending);
}

async function writePacket(
  services: Services,
  task: Task,
  { route, review_kb }: Limited,
  { checkpoint }: ReviewOrder,
): Promise<ReviewPacket> {
  const { db, repositories } = services;
  const limit = review_kb * 1024;
  const fits = ({ system, text }: ReviewPacket): boolean => Buffer.byteLength(system + text) <= limit;
  if (checkpoint === "plan") {
    const packet = planPacket(task);
    if (fits(packet)) return packet;
  } else if (task.answer) {
    const packet = await answerPacket(services, task, task.answer);
    if (fits(packet)) return packet;
  } else {
    const { snapshot_tree, result_tree } = await loadCurrentDelta(db, task);
    const { repository } = task.snapshot;
    for (const context of CONTEXTS) {
      const patch = await repositories.patch(repository, [snapshot_tree, result_tree], { maxBytes: limit, context });
      const packet = patch && finalPacket(task, patch);
      if (packet && fits(packet)) return packet;
    }
  }
  throw new Failure(
    "needs_context",
    `It is more than the reviewer takes, ${String(review_kb)} KB (routes.${route}.review_kb), and is never cut to fit.`,
  );
}
