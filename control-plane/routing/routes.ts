import { DryRun, SubmitRequest } from "../../proto/api.js";
import type { Task } from "../../proto/task.js";
import { count, sections } from "../../proto/text.js";
import { isLed } from "../../proto/tree.js";
import { readAttachments } from "../answers/attachments.js";
import type { Principal } from "../auth/principal.js";
import { activePauses, describePause } from "../gateway/pauses.js";
import { forecastApprovers } from "../review/forecast.js";
import type { Api, Services } from "../services.js";
import type { Resolved } from "../tasks/intake/brief.js";
import { resolveTask } from "../tasks/intake/resolve.js";
import { begin, unstarted } from "../tasks/lifecycle.js";
import { writePacket } from "../tasks/packet.js";
import { chainOf } from "../tree/chain.js";
import { writeBriefing } from "../tree/lead/briefing.js";
import { fillRoles } from "../tree/roles.js";
import { estimate } from "./estimate.js";
import { aroundPauses } from "./ladder.js";

export function routingRoutes(api: Api, services: Services): void {
  api.post(
    "/v1/dry-run",
    {
      config: { access: { role: "member", of: "some" } },
      schema: {
        summary: "How a task would be routed. No task is stored, and nothing is spent",
        body: SubmitRequest,
        response: { 200: DryRun },
      },
    },
    ({ principal, body }) => dryRun(services, principal, body),
  );
}

export async function dryRun(services: Services, principal: Principal, request: SubmitRequest): Promise<DryRun> {
  const resolved = await resolveTask(services, principal, fillRoles(services.config, request));
  const { brief, instructions } = resolved;
  const planned = unstarted(brief);
  const way = aroundPauses(planned, await activePauses(services.db));
  const task = way && "route" in way ? { ...planned, ...way } : planned;
  const { route, routing = brief.routing, reviewer, notes = [] } = task;
  const packet = route && (!task.fanout || isLed(task)) ? packetOf(services, task, instructions) : null;
  const attached = sections((await readAttachments(services, task)).texts);
  return {
    worker: route
      ? { route: route.name, agent: route.agent ?? "none", model: route.model ?? null, effort: route.effort ?? null }
      : null,
    next_routes: routing.ahead,
    mode: task.mode,
    mode_reason: task.mode_reason ?? "",
    reviewer: reviewer ?? null,
    routing,
    packet,
    chain: chainOf(services.config, resolved),
    approvers: forecastApprovers(resolved),
    estimate: task.fanout
      ? await estimateTree(services, resolved)
      : await estimate(services, task, attached + (packet ?? "")),
    notes: way && "until" in way ? [...notes, `It would wait: ${describePause(way)}.`] : notes,
  };
}

function packetOf(services: Services, task: Task, instructions: string): string {
  if (!isLed(task)) return writePacket(task, instructions);
  return writeBriefing(services, begin(task).task, { instructions, children: [] });
}

async function estimateTree(services: Services, resolved: Resolved): Promise<DryRun["estimate"]> {
  const { brief, instructions, children } = resolved;
  const task = unstarted(brief);
  if (!children) {
    const own = await estimate(services, task, packetOf(services, task, instructions));
    return isLed(task) ? { ...own, method: `one turn of the lead, and none of its workers: ${own.method}` } : own;
  }
  const parts = [await estimate(services, { ...task, route: undefined }, "")];
  for (const child of children) parts.push(await estimateTree(services, child));
  const unknown = parts.find(({ usd }) => usd === null);
  const usd = parts.reduce((sum, part) => sum + (part.usd ?? 0), 0);
  return unknown ?? { usd, method: `one attempt at each of ${count(children.length, "subtask")}, and any reviews` };
}
