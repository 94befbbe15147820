// Several approvers, and the roles that they need, on PostgreSQL and NATS with the test in the runners' place.
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { describeTask } from "../../cli/mcp/replies.js";
import { formatKeys } from "../../proto/receipt.js";
import { git } from "../../scripts/lib/installation.mjs";
import { startProvider } from "../../scripts/lib/scripted-provider.mjs";
import { FILES, register, succeeded } from "../support/delivery.js";
import { Team } from "../support/deployments.js";
import { GitHubMock } from "../support/forge-mocks.js";
import { captureOf } from "../support/random-trees.js";
import { agreeable, SONNET } from "../support/reviewing.js";
import { GREEN, REQUEST, standIn } from "../support/stand-in.js";
import { github, SECRET } from "../support/triggers.js";

const POLICY = `${FILES[".countersign.yaml"]}review:
  - { paths: [two/], approvers: 2 }
  - { paths: [other/], self_approval: false }
  - { paths: [named/], sign_off: [intern, first], self_approval: false }
  - { paths: [signed/], sign_off: [intern] }
`;

let cs, provider, forge, fleet, project;
const snapshots = {};
const tokens = {};

beforeAll(async () => {
  [provider, forge] = await Promise.all([startProvider(agreeable), new GitHubMock().start()]);
  const route = (model, rung) => ({ agent: "claude-code", provider: "scripted", model, rung });
  cs = await Team.start({
    runner: false,
    env: { SECRET },
    config: {
      default_worker: "haiku",
      forges: { hosts: [{ url: forge.url, kind: "github" }] },
      providers: {
        scripted: { protocol: "anthropic", base_url: provider.url },
        other: { protocol: "openai", base_url: `${provider.url}/v1` },
      },
      rules: [{ class: ["images"], approvers: 2, self_approval: false }],
      reviewers: ["gpt"],
      triggers: { docs: { repo: "docs", secret_env: "SECRET", allow: "reporter", user: "intern", lead: "opus" } },
      routes: {
        haiku: route("claude-haiku-4-5", "grunt"),
        opus: route("claude-opus-4-8", "orchestrator"),
        gpt: { provider: "other", model: "gpt-5.5", provider_retries: 0 },
      },
    },
  });
  fleet = await standIn(cs);
  const everywhere = (role) => [{ repository: "*", role }];
  for (const [name, kind, grants] of [
    ["first", "user", everywhere("approver")],
    ["second", "user", everywhere("approver")],
    ["third", "user", everywhere("approver")],
    ["intern", "user", [...everywhere("member"), { repository: "docs", role: "approver" }]],
    ["ci", "service", everywhere("approver")],
  ]) {
    await cs.api("/users", { json: { name, kind, grants } });
    tokens[name] = await issue({ kind, name });
  }
  tokens.firstAgain = await issue({ kind: "user", name: "first" });
  tokens.firstNarrow = await issue({ kind: "user", name: "first", scope: "member" });
  project = await register(cs, forge, "shop", { ...FILES, ".countersign.yaml": POLICY });
  await register(cs, forge, "docs");
  for (const name of ["shop", "docs"]) await takeSnapshot(name);
});
afterAll(async () => {
  provider?.close();
  await fleet?.bus.close();
  await Promise.all([cs?.remove(), forge?.stop()]);
});

const issue = async (json) => (await (await cs.api("/tokens", { json })).json()).token;
const post = async (who, path, json, headers = {}) =>
  (await cs.api(path, { json, token: tokens[who], headers })).json();
const get = async (path) => (await cs.api(path)).json();
const approve = (who, { id, binding }, headers?) => post(who, `/tasks/${id}/approve`, { binding }, headers);
const entry = (path, more = {}) => ({ name: path.replace("/", "-"), goal: `Write ${path}`, ...more });
const saying = (text) => ({ message: expect.stringContaining(text) });
const APPROVED = { waiting_for: "apply", quorums: [] };
const needsOther = (name) => ({
  waiting_for: "approval",
  approval: null,
  quorums: [{ needed: 1, given: [], excludes: [name] }],
});

async function takeSnapshot(name) {
  ({ snapshot: snapshots[name] } = await post("first", `/remotes/${name}/snapshots`, {}));
}

async function predicateOf({ id }) {
  const envelope = await get(`/tasks/${id}/receipt`);
  return JSON.parse(Buffer.from(envelope.payload, "base64").toString()).predicate;
}

