import assert from "node:assert/strict";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { begin, transition } from "../../control-plane/tasks/lifecycle.js";
import { MAX_ATTEMPTS } from "../../control-plane/routing/ladder.js";
import { awaitsApprovalOf } from "../../control-plane/review/authority.js";
import { nextName } from "../../control-plane/tasks/names.js";
import { sha256 } from "../../proto/hash.js";
import { Outcome } from "../../proto/invocation.js";
import { describeReason } from "../../proto/routing.js";
import { Phase, Task } from "../../proto/task.js";

const AT = "2026-01-01T00:00:00.000Z";
const OID = "1".repeat(40);
const GATES = ["lint", "test"].map((name) => ({ argv: [name], cwd: ".", timeout_seconds: 1 }));
const USER = { kind: "user", name: "lead" };
const BRIEF = {
  id: "task",
  mode: "lite",
  spec: {
    goal: "Work",
    plan: null,
    allowed_paths: ["."],
    acceptance_criteria: [],
    constraints: [],
    out_of_scope: [],
    gates: GATES,
  },
  policy: { gates: [], protect: [] },
  snapshot: { version: 1, repository: "r", base_commit: null, tree: OID, policy_tree: OID, lineage: [] },
  repository_name: "r",
  route: {
    name: "w",
    agent: "command",
    rung: "grunt",
    tools: "all",
    timeout_seconds: 1,
    idle_timeout_seconds: 1,
    provider_retries: 0,
  },
  budget_micro_usd: null,
  created_by: USER,
  created_at: AT,
};

const record = (gate, outcome = "passed", exit_code = 0) => ({
  ...gate,
  outcome,
  exit_code,
  duration_ms: 1,
  output: "",
  detail: null,
});
const GATE_RUNS = {
  green: GATES.map((gate) => record(gate)),
  red: [record(GATES[0]), record(GATES[1], "failed", 1)],
  partial: [record(GATES[0])],
  none: [],
  reordered: GATES.toReversed().map((gate) => record(gate)),
  elsewhere: GATES.map((gate) => record({ ...gate, cwd: "other" })),
  contradictory: GATES.map((gate) => record(gate, "passed", 1)),
  tampering: GATES.map((gate) => record(gate, "changed_files", 0)),
};

const mostly = (usual, ...others) =>
  fc.oneof({ weight: 5, arbitrary: fc.constant(usual) }, { weight: 1, arbitrary: fc.constantFrom(...others) });

/** Choices, from which an event is made once the task's state is known. `next` is what an honest party would send. */
const choice = fc.record({
  type: fc.oneof(
    { weight: 3, arbitrary: fc.constant("next") },
    {
      weight: 2,
      arbitrary: fc.constantFrom(
        "claimed",
        "sealed",
        "finished",
        "lost",
        "released",
        "approved",
        "revised",
        "applied",
        "refreshed",
      ),
    },
  ),
  cancel: fc.nat(60),
  invocation: mostly("current", "earlier"),
  binding: mostly("current", "earlier", "made up"),
  delta: mostly("clean", "refused", "empty", "unlocked", "unlocked", "uninstallable"),
  conflict: mostly(false, true),
  outcome: mostly("completed", ...Outcome.options),
  gates: fc.oneof(mostly("green", ...Object.keys(GATE_RUNS)), fc.constant("red")),
  by: mostly(USER, { kind: "runner", name: "r" }),
});

