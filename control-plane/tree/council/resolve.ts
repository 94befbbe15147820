import type { SubmitRequest } from "../../../proto/api.js";
import { COUNCIL, MAX_ROUNDS, MAX_VERIFIED } from "../../../proto/council.js";
import { aimedAt, describeRule, rulesFor } from "../../../proto/demands.js";
import type { Kind } from "../../../proto/kind.js";
import { refusal } from "../../../proto/status.js";
import type { TaskInput } from "../../../proto/task-spec.js";
import { capsFor, payerOf } from "../../budgets/caps.js";
import { resolveKind } from "../../kinds/kinds.js";
import { openSource } from "../../kinds/source.js";
import { modelBehind } from "../../routing/identity.js";
import { planRoutes, withDemands } from "../../routing/plan.js";
import type { Services } from "../../services.js";
import { writeBrief, type Origin, type Resolved } from "../../tasks/intake/brief.js";
import { fanOut, resolveChildren } from "../resolve.js";
import { chooseMembers } from "./members.js";
import { convene, REVIEWING, VERIFYING } from "./stages.js";

// Settles a council before anything is stored or spent. It is given what one review would be.

const LATER_COSTS = `After the reviews, it may pay for ${String(MAX_VERIFIED)} verifications, and ${String(MAX_ROUNDS)} rounds of a call to each member.`;

export async function resolveCouncil(services: Services, origin: Origin, request: SubmitRequest): Promise<Resolved> {
  refuseMixed(request);
  const { config } = services;
  const { lead, name, opened } = origin;
  const task = { ...request.task, kind: REVIEWING };
  const review = kindThatGives(services, task, "findings");
  const verify = kindThatGives(services, { ...task, kind: VERIFYING }, "verdict");
  const source = task.from === undefined ? undefined : await openSource(services, task.from, review, request);
  const payer = payerOf(lead, name, request.budget_usd);
  const plan = (kind: Kind, worker: string): unknown =>
    planRoutes(services, {
      request: { ...request, task, worker },
      lead,
      kind,
      policy: opened.policy,
      limits: opened.limits,
      budgeted: capsFor(config, payer).length > 0,
      privateSource: source?.task.routing?.private ? source.task.id : undefined,
    });
  const { members, notes } = chooseMembers(services, {
    named: request.council?.members,
    author: (source?.author ?? modelBehind(config, lead.fingerprint))?.family,
    tryRoute: (worker) => plan(review, worker),
  });

  const { brief: own } = await writeBrief(services, origin, { ...request, task, worker: members[0]?.route });
  refuseIfApproved(services, own, verify);
  for (const { route } of members) plan(verify, route);
  const { council, subtasks } = convene(members, { ...task, gates: [], from: undefined });
  const brief = {
    ...own,
    kind: { ...review, name: COUNCIL },
    routing: { ...own.routing, reasons: own.routing.reasons.filter(({ route }) => route === null) },
    notes: [...notes, LATER_COSTS, ...(own.notes ?? [])],
    fanout: { ...fanOut(own, "council", subtasks), council },
  };
  return { brief, instructions: "", children: await resolveChildren(services, origin, brief, subtasks) };
}

function refuseMixed(request: SubmitRequest): void {
  const { task, worker, lead, attempts, first_green, mode, reviewer } = request;
  const { batch, authored_tree, attached, purpose } = request;
  const faults = [
    (mode === "max" || reviewer !== undefined) &&
      "A council has no Max and no reviewer: its members check each other, and its answer gets no receipt.\nNext: leave out --mode and --reviewer, or use countersign review",
    (worker ?? lead ?? attempts ?? first_green) !== undefined &&
      "A council has members, and no worker, lead or attempts.\nNext: name them with --members",
    (batch ?? authored_tree ?? attached ?? purpose ?? task.schema) !== undefined &&
      "A council takes no batch, change of your own, attachment or schema.\nNext: name what it reviews with --diff, --from or --allow",
    ![undefined, REVIEWING, COUNCIL].includes(task.kind) &&
      `A council reviews, so its task cannot be of the kind ${String(task.kind)}.\nNext: leave out kind`,
  ];
  const fault = faults.find(Boolean);
  if (fault) throw refusal(fault);
}

/** A team can put its own in the place of either. */
function kindThatGives(services: Services, task: TaskInput, gives: Kind["gives"]): Kind {
  const kind = resolveKind(services, task, false);
  if (kind?.output === "answer" && kind.independent && kind.gives === gives) return kind;
  throw refusal(
    `A council needs kinds.${String(task.kind)} to have output: answer, independent: true and gives: ${gives}.\nNext: set those in ${services.configPath}`,
  );
}

/** Nothing inside a council waits for an approval. */
function refuseIfApproved({ config, configPath }: Services, brief: Resolved["brief"], kind: Kind): void {
  const { spec, policy, routing } = brief;
  const demanded = withDemands(config, policy, { kind, class: routing.class, private: routing.private });
  const [rule] = rulesFor({ spec, policy: demanded }, aimedAt(spec));
  if (!rule) return;
  throw refusal(
    `A council cannot wait for the approval of each ${kind.name}, which ${describeRule(rule)} requires.\nNext: use countersign review, or change that rule in ${configPath}`,
  );
}
