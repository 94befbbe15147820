// One real Max task on a team's server, where the tests can write to the database as an intruder would.
import { spawnSync } from "node:child_process";
import { createPublicKey, generateKeyPairSync } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { bundleFromJSON } from "@sigstore/bundle";
import { toSignedEntity, Verifier } from "@sigstore/verify";
import fc from "fast-check";
import pg from "pg";
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { verify } from "../../cli/commands/verify.js";
import { claimsOf } from "../../control-plane/receipts/claims.js";
import { Keyring } from "../../control-plane/receipts/keyring.js";
import { connectDatabase } from "../../control-plane/prisma/database.js";
import { Vault } from "../../control-plane/remotes/vault.js";
import { planBinding } from "../../control-plane/review/authority.js";
import { evidenceOf } from "../../control-plane/tasks/binding.js";
import { deltaHashes, SealedDelta } from "../../proto/delta.js";
import { bindingOf } from "../../proto/evidence.js";
import { canonicalJson, sha256 } from "../../proto/hash.js";
import { ledgerHash } from "../../proto/ledger.js";
import { PolicyFile } from "../../proto/policy.js";
import { keyIdOf, openReceipt, signReceipt } from "../../proto/receipt-envelope.js";
import { statementOf } from "../../proto/receipt.js";
import { missingChecks, missingReview } from "../../proto/shortfall.js";
import { Task } from "../../proto/task.js";
import { CLI, git, Installation, writeFiles } from "../../scripts/lib/installation.mjs";
import { approve, startProvider } from "../../scripts/lib/scripted-provider.mjs";
import { register, runOn, succeeded } from "../support/delivery.js";
import { SCRIPT_ROUTE, Team } from "../support/deployments.js";
import { scratchFolder } from "../support/files.js";
import { GitHubMock } from "../support/forge-mocks.js";
import { changesOf, leavesOf, withLeaf } from "../support/leaves.js";
import { printed } from "../support/servers.js";

const SECRET = `dummy-secret-${"s".repeat(32)}`;
const LEAD = ["--fingerprint", "anthropic:claude-sonnet-4-6:default"];
const POLICY = {
  gates: [{ argv: "test -f data.bin", env: { LEVEL: "a-private-value" } }],
  protect: ["LICENSE"],
  risk: { high: ["data.bin"] },
  review: [{ risk: "high", sign_off: ["alice"] }],
};
const BEFORE_RECEIPTS = {
  mode: "lite",
  mode_reason: undefined,
  reviewer: undefined,
  reviews: undefined,
  approvals: undefined,
};
const WORK = `
node -e 'fetch(process.env.ANTHROPIC_BASE_URL + "/v1/messages", { method: "POST", headers: { "content-type": "application/json" },
  body: JSON.stringify({ model: "claude-haiku-4-5", max_tokens: 9, messages: [{ role: "user", content: "Go" }] }) }).then((r) => r.text())'
printf '\\0\\1' >data.bin; echo more >>README.md; echo "Be brief." >AGENTS.md`;

let provider, forge, team, db, project, id, stored, envelope, statement, pem, pushed, folder;
const stale = (pattern) => ({ status: "approval_stale", message: expect.stringMatching(pattern) });
const deliver = async () => (await team.api(`/tasks/${id}/delivery`)).json();
const storeTask = (task) => db.query("UPDATE task SET document = $1", [JSON.stringify(task)]);
const storeDelta = (delta) => db.query("UPDATE delta SET document = $1", [JSON.stringify(delta)]);
const storeReceipt = (receipt) => db.query("UPDATE receipt SET envelope = $1", [JSON.stringify(receipt)]);
const withPayload = (value) => ({ ...envelope, payload: Buffer.from(canonicalJson(value)).toString("base64") });