function eventFor(task, pick, bindings, step) {
  const sealed = task.delta?.invocation === task.invocation?.id;
  const next = task.invocation
    ? task.phase !== "gate" && !sealed
      ? "sealed"
      : "finished"
    : ({ approval: "approved", apply: "applied" }[task.waiting_for] ?? "revised");
  const type = pick.cancel === 30 ? "cancelled" : pick.type === "next" ? next : pick.type;
  const invocation =
    pick.invocation === "current" ? (task.invocation?.id ?? "none") : `task-${task.invocations_started - 1}`;
  const binding =
    { current: task.binding, earlier: bindings.findLast((other) => other !== task.binding) }[pick.binding] ??
    sha256("made up");
  const delta = {
    invocation,
    result_tree: OID,
    worker_delta_hash: sha256(`${step}`),
    projected_task_patch_hash: sha256(`${step}`),
    files: pick.delta === "empty" ? [] : [{ path: "a", change: "added", added: 1, removed: 0 }],
    findings:
      pick.delta === "refused" ? [{ kind: "protected", severity: "refuse", file: "a", line: null, reason: "" }] : [],
    ...(pick.delta === "unlocked" && { update: { inputs: OID, steps: [], locks: [], regenerated: [], locked: false } }),
    ...(pick.delta === "uninstallable" && { update_problem: "a git dependency" }),
  };
  const result = {
    version: 1,
    outcome: pick.outcome,
    message: "",
    image: "image",
    agent_version: null,
    gates: GATE_RUNS[pick.gates],
  };
  const fields = {
    claimed: { invocation, runner: "r" },
    sealed: { invocation, delta },
    finished: { invocation, result, failedCall: null },
    released: { invocation },
    lost: { invocation, reason: "" },
    approved: { binding, by: pick.by },
    applied: { binding, by: pick.by },
    revised: { message: "More", by: pick.by },
    refreshed: {
      replaces: pick.binding === "current" ? task.delta?.invocation : "another",
      basis: {
        spec: task.spec,
        policy: task.policy,
        snapshot: { ...task.snapshot, base_commit: sha256(`${step}`).slice(0, 40) },
      },
      delta: { ...delta, invocation: nextName(task) },
      conflicts: pick.conflict ? [{ path: "a", reason: "" }] : [],
      by: pick.by,
    },
    cancelled: { by: pick.by },
  };
  return { type, ...fields[type] };
}

test("no sequence of events reaches integrate without a clean delta, green gates on it, and an approval of both", () => {
  const seen = { integrate: 0, gate_failed: 0, revisedThenApplied: 0, refreshedThenApplied: 0, locked: 0 };
  const property = fc.property(fc.array(choice, { minLength: 20, maxLength: 60 }), (picks) => {
    let { task } = begin(BRIEF);
    // What really happened, kept apart from what the task says of itself.
    const truth = { kinds: { "task-1": "worker" }, clean: false, green: null, approved: false, reds: 0 };
    const bindings = [];

    for (const [step, pick] of picks.entries()) {
      const event = eventFor(task, pick, bindings, step);
      const frozen = JSON.stringify(task);
      const moved = transition(task, event, AT);
      // `expect` is too slow for the checks that run at every step.
      assert.equal(JSON.stringify(task), frozen);
      if ("refused" in moved) continue;
      if ("invocation" in event) assert.equal(event.invocation, task.invocation.id);
      if (task.applied || task.status === "cancelled") assert.deepEqual(moved.task, task);
      if (task.delta) assert.notEqual(moved.task.delta, null);
      task = moved.task;

      for (const effect of moved.effects) if (effect.type === "start") truth.kinds[effect.invocation] = effect.kind;
      if (event.type === "sealed") {
        Object.assign(truth, { clean: pick.delta === "clean", green: null, approved: false });
      }
      if (event.type === "refreshed" && !pick.conflict) {
        Object.assign(truth, { clean: pick.delta === "clean", green: null, approved: false, reds: 0, replayed: true });
      }
      if (event.type === "revised") Object.assign(truth, { green: null, approved: false, reds: 0, replayed: false });
      if (truth.replayed) expect(moved.effects.map(({ kind }) => kind)).not.toContain("worker");
      if (event.type === "finished" && truth.kinds[event.invocation] === "verifier" && pick.outcome === "completed") {
        expect(truth.clean).toBe(true);
        if (pick.gates === "green") bindings.push((truth.green = task.binding));
        if (pick.gates === "red") expect(++truth.reds).toBeLessThanOrEqual(MAX_ATTEMPTS);
      }
      if (event.type === "approved") truth.approved = event.binding === truth.green && event.by === USER;
      if (task.phase === "integrate") {
        expect(truth).toMatchObject({ clean: true, green: expect.any(String), approved: true });
      }
      if (task.applied) expect(task.phase).toBe("integrate");
    }

    expect(new Set(bindings).size).toBe(bindings.length);
    expect(Task.parse(task)).toEqual(task);
    if (task.applied) expect(new Set(task.phases.map(({ phase }) => phase))).toEqual(new Set(Phase.options));
    seen.integrate += Number(task.phase === "integrate");
    seen.gate_failed += Number(
      task.phases.filter(({ phase, outcome }) => phase === "gate" && outcome === "failed").length >= MAX_ATTEMPTS,
    );
    seen.refreshedThenApplied += Number(task.applied && truth.replayed === true);
    seen.locked += Number(task.applied && Object.values(truth.kinds).includes("setup"));
    seen.revisedThenApplied += Number(task.applied && task.revisions.length > 0);
  });
  fc.assert(property, { seed: 7, numRuns: 1500 });
  // Otherwise the property would hold for lack of trying.
  for (const [what, times] of Object.entries(seen)) expect(times, what).toBeGreaterThan(15);
});