/** A worker writes the file that its goal names. A lead hands that out, and approves what comes back. */
async function work(claim, fails) {
  const job = await (await claim.get("manifest")).json();
  if (job.kind !== "worker") return claim.finish({ gates: job.gates.map((gate) => ({ ...GREEN, ...gate })) });
  if (fails) return claim.finish({ outcome: "agent_failed" });
  if (job.leads) {
    const headers = { "x-countersign-lease": claim.lease };
    const lead = async (tool, input?) => {
      const json = { version: 1, args: [tool], input: JSON.stringify(input) ?? "" };
      return (await cs.api("/lease/lead", { token: fleet.token, headers, json })).json();
    };
    await (await claim.call({ ...REQUEST, model: job.route.model })).text();
    if (!(await lead("approve")).ok) {
      await lead("spec", { plan: "As asked", success_gates: ["true"] });
      await lead("dispatch", entry("led"));
    }
  } else {
    const path = /^Write (\S+)/m.exec(job.packet)[1];
    await claim.upload(captureOf([[path, { mode: "100644", content: `${claim.lease}\n` }]]));
  }
  return claim.finish();
}

/** Serves the queue until the task rests. */
async function serve({ id, message }, { fails = false } = {}) {
  expect(id, message).toBeDefined();
  for (;;) {
    const claim = await fleet.claim();
    if (claim.type === "claimed") {
      await work(claim, fails);
      continue;
    }
    const task = await get(`/tasks/${id}`);
    if (task.state === "ended" || task.state === "waiting") return task;
    await sleep(10);
  }
}

const start = (who, path, { task = {}, ...request } = {}) =>
  post(who, "/tasks", { snapshot: snapshots.shop, task: { goal: `Write ${path}`, ...task }, ...request });
const run = async (who, path, request?) => serve(await start(who, path, request));
const revise = async (who, { id }) => serve(await post(who, `/tasks/${id}/revise`, { message: "Again" }));

describe("policy", () => {
  test("counts each person once and nobody else, until a new binding clears them", async () => {
    const task = await run("first", "two/a");
    expect(task).toMatchObject({
      quorums: [{ needed: 2, given: [], excludes: [] }],
      ...saying("2 approvers (people)"),
    });
    const oneShort = { waiting_for: "approval", quorums: [{ needed: 2, given: ["first"], excludes: [] }] };
    const waiting = await approve("first", task);
    expect(waiting).toMatchObject({ ...oneShort, ...saying("1 more approver other than first") });
    expect(describeTask(waiting)).toContain("tell the user that 1 more approver other than first must");
    expect(await approve("firstAgain", task)).toMatchObject({ ...oneShort, ...saying("nobody counts twice") });
    expect(await approve("ci", task)).toMatchObject({ ...oneShort, ...saying("not one that the task still needs") });
    expect(await approve("second", task, { "x-countersign-fingerprint": SONNET })).toMatchObject({
      status: "needs_context",
      ...saying("who is not a person"),
    });
    expect((await cs.api(`/tasks/${task.id}/delivery`)).ok).toBe(false);

    const revised = await revise("first", task);
    expect(revised).toMatchObject({ approvals: [], quorums: [{ given: [] }] });
    expect(await approve("second", task)).toMatchObject({ status: "approval_stale" });
    expect(await approve("second", revised)).toMatchObject({ quorums: [{ given: ["second"] }] });
    expect(await approve("first", revised)).toMatchObject(APPROVED);
    const quorum = { source: ".countersign.yaml", needed: 2, people: true, excludes: [] };
    expect((await get(`/tasks/${task.id}/delivery`)).evidence.authority.quorums).toEqual([quorum]);
    expect((await predicateOf(task)).quorums).toEqual([{ ...quorum, met_by: ["second", "first"] }]);

    await cs.sql("UPDATE task SET document = (document::jsonb #- '{approvals,1}')::text WHERE id = $1", [task.id]);
    expect(await get(`/tasks/${task.id}/delivery`)).toMatchObject({ status: "approval_stale" });
  });

  test("loses no approval in a race, and signs one receipt", async () => {
    const task = await run("first", "two/a");
    const replies = await Promise.all(["first", "second", "third"].map((who) => approve(who, task)));
    expect(replies.filter(({ message }) => message.includes("yours was not added"))).toHaveLength(1);
    expect(await get(`/tasks/${task.id}`)).toMatchObject({ ...APPROVED, approvals: { length: 2 } });
    expect(await cs.sql("SELECT id FROM receipt WHERE task_id = $1", [task.id])).toHaveLength(1);
  });

  test("keeps out whoever started the task, and lets nobody who revised it approve alone", async () => {
    const own = await run("first", "other/a");
    expect(await approve("first", own)).toMatchObject(needsOther("first"));
    const revised = await revise("second", own);
    expect(await approve("second", revised)).toMatchObject(needsOther("second"));
    expect(await approve("first", revised)).toMatchObject(APPROVED);
    expect(await predicateOf(own)).toMatchObject({ revised_by: ["second"] });
  });

  test("knows who revised a part of a batch, or the batch while it was stalled @slow", async () => {
    for (const target of [({ children }) => children[0], (whole) => whole]) {
      const stalled = await serve(await start("first", "all", { batch: { tasks: [entry("other/a")] } }), {
        fails: true,
      });
      await revise("second", target(stalled));
      await expect.poll(async () => (await serve(stalled)).waiting_for).toBe("approval");
      expect(await approve("second", await serve(stalled))).toMatchObject(needsOther("second"));
    }
  });

  test("in the rule table adds to the repository's, and holds for a batch with one such task", async () => {
    const tasks = [entry("two/a"), entry("b", { class: "images", worker: "opus" })];
    const task = await run("first", "all", { batch: { tasks } });
    await approve("first", task);
    expect((await approve("second", task)).quorums).toEqual([{ needed: 2, given: ["second"], excludes: ["first"] }]);
    expect(await approve("third", task)).toMatchObject(APPROVED);
  });

  test("takes no sign-off from the task's own starter, or from a member", async () => {
    expect(await approve("first", await run("first", "named/a"))).toMatchObject({ sign_offs: [["intern"]] });
    const task = await run("intern", "signed/a");
    const refused = { status: "needs_context", ...saying("a sign-off takes the role approver on shop") };
    expect(await approve("intern", task)).toMatchObject(refused);
    const max = await run("intern", "signed/a", { mode: "max" });
    expect(await approve("intern", max)).toMatchObject(saying("the lead's verdict, and no sign-off"));
    expect(await approve("intern", await serve(max))).toMatchObject(refused);
    expect(await approve("intern", await run("first", "signed/a"))).toMatchObject(saying("needs the role approver"));
  });
});

