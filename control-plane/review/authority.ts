import { atLeast, roleOn, shortName } from "../../proto/access.js";
import { isFleetLead, isPerson, sameActor, samePrincipal, type Actor } from "../../proto/actor.js";
import type { Finding } from "../../proto/delta.js";
import { aimedAt, describeRule, needsMax, rulesFor, touches } from "../../proto/demands.js";
import { distinct } from "../../proto/distinct.js";
import type { Approval, Evidence } from "../../proto/evidence.js";
import { canonicalJson, domainHash } from "../../proto/hash.js";
import { wantsAnswer } from "../../proto/kind.js";
import { barredBy, countedBy, isAmong, named, quorumsFor, type Owners, type Quorum } from "../../proto/quorum.js";
import type { Review, ReviewRule } from "../../proto/review.js";
import type { Task } from "../../proto/task.js";
import { isLed, isPart } from "../../proto/tree.js";
import { isUndeclared, type Principal } from "../auth/principal.js";

// Who must approve a task, and who has. Pure, like the lifecycle that asks.

export type Approver = Pick<Approval, "by" | "member">;

/** How often the reviewer can send a change back. */
export const MAX_RETURNS = 2;

export function isMax({ mode, reviewer }: Task): boolean {
  return mode === "max" || reviewer !== undefined;
}

/** It leaves out the snapshot, so a refresh needs a new plan check only if it changes the gates. */
export function planBinding({ id, mode, spec, created_by, route, routing, reviewer, kind }: Task): string {
  // It may move along its ladder, and to no other route.
  const planned = route && routing?.ladder.map(canonicalJson).includes(canonicalJson(route));
  const worker = planned ? routing?.ladder : route;
  return domainHash("plan", { task: id, kind, mode, spec, lead: created_by, worker, reviewer });
}

/** The reviewer's approval of the plan as it now stands. */
function planApproval(task: Task): Review | undefined {
  const latest = task.reviews?.findLast(({ checkpoint }) => checkpoint === "plan");
  return latest?.decision === "approve" && latest.binding === planBinding(task) ? latest : undefined;
}

export function lacksPlanApproval(task: Task): boolean {
  return isMax(task) && !planApproval(task);
}

export function finalApproval({ reviews, binding }: Task): Review | undefined {
  const latest = reviews?.at(-1);
  const approves = latest?.checkpoint === "final" && latest.decision === "approve" && latest.binding === binding;
  return approves ? latest : undefined;
}

/** The final reviews that sent the change back, oldest first. */
export function returnsOf({ reviews = [] }: Task): Review[] {
  return reviews.filter(({ checkpoint, decision }) => checkpoint === "final" && decision === "revise");
}

/** True while all that it holds was written by its children: under a lead, or in a batch that nobody has sent back. */
export function isByParts(task: Task): boolean {
  return isLed(task) || (task.fanout?.strategy === "batch" && task.revisions.length + returnsOf(task).length === 0);
}

/** The reviewer has had its last word, so that no one can keep asking until it says yes. */
export function isRejected(task: Task): boolean {
  return returnsOf(task).length > MAX_RETURNS;
}

export function pathsOf({ spec, delta }: Task): string[] {
  return [...aimedAt(spec), ...(delta?.files.map(({ path }) => path) ?? [])];
}

export function rulesOf(task: Task): ReviewRule[] {
  return rulesFor(task, pathsOf(task));
}

/** The files for which policy asks Max of a task that is Lite, and cannot become anything else. */
export function beyondLite(task: Task): Finding[] {
  const rule = isMax(task) || task.parent?.bounds?.reviewer ? undefined : rulesOf(task).find(needsMax);
  if (!rule) return [];
  const changed = task.delta?.files.map(({ path }) => path) ?? [];
  const guarded = changed.filter(touches(task, rule));
  const reason = `needs Max, which ${describeRule(rule)} requires`;
  // With none, it is the scope or the task's own risk class that meets the rule.
  return (guarded.length > 0 ? guarded : changed.slice(0, 1)).map((file) => ({
    kind: "review_required",
    severity: "refuse",
    file,
    line: null,
    reason,
  }));
}