test("a task that keeps losing its sandbox ends, having used no attempt", () => {
  let { task } = begin(BRIEF);
  while (task.invocation) {
    ({ task } = transition(task, { type: "lost", invocation: task.invocation.id, reason: "its runner restarted" }, AT));
  }
  expect(task).toMatchObject({
    status: "sandbox_unavailable",
    attempt: 1,
    invocations_started: 4,
    message: expect.stringContaining("its runner restarted"),
  });
});

test("in Max, no sandbox starts before the plan is approved, and nothing lands without lead, reviewer and sign-off", () => {
  const SIGNER = { kind: "user", name: "signer" };
  const brief = {
    ...BRIEF,
    mode: "max",
    reviewer: { route: "r", provider: "p", model: "m" },
    policy: { ...BRIEF.policy, review: [{ source: "policy", sign_off: [SIGNER.name] }] },
  };
  const turn = fc.record({
    pick: choice,
    decision: fc.constantFrom("approve", "approve", "revise", "revise", null),
    review: mostly("current", "earlier", "of another binding"),
    by: fc.constantFrom(
      USER,
      USER,
      SIGNER,
      SIGNER,
      { ...SIGNER, fingerprint: "a:b:c" },
      { kind: "user", name: "other" },
    ),
    newGoal: mostly(false, true),
  });
  const seen = { signed: 0, rejected: 0, askedAgain: 0, replanned: 0 };
  const property = fc.property(fc.array(turn, { minLength: 90, maxLength: 130 }), (turns) => {
    let { task } = begin(brief);
    const truth = { plan: null, returns: 0, approvers: new Map<string, Set<unknown>>() };
    const approvers = (binding) => truth.approvers.set(binding, truth.approvers.get(binding) ?? new Set()).get(binding);

    for (const [step, { pick, decision, review, by, newGoal }] of turns.entries()) {
      let event = eventFor(task, { ...pick, by, cancel: 0 }, [], step);
      if (pick.type === "next" && task.reviewing) {
        const order = {
          ...task.reviewing,
          ...{ earlier: { id: "x" }, "of another binding": { binding: sha256("x") } }[review],
        };
        event = {
          type: "reviewed",
          review: { ...order, decision, message: "", requested_changes: [], fingerprint: "a:m:c", at: AT },
        };
      }
      if (event.type === "refreshed" && newGoal) event.basis.spec = { ...task.spec, goal: `${step}` };
      const moved = transition(task, event, AT);
      if ("refused" in moved) continue;
      if (truth.returns > 2) assert.deepEqual(moved.task, task);

      if (event.type === "reviewed" && review === "current") {
        const final = task.reviewing.checkpoint === "final";
        if (decision === "approve" && final) approvers(task.binding).add("reviewer");
        if (decision === "approve" && !final) truth.plan = task.spec;
        if (decision === "revise" && final) truth.returns += 1;
        if (final) expect(approvers(task.binding)).toContain(USER);
      }
      if (event.type === "approved") approvers(event.binding).add(by);
      seen.askedAgain += Number(event.type === "approved" && task.status !== "ok");
      seen.replanned += Number(task.delta !== null && moved.task.reviewing?.checkpoint === "plan");
      task = moved.task;

      const effects = moved.effects.map(({ type }) => type);
      if (effects.includes("start")) assert.deepEqual(task.spec, truth.plan);
      if (task.approval || task.phase === "integrate" || effects.includes("sign")) {
        expect([...approvers(task.binding)]).toEqual(expect.arrayContaining([USER, "reviewer", SIGNER]));
      }
      seen.signed += Number(effects.includes("sign"));
      assert.equal(task.mode, "max");
    }
    expect(Task.parse(task)).toEqual(task);
    if (truth.returns > 2) expect(task).toMatchObject({ status: "review_revise", approval: null });
    seen.rejected += Number(truth.returns > 2);
  });
  fc.assert(property, { seed: 11, numRuns: 800 });
  for (const [what, times] of Object.entries(seen)) expect(times, what).toBeGreaterThan(2);
});

