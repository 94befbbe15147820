import { describeClaim } from "../../../proto/answer.js";
import type { Council } from "../../../proto/council.js";
import type { Material } from "../../../proto/kind.js";
import type { Brief } from "../../../proto/task.js";
import { bullets } from "../../../proto/text.js";
import type { Subtask, SubtaskInput } from "../../../proto/tree.js";
import { capsOver } from "../../budgets/caps.js";
import { resolveKind } from "../../kinds/kinds.js";
import { FINDING } from "../../kinds/source.js";
import { planRoutes } from "../../routing/plan.js";
import type { Services } from "../../services.js";
import type { Origin, Resolved } from "../../tasks/intake/brief.js";
import { boundsBelow } from "../rank.js";
import { ballotKind, ballotMaterial, CLASSING, numbered } from "./ballot.js";
import { REVIEWING, verifyName } from "./stages.js";

/** It is sent to every member in every round, and each finding quotes its own lines. */
const MAX_CLASSING_MATERIAL = 64 * 1024;

/**
 * A child of a council. It takes the council's own files, diff and environment, and reads none of them anew: so every
 * member judges the same bytes, even if the task that they came from has been revised since.
 */
export async function resolveSeat(
  services: Services,
  { lead, opened }: Origin,
  parent: Brief,
  { id, council, subtask }: { id: string; council: Council; subtask: Subtask },
): Promise<Resolved> {
  const { input, round, messages } = subtask;
  const { spec, snapshot, withheld, against, repository_name } = parent;
  const kind = input.kind === CLASSING ? ballotKind(council) : resolveKind(services, input, false);
  const { route, routing, policy, mode, mode_reason } = planRoutes(services, {
    request: { task: input, snapshot, worker: input.worker },
    lead,
    kind,
    policy: opened.policy,
    limits: opened.limits,
    budgeted: (await capsOver(services.db, services.config, parent)).length > 0,
    role: { whole: parent, namedBy: "its council" },
  });
  const boxed = kind?.tools !== "none";
  const brief = {
    ...{ id, kind, route, routing, policy, mode, mode_reason, snapshot, withheld, repository_name },
    ...(boxed && { against, environment: parent.environment }),
    ...givenTo(input, parent, council),
    spec: { ...spec, goal: input.goal, plan: input.plan ?? null, acceptance_criteria: input.acceptance_criteria },
    parent: { above: [parent.id], name: input.name, round, on: [], told: messages.length, bounds: boundsBelow(parent) },
    budget_micro_usd: null,
    created_by: lead,
    created_at: new Date().toISOString(),
  };
  return { brief, instructions: "" };
}

function givenTo({ kind, name }: SubtaskInput, parent: Brief, council: Council): Pick<Brief, "from" | "material"> {
  const { spec, from, material = [] } = parent;
  if (kind === REVIEWING) return { from, material };
  const text = [spec.goal, spec.plan, bullets(spec.acceptance_criteria)].filter(Boolean).join("\n\n");
  const asked = { title: "What the review was asked", text };
  if (kind === CLASSING) return { material: [asked, ...material.map(unlessLong), ...ballotMaterial(council)] };
  const matter = numbered(council).find(({ number }) => verifyName(number) === name);
  if (!matter) throw new Error(`${name} has no finding`);
  const finding = { title: FINDING, text: describeClaim(matter.claim, { quotes: true }) };
  return { from: matter.source, material: [asked, ...material, finding] };
}

function unlessLong({ title, text }: Material): Material {
  const fits = Buffer.byteLength(text) <= MAX_CLASSING_MATERIAL;
  return { title, text: fits ? text : "It is too long to give here. Go by what the findings and verdicts quote." };
}