function approvalsOf({ approvals = [], binding }: Task): Approval[] {
  return approvals.filter((approval) => approval.binding === binding);
}

/** Everyone who told its workers what to change, directly or through its tree. */
export function revisersOf({ revisions, revised_by = [] }: Task): Actor[] {
  return distinct([...revisions.map(({ by }) => by), ...revised_by]);
}

export function ownersOf(task: Task): Owners {
  // No name from a forge is an account's, so none of those can approve.
  const users = revisersOf(task).filter(({ kind, name }) => kind === "user" && !name.includes(":"));
  const revisers = distinct(users.flatMap((by) => (samePrincipal(by, task.created_by) ? [] : by.name)));
  return { starter: task.created_by, authored: !task.route, revisers };
}

/** Those whom a rule names under `sign_off`, and does not bar. */
function signersOf(rule: ReviewRule, owners: Omit<Owners, "revisers">): string[] {
  return rule.sign_off?.filter((name) => !isAmong({ kind: "user", name }, barredBy(rule, owners))) ?? [];
}

/** A rule whose only signer it bars, and that therefore nobody can meet. */
export function unsignable(rules: ReviewRule[], owners: Omit<Owners, "revisers">): ReviewRule | undefined {
  return rules.find((rule) => rule.sign_off && signersOf(rule, owners).length === 0);
}

function signs(task: Task, { by, member }: Approver, rule: ReviewRule): boolean {
  return !member && isPerson(by) && signersOf(rule, ownersOf(task)).includes(by.name);
}

function unsigned(task: Task): ReviewRule[] {
  return rulesOf(task).filter((rule) => rule.sign_off && !approvalsOf(task).some((each) => signs(task, each, rule)));
}

export function pendingSignOffs(task: Task): string[][] {
  const lists = unsigned(task).map((rule) => [signersOf(rule, ownersOf(task)), rule.sign_off ?? []] as const);
  return distinct(lists.map(([signers, all]) => (signers.length > 0 ? signers : all)));
}

/** True for a member whose approval would be a sign-off that is still needed, if only it had the role. */
export function lacksRoleToSign(task: Task, { by, member }: Approver): boolean {
  return member === true && unsigned(task).some((rule) => signs(task, { by }, rule));
}

/** True if an approval by this caller is the lead's review. In Max only the lead's own is, at both checkpoints. */
function givesLeadVerdict(task: Task, by: Actor): boolean {
  // Its standing settled the mode, so its caller, who may be a lesser model, cannot take its place.
  if (isLed(task)) return isFleetLead(by);
  if (isMax(task)) return sameActor(by, task.created_by);
  if (!task.route) return isPerson(by) && !samePrincipal(by, task.created_by);
  // A lesser model must not stand in for the lead whose standing made the task Lite.
  return by.fingerprint === undefined || sameActor(by, task.created_by);
}

export function leadVerdict(task: Task): Approval | undefined {
  return approvalsOf(task).find(({ by }) => givesLeadVerdict(task, by));
}

/** What policy asks for, and the rule that a member never has the last word. */
function requiredQuorums(task: Task, byMember: boolean): Quorum[] {
  if (isPart(task) || task.fanout?.strategy === "separate") return [];
  const quorums = quorumsFor(rulesOf(task), ownersOf(task));
  if (!byMember || wantsAnswer(task)) return quorums;
  const source = `the role member on ${shortName(task.repository_name)}`;
  return [...quorums, { source, needed: 1, people: false, excludes: [named(task.created_by)] }];
}

function isMembers({ member_of = [], repository_name }: Task): boolean {
  return member_of.includes(shortName(repository_name));
}

function countsFor(task: Task, { by, member }: Approver, { people, excludes }: Quorum): boolean {
  const standsIn = !people && !isFleetLead(by) && givesLeadVerdict(task, by);
  return !member && !isAmong(by, excludes) && (isPerson(by) || standsIn);
}