describe("a member's task", () => {
  test("in Lite takes any other approver, a service account too, and an approver's has nothing new", async () => {
    const task = await run("intern", "a");
    expect(await approve("intern", task)).toMatchObject({ ...needsOther("intern"), ...saying("role member on shop") });
    expect(await approve("ci", task)).toMatchObject(APPROVED);
    expect(await predicateOf(task)).toMatchObject({
      approvals: [{ by: { name: "intern" }, member: true }, { by: { name: "ci" } }],
      quorums: [{ source: "the role member on shop", people: false, met_by: ["ci"] }],
    });

    const plain = await approve("first", await run("first", "a"));
    expect(plain.approval).toEqual({ binding: plain.binding, by: plain.created_by, at: expect.any(String) });
    expect((await get(`/tasks/${plain.id}/delivery`)).evidence).not.toHaveProperty("authority");
    expect(await predicateOf(plain)).not.toHaveProperty("quorums");
  });

  test.each([
    ["in Max", { mode: "max" }],
    ["with a lead on the fleet", { lead: "opus" }],
    ["as a batch", { batch: { tasks: [entry("a"), entry("b")] } }],
    ["as the best of two", { attempts: 2, first_green: true }],
  ])("%s waits for another approver", async (_, request) => {
    const task = await run("intern", "a", request);
    await approve("intern", task);
    expect(await serve(task)).toMatchObject(needsOther("intern"));
    expect(await approve("second", task)).toMatchObject(APPROVED);
  });

  test("across repositories needs one only where the role is lacking, also after a rerun @slow", async () => {
    const tasks = [entry("a", { lead: "opus" }), entry("b", { snapshot: snapshots.docs })];
    const { id } = await serve(await start("intern", "all", { batch: { tasks } }), { fails: true });
    const { children } = await serve(await post("intern", `/tasks/${id}/rerun`, {}));
    const [shop, docs] = await Promise.all(children.slice(0, 2).map((child) => get(`/tasks/${child.id}`)));
    expect(shop).toMatchObject(needsOther("intern"));
    expect(await approve("intern", docs)).toMatchObject(APPROVED);
  });

  test("that only answers needs nobody", async () => {
    const task = await serve(await start("intern", "a", { task: { kind: "ask" }, attached: ["README.md"] }));
    expect(task, task.message).toMatchObject({ status: "ok", state: "ended", quorums: [] });
    expect(await approve("intern", task)).toMatchObject({ approval: { by: { name: "intern" } } });
  });
});