test("no sequence of events reaches integrate without the quorum, or on a member's word alone", () => {
  const [FIRST, SECOND] = ["first", "second"].map((name) => ({ kind: "user", name }));
  const SERVICE = { kind: "agent", name: "ci", service: true };
  const MODELS = [FIRST, { kind: "agent", name: "second" }].map((each) => ({ ...each, fingerprint: "a:b:c" }));
  const setting = fc.record({
    approvers: fc.constantFrom(undefined, undefined, 1, 2, 3),
    self_approval: fc.constantFrom(undefined, false),
    max: fc.boolean(),
    startsAsMember: mostly(false, true),
  });
  const turn = fc.record({
    pick: choice,
    by: fc.constantFrom(USER, USER, USER, FIRST, FIRST, SECOND, SERVICE, ...MODELS),
    narrow: fc.constantFrom(false, false, true),
    decision: mostly("approve", "revise", null, null),
  });
  const seen = { several: 0, notOwn: 0, revisedByAnother: 0, member: 0, demoted: 0, inVain: 0 };
  const turns = fc.array(turn, { minLength: 40, maxLength: 60 });
  const property = fc.property(setting, turns, ({ max, startsAsMember, ...rule }, turns) => {
    let { task } = begin({
      ...BRIEF,
      ...(max && { mode: "max", reviewer: { route: "r", provider: "p", model: "m" } }),
      ...(startsAsMember && { member_of: ["r"] }),
      policy: { ...BRIEF.policy, review: [{ source: "policy", ...rule }] },
    });
    const truth = { members: startsAsMember, revisers: new Set(), given: [] };

    for (const [step, { pick, by, narrow, decision }] of turns.entries()) {
      // The routes let a member act on its own task only.
      const member = (narrow && by === USER) || undefined;
      let event = eventFor(task, { ...pick, by, cancel: 0, gates: "green" }, [], step);
      if (pick.type === "next" && task.reviewing) {
        const words = { message: "", requested_changes: [], fingerprint: "a:m:c", at: AT };
        event = { type: "reviewed", review: { ...task.reviewing, ...words, decision } };
      } else if (pick.type === "next" && task.binding && !task.approval) {
        event = { type: "approved", binding: task.binding, by };
      }
      Object.assign(event, event.type === "approved" ? { member } : { member_of: member && ["r"] });
      const moved = transition(task, event, AT);
      if (event.type === "approved" && event.binding === task.binding && task.waiting_for === "approval") {
        const grants = [{ repository: "r", role: member ? "member" : "approver" }];
        const awaited = awaitsApprovalOf(task, { ...by, grants });
        if (awaited) assert.notDeepEqual(moved.task?.approvals ?? task.approvals, task.approvals);
        else assert.equal(moved.task?.approval ?? null, null);
        seen.inVain += Number(!awaited);
      }
      if ("refused" in moved) continue;
      task = moved.task;
      const steers = event.type === "revised" || (event.type === "refreshed" && !pick.conflict);
      if (steers && member) truth.members = true;
      if (event.type === "revised" && by.kind === "user") truth.revisers.add(by.name);
      if (event.type === "approved") truth.given.push(event);
      if (!task.approval && task.phase !== "integrate") continue;

      const given = truth.given.filter(({ binding }) => binding === task.binding);
      const holders = given.filter((each) => !each.member).map((each) => each.by);
      const people = [USER, FIRST, SECOND].filter((each) => holders.includes(each));
      const notOwn = rule.self_approval === false;
      const counted = people.filter((each) => !notOwn || each !== USER);
      assert.ok(counted.length >= (rule.approvers ?? Number(notOwn)));
      assert.ok(holders.length > 0);
      if (notOwn) for (const name of truth.revisers) assert.ok(people.some((each) => each.name !== name));
      if (truth.members) assert.ok(holders.some((each) => each !== USER && !MODELS.includes(each)));
      if (!moved.effects.some(({ type }) => type === "sign")) continue;
      seen.several += Number(rule.approvers > 1);
      seen.notOwn += Number(notOwn);
      seen.revisedByAnother += Number(notOwn && [...truth.revisers].some((name) => name !== USER.name));
      seen.member += Number(truth.members);
      seen.demoted += Number(!truth.members && given.some((each) => each.member));
    }
    expect(Task.parse(task)).toEqual(task);
  });
  fc.assert(property, { seed: 13, numRuns: 150 });
  for (const [what, times] of Object.entries(seen)) expect(times, what).toBeGreaterThan(2);
});