export interface Tally {
  quorum: Quorum;
  given: Actor[];
}

/** Each quorum, with those who have counted towards it. A caller may lose the role after the binding was made. */
export function talliesOf(task: Task): Tally[] {
  const byMember = isMembers(task) || approvalsOf(task).some(({ member }) => member);
  return requiredQuorums(task, byMember).map((quorum) => {
    const approvers = approvalsOf(task).flatMap((each) => (countsFor(task, each, quorum) ? each.by : []));
    return { quorum, given: countedBy(quorum, approvers) };
  });
}

export function pendingQuorums(task: Task): Tally[] {
  return talliesOf(task).filter(({ quorum, given }) => given.length < quorum.needed);
}

/** True while it needs anyone but its lead and its reviewer. */
export function awaitsOthers(task: Task): boolean {
  return unsigned(task).length + pendingQuorums(task).length > 0;
}

/** True if the approval is of a kind that the task takes, whether or not it has enough of them. */
export function mayApprove(task: Task, approver: Approver): boolean {
  return (
    givesLeadVerdict(task, approver.by) ||
    rulesOf(task).some((rule) => signs(task, approver, rule)) ||
    talliesOf(task).some(({ quorum }) => countsFor(task, approver, quorum))
  );
}

/** Nobody is listed twice. A repeat replaces the first if it gains the role, or asks the reviewer again without it. */
export function withApproval({ approvals = [], status }: Task, approval: Approval): Approval[] {
  const earlier = approvals.find(({ by }) => sameActor(by, approval.by));
  if (!earlier) return [...approvals, approval];
  const replaces = approval.member ? status !== "ok" : earlier.member;
  return replaces ? approvals.with(approvals.indexOf(earlier), approval) : approvals;
}

export function bringsNearer(task: Task, approver: Approver): boolean {
  if (!leadVerdict(task) && givesLeadVerdict(task, approver.by)) return !isRefusedSigner(task, approver);
  const shortage = (of: Task): number =>
    pendingQuorums(of).reduce((sum, { quorum, given }) => sum + quorum.needed - given.length, unsigned(of).length);
  const approval = { ...approver, binding: String(task.binding), at: task.created_at };
  return shortage({ ...task, approvals: withApproval(task, approval) }) < shortage(task);
}

/** In Max, such a member's approval is still taken while it is the lead's, which nobody else can give. */
export function isRefusedSigner(task: Task, approver: Approver): boolean {
  const leads = isMax(task) && givesLeadVerdict(task, approver.by) && !finalApproval(task);
  return lacksRoleToSign(task, approver) && !leads;
}

/** True if the task waits for an approval that this principal may give, has not given, and that would bring it nearer. */
export function awaitsApprovalOf(task: Task, principal: Actor & Pick<Principal, "grants" | "token">): boolean {
  const own = samePrincipal(principal, task.created_by);
  // To approve, it will have to say which model it is, and a model approves only what it leads.
  const undeclared = isUndeclared(principal);
  const role = roleOn(principal.grants, shortName(task.repository_name));
  const allowed = own ? atLeast(role, "member") : atLeast(role, "approver") && !undeclared;
  const member = atLeast(role, "approver") ? undefined : true;
  return (
    task.waiting_for === "approval" &&
    allowed &&
    bringsNearer(task, { by: undeclared ? task.created_by : principal, member })
  );
}

export function authorityOf(task: Task): Evidence["authority"] {
  const sign_offs = distinct(rulesOf(task).flatMap(({ sign_off }) => (sign_off ? [sign_off] : [])));
  const quorums = requiredQuorums(task, isMembers(task));
  if (!isMax(task) && task.route && sign_offs.length + quorums.length === 0) return undefined;
  const plan = planApproval(task);
  return {
    lead: task.created_by,
    authored: !task.route,
    reviewer: task.reviewer,
    plan: plan && { binding: plan.binding, fingerprint: plan.fingerprint },
    sign_offs,
    quorums: quorums.length > 0 ? quorums : undefined,
  };
}