beforeAll(async () => {
  const finals = [{ text: "Looks good to me!" }, approve("Checked for @someone, and sound.")];
  provider = await startProvider(({ checkpoint }) => {
    if (!checkpoint) return { text: "Done", model: "claude-haiku-4-5-20251001" };
    return checkpoint === "plan" ? approve() : finals.shift();
  });
  forge = await new GitHubMock().start();
  const config = {
    providers: { local: { protocol: "anthropic", base_url: provider.url, key_env: "DUMMY_KEY" } },
    routes: {
      script: { ...SCRIPT_ROUTE, provider: "local", model: "claude-haiku-4-5" },
      opus: { provider: "local", model: "claude-opus-4-8", rung: "orchestrator", provider_retries: 0 },
    },
    forges: { hosts: [{ url: forge.url, kind: "github" }] },
  };
  team = await Team.start({ config, env: { DUMMY_KEY: "dummy", COUNTERSIGN_SECRET_KEY: SECRET } });
  folder = team.caller.folder;
  project = await register(team, forge, "app", { "README.md": "A\n", ".countersign.yaml": JSON.stringify(POLICY) });
  project.git("config", "receive.fsckObjects", "true");

  const task = succeeded(await runOn(team, "app", WORK, { flags: [...LEAD, "--plan", "Write it", "--budget", "5"] }));
  const approval = ["approve", (id = task.id), "--binding", task.binding];
  expect(await team.json([...approval, ...LEAD])).toMatchObject({ code: 3 });
  expect(await team.json([...approval, ...LEAD])).toMatchObject({ code: 0, waiting_for: "approval" });
  expect((await team.api(`/tasks/${id}/receipt`)).status, "before the sign-off").toBe(400);
  succeeded(await team.caller.json(approval, { env: { COUNTERSIGN_TOKEN: await team.token("user", "alice") } }));
  pushed = succeeded(await team.json(["push", id, "--pr"])).push;

  succeeded(await team.json(["receipt", id, "--output", "receipt.json"]));
  envelope = JSON.parse(readFileSync(join(folder, "receipt.json"), "utf8"));
  statement = JSON.parse(Buffer.from(envelope.payload, "base64").toString());
  pem = (await team.caller.cli(["admin", "key", "show"])).stdout;
  writeFiles(folder, { "keys.pem": pem });

  db = new pg.Client(team.postgres.url);
  await db.connect();
  await expect(storeReceipt({})).rejects.toThrow("UPDATE on receipt is not allowed");
  await expect(db.query("DELETE FROM receipt")).rejects.toThrow("not allowed");
  // This session's writes now pass the triggers.
  await db.query("SET session_replication_role = replica; SET synchronous_commit = off");
  const documentIn = async (table) => JSON.parse((await db.query(`SELECT document FROM ${table}`)).rows[0].document);
  stored = { task: await documentIn("task"), delta: await documentIn("delta") };
});

afterEach(async () => {
  await storeTask(stored.task);
  await storeDelta(stored.delta);
  await storeReceipt(envelope);
});

afterAll(async () => {
  await db?.end();
  await team?.remove();
  forge?.stop();
  provider?.close();
});

/** The task with every hash that follows from its fields worked out again. */
function rehashed(changed, delta?) {
  const task = Task.parse(changed);
  if (delta) Object.assign(task.delta, deltaHashes(delta), { result_tree: delta.result_tree });
  for (const review of task.reviews ?? []) if (review.checkpoint === "plan") review.binding = planBinding(task);
  const evidence = evidenceOf(task);
  if (!evidence) return task;
  return JSON.parse(JSON.stringify(task).replaceAll(stored.task.binding, bindingOf(evidence)));
}