describe("with several routes", () => {
  const route = (name, rung, provider, model = name) => ({ ...BRIEF.route, name, rung, provider, model });
  const LADDER = [
    route("small", "grunt", "a"),
    route("peer", "grunt", "b"),
    route("middle", "workhorse", "a"),
    route("large", "orchestrator", "b"),
    route("largest", "executive", "c"),
  ];
  const routed = (ladder = LADDER) => {
    const facts = { class: "bulk_code", complexity: "medium", risk: "low", private: false, delegate: true };
    const ahead = ladder.slice(1).map(({ name }) => name);
    const routing = { ...facts, reasons: [], ladder, ahead, down: [], spent_attempts: 0, step_ups: 0 };
    return begin({ ...BRIEF, route: ladder[0], routing }).task;
  };
  const HONEST = { type: "next", invocation: "current", delta: "clean", outcome: "completed", gates: "red", by: USER };
  const next = (task, pick = {}, fields = {}) =>
    transition(task, { ...eventFor(task, { ...HONEST, ...pick }, [], task.invocations_started), ...fields }, AT).task;
  const red = (task) => next(next(next(task)));
  const outage = (task, blames) => {
    const failedCall = { status: "provider_unavailable", message: `${task.route.name} is down.`, blames };
    return next(task, { type: "finished", outcome: "agent_failed" }, { failedCall });
  };
  const pause = (task, ...providers) => {
    const pauses = providers.map((provider, at) => ({
      provider,
      until: `209${9 - at}-01-01T00:00:00.000Z`,
      reason: "",
    }));
    return transition(task, { type: "paused", invocation: task.invocation.id, pauses }, AT).task;
  };
  const turns = (task) => {
    const names = [];
    for (; task.invocation; task = red(task)) names.push(task.route.name);
    return `${names.join(" ")}: ${task.status}`;
  };

  test("two red attempts step up a rung, at most twice, and a peer is tried only where no rung is left", () => {
    expect(turns(routed())).toBe("small small middle middle large large large: gate_failed");
    expect(turns(routed(LADDER.slice(0, 2)))).toBe("small small peer peer peer: gate_failed");
    expect(red(red(routed())).routing.reasons.map(describeReason)).toEqual([
      "left small: the gates were red 2 times",
      "skipped peer: it is no stronger than small",
      "chosen middle: it is the next that can serve",
    ]);
  });

  test("a worker's own word moves nothing", () => {
    for (const outcome of ["question", "agent_failed", "timeout"]) {
      const task = next(routed(), { type: "finished", outcome });
      expect(task).toMatchObject({ route: { name: "small" }, invocation: null });
    }
  });

  test("an outage passes over what would fail alike, uses no attempt, and is named when the routes run out", () => {
    expect(turns(outage(routed(LADDER.slice(0, 3)), "provider"))).toBe("peer peer peer: gate_failed");
    expect(turns(outage(routed(LADDER.slice(0, 3)), "model"))).toMatch(/^peer peer middle/);
    const ended = outage(outage(routed(LADDER.slice(0, 4)), "provider"), "provider");
    expect(ended).toMatchObject({
      status: "provider_unavailable",
      message: expect.stringContaining("small: small is down.\npeer is down."),
    });
    expect(next(ended).route.name).toBe("small");
  });

  test("a pause leads to the first route that is free, or to a wait for the first pause to end", () => {
    expect(pause(routed(), "a").route.name).toBe("peer");
    expect(pause(pause(routed(), "a"), "b").route.name).toBe("small");
    expect(pause(routed(), "a", "b").route.name).toBe("largest");
    expect(pause(routed(), "a", "c", "b")).toMatchObject({
      route: { name: "small" },
      delay: { until: "2097-01-01T00:00:00.000Z", reason: expect.stringContaining('"b" is paused') },
    });
  });

  test("whatever happens, a task stays on its planned routes, gives a reason for each move, and ends", () => {
    const happenings = {
      red,
      "provider down": (task) => outage(task, "provider"),
      "model retired": (task) => outage(task, "model"),
      ...Object.fromEntries(["a", "b", "c", "ab"].map((names) => [`${names} paused`, (task) => pause(task, ...names)])),
    };
    const story = fc.array(fc.constantFrom("red", "red", ...Object.keys(happenings)), { minLength: 30, maxLength: 40 });
    const property = fc.property(story, (names) => {
      let task = routed();
      let reds = 0;
      for (const name of names) {
        if (!task.invocation) break;
        const before = task;
        task = happenings[name](task);
        reds += Number(name === "red");
        expect(LADDER).toContainEqual(task.route);
        const added = task.routing.reasons.slice(before.routing.reasons.length);
        if (task.route.name === before.route.name) expect(added).toEqual([]);
        else expect([added[0], added.at(-1)]).toMatchObject([{ route: before.route.name }, { route: task.route.name }]);
      }
      expect(reds).toBeLessThanOrEqual(7);
      expect(Task.parse(task)).toEqual(task);
    });
    fc.assert(property, { seed: 5, numRuns: 400 });
  });
});