describe("an approver who is now a member", () => {
  test("gives the lead's verdict and no more, until the role is back", async () => {
    const task = await run("first", "a");
    expect(await approve("firstNarrow", task)).toMatchObject({ ...needsOther("first"), binding: task.binding });
    expect(await approve("first", task)).toMatchObject({ ...APPROVED, approvals: { length: 1 } });
  });

  test.each([
    ["as the lead", { mode: "max" }],
    ["for a lead on the fleet", { mode: "max", lead: "opus" }],
  ])("cannot finish by asking the reviewer again %s", async (_, request) => {
    provider.script = (call) => (call.checkpoint === "final" ? { text: "Hm." } : agreeable(call));
    const task = await run("first", "a", request);
    if (!request.lead) await approve("first", task);
    expect(await serve(task)).toMatchObject({ status: "transport_error", phase: "final_check" });
    provider.script = agreeable;
    expect(await serve(await approve("firstNarrow", task))).toMatchObject(needsOther("first"));
    expect(await approve("second", task)).toMatchObject(APPROVED);
  });

  test("cannot finish by setting a lead on the fleet going", async () => {
    const led = await run("first", "a", { lead: "opus" });
    expect(led).toMatchObject(APPROVED);
    expect(await revise("firstNarrow", led)).toMatchObject(needsOther("first"));

    const batch = { separate: true, tasks: [entry("a", { lead: "opus" })] };
    for (const [action, body] of Object.entries({ rerun: {}, revise: { message: "Again" } })) {
      const { id } = await serve(await start("first", "all", { batch }), { fails: true });
      const { children } = await serve(await post("firstNarrow", `/tasks/${id}/${action}`, body));
      expect(await get(`/tasks/${children[0].id}`), action).toMatchObject(needsOther("first"));
    }
  });
});

test("a revision from a forge needs another approver once the trigger's user is only a member @slow", async () => {
  const send = (event) => {
    const body = JSON.stringify({ ...event, repository: { full_name: "acme/docs" } });
    return cs.api("/triggers/docs/events", { token: "", method: "POST", body, headers: github.headers(body) });
  };
  const latest = async () => (await get("/triggers")).orders[0];
  await send(github.labelled("reporter", 1));
  await expect.poll(latest).toMatchObject({ state: "started" });
  const task = await serve({ id: (await latest()).task });
  expect(task.approval).not.toBeNull();

  await cs.api("/users/intern/grants", { json: { repositories: ["docs"], role: null } });
  await send(github.commented("reporter", 1, 100, "/countersign Once more"));
  await expect.poll(latest).toMatchObject({ state: "revised" });
  expect(await serve(task)).toMatchObject(needsOther("intern"));
  await expect.poll(() => forge.comments("acme/docs", 1).join()).toContain("1 approver other than intern");
});

test("a rule that is newer than a task stops its push and fails verify, and refresh applies it @slow", async () => {
  const env = { COUNTERSIGN_PUBLIC_KEY: formatKeys((await get("/keys")).keys) };
  const verify = (branch) => {
    git(project.clone, "fetch", "--quiet", "origin");
    return cs.caller.json(["verify", "--since", "main", "--commit", `origin/${branch}`], { cwd: project.clone, env });
  };
  const [task, members, led] = [
    await run("first", "a"),
    await run("intern", "b"),
    await run("first", "c", { lead: "opus" }),
  ];
  await approve("first", task);
  await post("first", `/tasks/${task.id}/push`, { branch: "early" });
  project.commit({ ".countersign.yaml": `${POLICY}approvers: 2\n` });
  await takeSnapshot("shop");
  const short = saying(": 1 more approver other than first (a person).");
  expect(await post("first", `/tasks/${task.id}/push`, {})).toMatchObject(short);
  expect(await verify("early")).toMatchObject({ code: 4, ...short });

  const refresh = async (who, { id }) => serve(await post(who, `/tasks/${id}/refresh`, { snapshot: snapshots.shop }));
  expect((await refresh("intern", members)).quorums).toContainEqual(needsOther("intern").quorums[0]);
  expect((await refresh("firstNarrow", led)).quorums).toContainEqual(needsOther("first").quorums[0]);
  const refreshed = await refresh("first", task);
  await approve("first", refreshed);
  expect((await cs.caller.cli(["show", task.id])).stdout).toMatch(/To approve +1 more approver other than first/);
  await approve("second", refreshed);
  await post("first", `/tasks/${task.id}/push`, { branch: "late", pull_request: {} });
  succeeded(await verify("late"));
  expect(project.git("log", "-1", "late")).toMatch(/Approved-By: first .*\n.*Approved-By: second /);
  expect(forge.saw("Required: 2 approvers (people), for .countersign.yaml: met by first, second")).toBe(true);
});