test("a receipt says who did what, and how each of them is known", async () => {
  const shown = await team.json(["show", id]);
  const opus = expect.stringMatching(/^anthropic:claude-opus-4-8:/);
  const lead = { name: "developer", known_by: "declared", fingerprint: LEAD[1] };
  expect(statement).toMatchObject({
    _type: "https://in-toto.io/Statement/v1",
    subject: [{ digest: { gitTree: project.tip(`${pushed.commit}^{tree}`) } }],
    predicate: {
      binding: shown.binding,
      mode: "max",
      mode_reason: shown.mode_reason,
      base_commit: project.tip(),
      snapshot_is_base: true,
      gates: [{ outcome: "passed", argv: ["test", "-f", "data.bin"], variables: ["LEVEL"] }],
      findings: shown.findings.map(({ check, file }) => ({ check, file })),
      unread: ["data.bin"],
      lead,
      authored: false,
      worker_models: [{ served: "claude-haiku-4-5-20251001", observed_fingerprint: expect.stringContaining("haiku") }],
      reviews: [
        { checkpoint: "plan", decision: "approve", observed_fingerprint: opus },
        { checkpoint: "final", decision: null },
        { checkpoint: "final", decision: "approve", observed_fingerprint: opus },
      ],
      approvals: [{ by: lead }, { by: { name: "alice", known_by: "person_token" } }],
      cost: { micro_usd: Math.round(shown.cost_usd * 1e6) },
    },
  });
  expect(shown.cost_usd).toBeGreaterThan(0);
  expect(JSON.stringify(statement)).not.toMatch(/a-private-value|countersign-try-/);
  expect(forge.pulls("acme/app")[0].body).toMatch(
    /final check: approve from anthropic:claude-opus.*\n {2}Checked for @\u2060someone.*\nfinal check: no valid verdict[^]*by: alice \(a person/,
  );

  const hidden = structuredClone(stored.task);
  hidden.spec.gates[0].hidden = hidden.verification.gates[0].hidden = ["secret/"];
  expect(claimsOf(rehashed(hidden)).gates).toEqual([{ outcome: "passed", hidden: true }]);
  const oldAgent = rehashed({ ...stored.task, created_by: { kind: "agent", name: "old" } });
  oldAgent.approvals[0].by = oldAgent.created_by;
  expect(claimsOf(oldAgent).lead).toEqual({ kind: "agent", name: "old", known_by: "unidentified" });
});

test("Sigstore's DSSE verifier takes a receipt, and refuses an edited one", () => {
  const trust = { publicKey: () => ({ publicKey: createPublicKey(pem), validFor: () => true }) };
  const verifier = new Verifier(trust, { tlogThreshold: 0, ctlogThreshold: 0, timestampThreshold: 0 });
  const check = (dsseEnvelope) => {
    const verificationMaterial = { publicKey: { hint: envelope.signatures[0].keyid } };
    const mediaType = "application/vnd.dev.sigstore.bundle.v0.3+json";
    return verifier.verify(toSignedEntity(bundleFromJSON({ mediaType, verificationMaterial, dsseEnvelope })));
  };
  expect(check(envelope).key.asymmetricKeyType).toBe("ed25519");
  expect(() => check(withPayload({ ...statement, subject: [] }))).toThrow("signature verification failed");
});

describe("changing any one bound field is detected", () => {
  /** A field that is not listed here must be bound. */
  const UNBOUND = {
    "the lifecycle's bookkeeping, from which nothing is delivered":
      /^(status|message|phase|phase_started_at|phases|waiting_for|invocation|start_tree|invocations_started|losses|attempt)(\.|$)/,
    "what happens after approval": /^(applied|push)(\.|$)/,
    "words that are no evidence": /^(revisions|question|worker_summary|notes|repository_name|created_at)(\.|$)/,
    "a limit on spending; the receipt has what was spent": /^budget_micro_usd$/,
    "only for a refresh, which needs a new approval": /^(own_gates|snapshot\.remote)(\.|$)/,
    "where the bound policy was read from": /^snapshot\.policy_tree$/,
    "why it went to its routes; the routes themselves are bound": /^routing\.(?!ladder)/,
    "how the bound image was built": /^environment\./,
    "a summary for display; the sealed delta has the changes":
      /^delta\.files\.\d+\.(change|removed)$|^delta\.files\.[01]\./,
  };

  /** One other value that the schema takes, and the leaf's removal if it takes that. The server parses with the same. */
  function* editsOf(document, schema, skip?) {
    for (const [seed, path] of leavesOf(document).entries()) {
      const name = path.join(".");
      if (skip?.(name)) continue;
      const valid = (edited) => schema.safeParse(edited).success;
      const changed = changesOf(document, path, seed).find(valid);
      const edits = [changed, withLeaf(document, path)].filter(valid);
      if (edits.length === 0) expect(name, "no edit was found").toMatch(/(^|\.)(version|before)$|\.(gates|findings)$/);
      for (const edited of edits) yield { name, edited };
    }
  }

  test("in the stored task, with or without its hashes recomputed @slow", async () => {
    const missed = [];
    let tried = 0;
    const unbound = (name) => Object.values(UNBOUND).some((pattern) => pattern.test(name));
    for (const { name, edited } of editsOf(stored.task, Task, unbound)) {
      const versions = new Set([edited, rehashed(edited)].map(canonicalJson));
      versions.delete(canonicalJson(stored.task));
      for (const version of versions) {
        await storeTask(JSON.parse(version));
        tried += 1;
        if ((await deliver()).status !== "approval_stale") missed.push(name);
      }
    }
    expect(missed).toEqual([]);
    expect(tried).toBeGreaterThan(150);
    await storeTask(rehashed(stored.task));
    expect(await deliver()).toMatchObject({ approval: { binding: stored.task.binding } });
  });

  test("in the sealed delta, with or without its hashes recomputed", async () => {
    const edits = [...editsOf(stored.delta, SealedDelta)];
    expect(edits.length).toBeGreaterThan(15);
    for (const { name, edited } of edits) {
      await storeDelta(edited);
      for (const task of [stored.task, rehashed(stored.task, edited)]) {
        await storeTask(task);
        expect((await deliver()).status, name).toBe("approval_stale");
      }
    }
  });

  test("in a receipt, by the verifier and by the server", async () => {
    const keys = [createPublicKey(pem)];
    expect(openReceipt(withPayload(statement), keys)).toMatchObject({ statement });
    const edits = (document) => leavesOf(document).map((path, seed) => changesOf(document, path, seed)[0]);
    for (const edited of [...edits(statement).map(withPayload), ...edits(envelope)]) {
      expect(openReceipt(edited, keys)).toMatch(/^(bad_signature|unknown_key)$/);
      await storeReceipt(edited);
      expect(await deliver()).toMatchObject(stale(/^The receipt of/));
    }
    const signed = fc.constantFrom(["payload"], ["signatures", 0, "sig"]);
    fc.assert(
      fc.property(signed, fc.nat(), fc.constantFrom(..."Aa0 !"), fc.nat(1), (path, back, char, replaced) => {
        const text = path.reduce((part, key) => part[key], envelope);
        const at = text.length - 1 - (back % text.length);
        const edited = text.slice(0, at) + char + text.slice(at + replaced);
        return edited === text || openReceipt(withLeaf(envelope, path, edited), keys) === "bad_signature";
      }),
      { seed: 1, numRuns: 300 },
    );
  });

  test("as is a task dressed up as an earlier release's, and an approval that skips the reviewer is not signed", async () => {
    await storeTask(rehashed({ ...stored.task, ...BEFORE_RECEIPTS }));
    expect(await deliver()).toMatchObject(stale(/^The receipt of/));
    expect(await team.json(["push", id])).toMatchObject(stale(/^The receipt of/));

    await storeTask(stored.task);
    await db.query("UPDATE receipt SET task_id = 'another'");
    expect(await deliver()).toMatchObject(stale(/is missing/));
    await db.query("UPDATE receipt SET task_id = $1", [id]);

    const policy = { ...stored.task.policy, review: undefined };
    const reviews = stored.task.reviews.slice(0, 1);
    const unreviewed = rehashed({ ...stored.task, policy, reviews, approvals: undefined, waiting_for: "apply" });
    await storeTask(unreviewed);
    const repeated = await team.json(["approve", id, "--binding", unreviewed.binding, ...LEAD]);
    expect(repeated).toMatchObject({ status: "approval_stale" });
    expect((await db.query("SELECT id FROM receipt")).rows).toHaveLength(1);
  });

  test("as is a receipt that a planted key signed", async () => {
    const { publicKey, privateKey } = generateKeyPairSync("ed25519");
    const planted = publicKey.export({ type: "spki", format: "pem" });
    await db.query("INSERT INTO signing_key SELECT $1, $2, seals FROM signing_key", [keyIdOf(publicKey), planted]);
    onTestFinished(() => db.query("DELETE FROM signing_key WHERE public_key = $1", [planted]));
    const forged = rehashed(withLeaf(stored.task, ["spec", "goal"], "Another goal"));
    await storeTask(forged);
    await storeReceipt(signReceipt(statementOf({ ...statement.predicate, ...claimsOf(forged) }), privateKey).envelope);
    expect(await deliver()).toMatchObject(stale(/secret does not open/));
    expect((await (await team.api("/keys")).json()).keys).toHaveLength(1);
  });
});

test("an approval from before receipts is delivered without one, and is signed when it is repeated", async () => {
  await db.query("UPDATE receipt SET task_id = 'another'");
  onTestFinished(async () => {
    await db.query("DELETE FROM receipt WHERE task_id = $1", [id]);
    await db.query("UPDATE receipt SET task_id = $1", [id]);
    await storeReceipt(envelope);
  });
  const old = rehashed({
    ...stored.task,
    ...BEFORE_RECEIPTS,
    policy: { gates: [], protect: [] },
    waiting_for: "apply",
  });
  await storeTask(old);
  expect(await deliver()).toHaveProperty("approval");
  const { message } = await (await team.api(`/tasks/${id}/receipt`)).json();
  succeeded(await team.json(message.split("Next: countersign ")[1].split(" ")));
  const signed = openReceipt(await (await team.api(`/tasks/${id}/receipt`)).json(), [createPublicKey(pem)]);
  expect(signed).toMatchObject({ statement: { predicate: { binding: old.binding, mode_reason: null } } });
});

test("a policy's demands are missing only where the receipt lacks them", () => {
  const max = statement.predicate;
  const rules = (...review) => ({ review: review.map((rule) => ({ source: "theirs", ...rule })) });
  const missing = (edits, policy) => missingReview({ ...max, ...edits }, policy, ["README.md"]);
  expect(missing({ mode: "lite" }, rules({ mode: "max" }))).toEqual(["mode: max"]);
  expect(missing({ mode: "lite" }, rules({ paths: ["other/"], mode: "max" }))).toEqual([]);
  expect(missing({}, rules({ mode: "max" }, { sign_off: ["alice", "bob"] }))).toEqual([]);
  expect(
    missing(
      {},
      { ...rules({ other_vendor: true, sign_off: ["developer"] }), refuse: ["agent_instructions", "secret"] },
    ),
  ).toEqual(["a reviewer from another vendor", "a sign-off from developer", "no finding of agent_instructions"]);
  expect(
    missing({ reviews: [{ observed_fingerprint: "openai:gpt-5.5:default" }] }, rules({ other_vendor: true })),
  ).toEqual([]);
  expect(missing({ authored: true, lead: max.approvals[1].by }, rules({ sign_off: ["alice"] }))).toHaveLength(1);
  const byRisk = rules({ risk: "high", sign_off: ["bob"] });
  expect(missing({ risk: "low" }, byRisk)).toEqual([]);
  expect(missing({ risk: "low" }, { ...byRisk, risk: { high: ["*.md"] } })).toHaveLength(1);

  const gates = [...POLICY.gates, "npm test", { argv: "true", hidden: true }];
  expect(missingChecks(max, PolicyFile.parse({ gates, protect: ["*.md"] }), ["README.md", "a.js"])).toEqual([
    "the gate npm test",
    "a hidden gate",
    "no change to README.md",
  ]);
});

describe("verify", () => {
  const key = () => ["--key", join(folder, "keys.pem")];

  test("needs a pinned key and no server, and reads a receipt however it was saved", async () => {
    const offline = new Installation();
    onTestFinished(() => offline.remove());
    const file = join(folder, "receipt.json");
    expect(await offline.json(["verify", file])).toMatchObject({ code: 2, message: expect.stringMatching(/pinned/) });
    const { code, stdout } = await offline.cli(["verify", file, ...key()]);
    expect([code, existsSync(offline.home)]).toEqual([0, false]);
    expect(stdout).toMatch(/Unread +data.bin[^]*final check: approve[^]*alice[^]*No commit was checked/);

    const other = generateKeyPairSync("ed25519").publicKey.export({ type: "spki", format: "pem" });
    const json = (await team.caller.cli(["receipt", id, "--json"])).stdout;
    const saved = (text) => Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`, "utf16le");
    const urlSafe = { ...envelope, payload: Buffer.from(envelope.payload, "base64").toString("base64url") };
    const cases = [
      [saved(json), saved(other + pem), "ok"],
      [JSON.stringify(urlSafe, null, "\t"), pem.replace(/^#.*\n/, "").replaceAll("\n", "\\n"), "ok"],
      [json, other + pem.replace(/^/gm, "# "), "approval_stale"],
      [JSON.stringify(withPayload(withLeaf(statement, ["predicate", "unread"], []))), pem, "approval_stale"],
      [json.replace("{", '{"payload": "",'), pem, "needs_context"],
      [json.slice(0, 200), pem, "needs_context"],
      [json, pem.replace("MCow", ""), "needs_context"],
      [json, json, "needs_context"],
    ];
    for (const [index, [receipt, keys, status]] of cases.entries()) {
      writeFiles(offline.folder, { receipt, keys });
      const outcome = verify(join(offline.folder, "receipt"), { key: [join(offline.folder, "keys")] });
      expect(
        await outcome.then(
          ({ document }) => document.status,
          (error) => error.status,
        ),
        `case ${index}`,
      ).toBe(status);
    }
  });

  test("takes only the approved parent and tree, whatever replace refs and grafts say", async () => {
    const clone = scratchFolder();
    git(clone, "clone", "--quiet", project.bare, ".");
    git(clone, "fsck", "--strict");
    const check = (...args) => team.caller.json(["verify", ...args, ...key()], { cwd: clone });
    const [base, good, file] = [project.tip(), pushed.commit, join(folder, "receipt.json")];
    const commit = (tree, ...parents) =>
      git(clone, "commit-tree", `${tree}^{tree}`, "-m", "Other", ...parents.flatMap((parent) => ["-p", parent]));
    const digest = `sha256:${sha256(Buffer.from(envelope.payload, "base64"))}`;
    expect(git(clone, "log", "-1", "--format=%(trailers:key=Countersign-Receipt,valueonly)", good)).toBe(digest);
    expect(await check(file, "--commit", commit(good, base))).toMatchObject({ code: 0, receipts: [{ digest }] });

    const later = commit(base, base);
    const [moved, merge] = [commit(good, later), commit(good, base, later)];
    git(clone, "config", "core.useReplaceRefs", "true");
    git(clone, "replace", later, good);
    writeFiles(clone, { ".git/info/grafts": `${moved} ${base}\n${merge} ${base}\n` });
    expect(await check(file, "--commit", later)).toMatchObject(stale(/has the tree/));
    expect(await check(file, "--commit", moved)).toMatchObject(stale(/has the parent/));
    expect(await check("--since", base, "--commit", merge)).toMatchObject(stale(/has 2 parents/));
    expect(await check("--since", good, "--commit", good)).toMatchObject(stale(/nothing to check/));

    // An approved commit does not vouch for the history below it.
    const unrelated = commit(base);
    expect(await check("--since", unrelated, "--commit", good)).toMatchObject({ code: 2 });
    const { publicKey, privateKey } = generateKeyPairSync("ed25519");
    const onLater = signReceipt(statementOf({ ...statement.predicate, base_commit: later }), privateKey).envelope;
    const raw = git(clone, "cat-file", "commit", good).replace(base, later);
    writeFiles(clone, {
      "commit.txt": `${raw.replace(/^(countersign-receipt ).*/m, `$1${JSON.stringify(onLater)}`)}\n`,
      "other.pem": publicKey.export({ type: "spki", format: "pem" }),
    });
    const top = git(clone, "hash-object", "-w", "-t", "commit", "commit.txt");
    expect(await check("--since", base, "--commit", top, "--key", "other.pem")).toMatchObject(
      stale(`${later.slice(0, 12)} carries no receipt`),
    );
  });

  test("as the manual's CI script, passes the pushed branch from a shallow clone and fails a commit on top or a new rule @slow", async () => {
    const manual = readFileSync("docs/receipts.md", "utf8");
    const [, script] = /```sh\n(set -eu\n[^]*?)```/.exec(manual);
    const verifier = join(scratchFolder(), "countersign");
    writeFileSync(verifier, `#!/bin/sh\nexec "${process.execPath}" "${CLI}" "$@"\n`, { mode: 0o755 });
    const other = generateKeyPairSync("ed25519").publicKey.export({ type: "spki", format: "pem" }).toString().trim();
    const ci = (HEAD_SHA, COUNTERSIGN_PUBLIC_KEY = pem) => {
      const cwd = scratchFolder();
      git(cwd, "clone", "--quiet", "--depth=1", `file://${project.bare}`, ".");
      // A file that is named after a key must not stand in for it.
      writeFiles(cwd, { [other]: pem });
      const pins = { COUNTERSIGN_PUBLIC_KEY, VERIFIER: verifier, BASE_BRANCH: "main", HEAD_SHA };
      const { status, stdout, stderr } = spawnSync("sh", ["-c", script], { cwd, env: { ...team.caller.env, ...pins } });
      return `${status}: ${stdout}${stderr}`;
    };
    project.commit({ "later.txt": "a teammate's\n" });
    expect(ci(pushed.commit)).toMatch(/^0: [^]*Verified 1 commit/);
    expect(ci(pushed.commit, other)).toMatch(/^4: .*not signed by a trusted key/);
    expect(ci(project.commit({ "extra.txt": "unreviewed\n" }, pushed.branch))).toMatch(/^4: .*carries no receipt/);

    project.commit({ ".countersign.yaml": "review: { paths: [README.md], sign_off: [bob] }" });
    expect(ci(pushed.commit)).toMatch(/^4: .*asks for: a sign-off from bob/);
    expect(await team.json(["push", id, "--branch", "again"])).toMatchObject({
      code: 2,
      message: expect.stringContaining("lacks: a sign-off from bob"),
    });
    for (const [policy, warning] of [
      ["gates: [make lint]", "gate: make lint"],
      ["protec: [a]", "protec"],
    ]) {
      project.commit({ ".countersign.yaml": policy });
      const again = await team.json(["push", id, "--branch", `after-${warning.slice(0, 4)}`]);
      expect(again.stderr).toMatch(new RegExp(`did not check: .*${warning}`));
    }
  });
});

test("a receipt shows a ledger that was rewritten or cut short", async () => {
  const check = () => team.json(["admin", "ledger", "check", "--receipt", "receipt.json", "--key", "keys.pem"]);
  succeeded(await check());
  const { seq } = statement.predicate.ledger;
  const [{ document }] = (await db.query("SELECT document FROM ledger_entry WHERE seq = $1", [seq])).rows;
  expect(JSON.parse(document)).toMatchObject({ type: "approved", data: { by: { name: "alice" } } });
  const body = JSON.parse(document.replace("alice", "bob"));
  await db.query("DELETE FROM ledger_entry WHERE seq >= $1", [seq]);
  expect(await check()).toMatchObject(stale(/cut short/));
  await db.query("INSERT INTO ledger_entry VALUES ($1, $2, $3, $4)", [seq, id, canonicalJson(body), ledgerHash(body)]);
  expect(await check()).toMatchObject(stale(/rewritten/));
});

test("keys rotate, survive a change of secret, and are made by a replica that shares none", async () => {
  expect(await team.json(["admin", "key", "rotate"])).toMatchObject({
    code: 2,
    message: expect.stringMatching(/needs the role admin/),
  });
  const { keys } = succeeded(await team.server.json(["admin", "key", "rotate"]));
  expect(keys).toMatchObject([{ retired_at: null }, { id: envelope.signatures[0].keyid }]);
  succeeded(await team.server.json(["verify", join(folder, "receipt.json")]));
  expect(await deliver()).toHaveProperty("approval");

  const database = await connectDatabase({ connectionString: team.postgres.url });
  onTestFinished(() => database.close());
  const replica = async (secret) => {
    const home = scratchFolder();
    const keyring = new Keyring(new Vault(home, secret), home, true);
    await keyring.start(database.db);
    const trusted = (await keyring.trusted(database.db)).map((each) => each.id);
    return { signs: keyIdOf(createPublicKey(await keyring.signer(database.db))), trusted };
  };
  const [next, ids] = [`dummy-secret-${"n".repeat(32)}`, keys.map((each) => each.id)];
  for (const secret of [`${next},${SECRET}`, next, SECRET]) {
    expect(await replica(secret)).toEqual({ signs: ids[0], trusted: ids });
  }

  const alone = new Installation({
    env: { COUNTERSIGN_DATABASE_URL: team.postgres.url, COUNTERSIGN_NATS_URL: team.nats.url },
  });
  onTestFinished(() => alone.remove());
  await printed(alone.spawn(["serve"]), /Listening on/);
  expect(await alone.json(["receipt", id])).toMatchObject({ code: 0, ...envelope });
  expect((await alone.json(["admin", "key", "show"])).keys.map(({ confirmed }) => confirmed)).toEqual([
    true,
    false,
    false,
  ]);
});
