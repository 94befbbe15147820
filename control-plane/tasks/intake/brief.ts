import type { Actor } from "../../../proto/actor.js";
import type { SubmitRequest } from "../../../proto/api.js";
import { aimedAt, describeRule, rulesFor } from "../../../proto/demands.js";
import { distinct } from "../../../proto/distinct.js";
import { wantsAnswer } from "../../../proto/kind.js";
import type { Risk } from "../../../proto/review.js";
import type { Routing } from "../../../proto/routing.js";
import { Failure } from "../../../proto/status.js";
import type { Brief } from "../../../proto/task.js";
import type { TaskInput, TaskSpec } from "../../../proto/task-spec.js";
import { readAttachments } from "../../answers/attachments.js";
import { capsFor, payerOf } from "../../budgets/caps.js";
import { failureFor } from "../../endings.js";
import { authoredPaths, sealAuthored } from "../../evidence/authored.js";
import type { NewDelta } from "../../evidence/sealing.js";
import { activePauses } from "../../gateway/pauses.js";
import { resolveInquiry } from "../../kinds/inquiry.js";
import { resolveKind } from "../../kinds/kinds.js";
import { openSource, refuseIfSawMore } from "../../kinds/source.js";
import { unseenPatterns } from "../../repos/hidden.js";
import { unsignable } from "../../review/authority.js";
import { planRoutes, type Role } from "../../routing/plan.js";
import type { Services } from "../../services.js";
import { NOTHING_AUTHORED } from "../lifecycle/explain.js";
import { newTaskId } from "../names.js";
import { resolveBasis, type Opened } from "./basis.js";

export interface Resolved {
  brief: Brief & { routing: Routing };
  instructions: string;
  authored?: NewDelta;
  /** Its first children, as they would be if they started now. */
  children?: Resolved[];
}

/** Who asks, and on what. */
export interface Origin {
  lead: Actor;
  /** The repository's. */
  name: string;
  opened: Opened;
}

/** A task's place in a tree. */
export interface Place {
  role?: Role;
  /** What its ancestors hide. */
  unseen?: string[];
  /** An ancestor has a budget. */
  budgeted?: boolean;
}

/** All that is settled of one task before it is stored, or a Failure that says why it cannot start. */
export async function writeBrief(
  services: Services,
  { lead, name, opened }: Origin,
  request: SubmitRequest,
  { role, unseen = [], budgeted = false }: Place = {},
): Promise<Resolved> {
  const { task: input, authored_tree, attached, budget_usd, purpose } = request;
  const kind = resolveKind(services, input, attached !== undefined);
  const answers = wantsAnswer({ kind });
  refuseMixed(request, answers);
  const source = input.from === undefined ? undefined : await openSource(services, input.from, kind, request);
  // The policy is today's, even for the files of an earlier task.
  const snapshot = source?.files?.snapshot ?? opened.snapshot;
  const payer = payerOf(lead, name, budget_usd);

  const files = authored_tree === undefined ? undefined : await authoredPaths(services, snapshot, authored_tree);
  const { media } = await readAttachments(services, { snapshot, attached, kind });
  const { policy, withheld, risk, ...plan } = planRoutes(services, {
    request,
    lead,
    kind,
    policy: opened.policy,
    limits: opened.limits,
    budgeted: budgeted || capsFor(services.config, payer).length > 0,
    authored: files,
    author: source?.author,
    privateSource: source?.task.routing?.private ? source.task.id : undefined,
    media: media.map(({ type }) => type),
    pauses: await activePauses(services.db),
    role,
  });
  const spec = specOf(input, risk);
  const hidden = unseenPatterns({ spec: { gates: [...policy.gates, ...spec.gates] }, withheld });
  const inherited = unseen.filter((pattern) => !hidden.includes(pattern));
  const own = { spec, policy, withheld: inherited.length > 0 ? [...(withheld ?? []), ...inherited] : withheld };
  const { basis, instructions } = answers
    ? await resolveInquiry(services, opened, { ...own, kind, attached, against: request.against }, source)
    : await resolveBasis(services, opened, own, { gateless: role?.led ?? role?.gateless });
  if (source) await refuseIfSawMore(services, source, basis);

  const authored = authored_tree === undefined ? undefined : await sealAuthored(services, basis, authored_tree);
  if (authored?.summary.files.length === 0 && authored.summary.findings.length === 0) {
    throw failureFor(NOTHING_AUTHORED);
  }
  const rules = rulesFor(basis, [...aimedAt(own.spec), ...(files ?? [])]);
  const deadEnd = unsignable(rules, { starter: lead, authored: files !== undefined });
  if (deadEnd && !purpose) {
    throw new Failure(
      "needs_context",
      `${files ? "You wrote this change" : "The task would be your own"}, so you cannot sign it off, and ${describeRule(deadEnd)} names no one else.\nNext: add a second name to that sign_off`,
    );
  }
  const origin = { kind, attached, from: source?.name, material: source?.material };
  const identity = { id: newTaskId(), created_at: new Date().toISOString() };
  const brief = { ...identity, ...origin, ...plan, ...basis, ...payer, own_gates: input.gates, purpose };
  return { brief, instructions, authored };
}

function refuseMixed({ worker, authored_tree, against, attached }: SubmitRequest, answers: boolean): void {
  const faults = [
    authored_tree &&
      worker !== undefined &&
      "A change that the lead wrote has no worker. Give authored_tree or worker.",
    authored_tree && answers && "Only a change can be submitted. Use countersign run for a kind that answers.",
    against && !answers && "Only a kind that answers, such as review, is given a diff.",
    against && attached && "Give a diff or attachments, not both.",
  ];
  const fault = faults.find(Boolean);
  if (fault) throw new Failure("needs_context", fault);
}

function specOf(input: TaskInput, risk: Risk | undefined): TaskSpec {
  const {
    goal,
    plan = null,
    allowed_paths = ["."],
    acceptance_criteria,
    constraints,
    out_of_scope,
    risks,
    gates,
  } = input;
  const scope = distinct(allowed_paths);
  return { goal, plan, allowed_paths: scope, acceptance_criteria, constraints, out_of_scope, risks, risk, gates };
}
