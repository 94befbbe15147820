// Start-up and the background loops, on two replicas that share PostgreSQL and NATS. The test stands in for runners.
import { mkdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { connectDatabase } from "../../control-plane/prisma/database.js";
import { readMigrations } from "../../control-plane/prisma/migrate.js";
import { Installation } from "../../scripts/lib/installation.mjs";
import { approve, startProvider } from "../../scripts/lib/scripted-provider.mjs";
import { SCRIPT_ROUTE, Team } from "../support/deployments.js";
import { end, printed, startNats, startPostgres } from "../support/servers.js";
import { MODEL, standIn } from "../support/stand-in.js";
import { SECRET, startReceiver } from "../support/triggers.js";

const PATIENCE = { timeout: 60_000, interval: 200 };

describe("two replicas @slow", () => {
  const cs = new Team();
  const processes = [];
  let replicas, provider, receiver, stand, repo, config;

  const read = async (path, options?) => (await cs.api(path, options)).json();
  const count = async (from, values?) => Number((await cs.sql(`SELECT count(*) FROM ${from}`, values))[0].count);
  const entries = (type, id = null) =>
    count("ledger_entry WHERE task_id IS NOT DISTINCT FROM $2 AND document::json->>'type' = $1", [type, id]);
  const waiting = () => count("pg_stat_activity WHERE wait_event_type = 'Lock'");
  const cancel = (id) => cs.api(`/tasks/${id}/cancel`, { json: {} });

  async function restart(...indexes) {
    await Promise.all(
      indexes.map(async (index) => {
        await end(processes[index]);
        processes[index] = replicas[index].spawn(["serve"]);
        await printed(processes[index], /Listening on/);
      }),
    );
  }

  async function submit(...flags) {
    const task = await cs.caller.json(["run", "Work", "--gate", "true", "--detach", ...flags], { cwd: repo });
    expect(task, task.message).toMatchObject({ code: 0 });
    return task.id;
  }

  /** Holds a lock until both replicas have found the same work and wait to do it. Returns when both have. */
  async function race(lock, provoke) {
    const client = new pg.Client(cs.postgres.url);
    await client.connect();
    try {
      await client.query(`BEGIN; ${lock}`);
      const provoked = provoke();
      await vi.waitUntil(async () => (await waiting()) >= 2, PATIENCE);
      await client.query("COMMIT");
      await provoked;
      await vi.waitUntil(async () => (await waiting()) === 0, PATIENCE);
      await client.query(`BEGIN; ${lock}; COMMIT`);
    } finally {
      await client.end();
    }
  }
  const taskLock = (id) => `SELECT FROM task WHERE id = '${id}' FOR NO KEY UPDATE`;

  beforeAll(async () => {
    [cs.postgres, cs.nats] = await Promise.all([startPostgres(), startNats()]);
    provider = await startProvider(() => approve());
    receiver = await startReceiver(() => [204]);
    config = {
      providers: { scripted: { protocol: "anthropic", base_url: provider.url } },
      default_worker: "script",
      routes: {
        script: { ...SCRIPT_ROUTE, provider: "scripted", model: MODEL },
        opus: { provider: "scripted", model: "claude-opus-4-8", rung: "orchestrator" },
      },
      check_drift: false,
      retention: { logs: "30d" },
      fleet: { lease_seconds: 4 },
    };
    const env = {
      SECRET,
      COUNTERSIGN_NATS_URL: cs.nats.url,
      COUNTERSIGN_DATABASE_URL: cs.postgres.url,
      COUNTERSIGN_SECRET_KEY: Buffer.alloc(32, "dummy").toString("base64"),
    };
    replicas = [new Installation({ config, env }), new Installation({ config, env })];
    [cs.server, cs.caller] = [replicas[0], replicas[0]];
    // Prisma's lock, so that both go on from their migrations together.
    await race("SELECT pg_advisory_xact_lock(72707369)", () => restart(0, 1));
    cs.runner = { env: { COUNTERSIGN_TOKEN: await cs.token("runner", "stand-in") } };
    stand = await standIn(cs);
    repo = cs.repository({ "a.txt": "a\n" });
  });

  afterAll(async () => {
    await stand?.bus.close();
    await Promise.all(processes.map((each) => end(each, "SIGINT")));
    await Promise.all([cs.postgres?.stop(), cs.nats?.stop(), ...(replicas ?? []).map((each) => each.remove())]);
    provider?.close();
    receiver?.close();
  });

  test("that start together on nothing make one schema, one signing key and one owner", async () => {
    expect(await count("_prisma_migrations")).toBe(readMigrations().length);
    expect([await count("signing_key"), await count("principal WHERE kind = 'user'")]).toEqual([1, 1]);
    for (const replica of replicas) expect(await replica.json(["admin", "user", "list"])).toMatchObject({ code: 0 });
  });

  test("take an expired lease back once", async () => {
    const id = await submit();
    await stand.claim();
    await race(taskLock(id), () => {});
    expect([await entries("lost", id), await entries("queued", id)]).toEqual([1, 2]);
    const claims = await Promise.all([stand.claim(), stand.claim(), stand.claim(), stand.claim()]);
    expect(claims.flatMap(({ invocation }) => invocation ?? [])).toEqual([`${id}-2`]);
    await cancel(id);
  });

  test("free a task that a pause held once", async () => {
    const id = await submit();
    await read("/providers/scripted/pause", { json: {} });
    expect(await stand.claim()).toMatchObject({ type: "ok" });
    const before = await entries("delayed", id);
    await race(taskLock(id), () => cs.sql("DELETE FROM provider_hold"));
    expect(await entries("delayed", id)).toBe(before + 1);
    await cancel(id);
  });

  test("complete a log that was cut short once", async () => {
    const id = await submit();
    await cancel(id);
    await race(taskLock(id), () => cs.sql("INSERT INTO log_tail VALUES ($1, 0, 'the end', 0)", [`${id}-1`]));
    expect([await count("log_batch WHERE task_id = $1", [id]), await count("log_tail")]).toEqual([1, 0]);
  });

  test("ask a reviewer once, and again only when the replica that asked has died", async () => {
    provider.script = () => undefined;
    await end(processes[1]);
    const id = await submit("--mode", "max", "--reviewer", "opus");
    await expect.poll(() => provider.calls).toHaveLength(1);
    await restart(1);
    // The lease is renewed while the other replica looks for work, for longer than it lasts.
    const [{ until }] = await cs.sql("SELECT now() + interval '10 seconds' AS until");
    await expect.poll(() => count("open_review WHERE expires_at > $1", [until])).toBe(1);
    expect(provider.calls).toHaveLength(1);

    provider.script = () => approve();
    await end(processes[0], "SIGKILL");
    await expect.poll(() => entries("reviewed", id)).toBe(1);
    expect(provider.calls).toHaveLength(2);
    await restart(0);
    await cancel(id);
  });

  test("cancel a late canary once, and clean up an old log once", async () => {
    const { task: id } = await read("/canaries", { json: { route: "script" } });
    await Promise.all(processes.map((each) => end(each)));
    await cs.sql("UPDATE task SET created_at = now() - interval '1 hour' WHERE id = $1", [id]);
    await cs.sql("UPDATE task SET updated_at = now() - interval '10 years' WHERE state = 'ended'");
    await race(taskLock(id), () => restart(0, 1));
    expect(await entries("cancelled", id)).toBe(1);
    await expect.poll(() => entries("cleaned")).toBe(1);
    expect(await cs.sql("SELECT sequence FROM log_batch")).toEqual([{ sequence: -1 }]);
  });

  describe("with different configurations", () => {
    /** Half a day from now, so that only the test makes it due. */
    const cron = `0 ${(new Date().getUTCHours() + 12) % 24} * * *`;
    const schedule = { cron, repo: "absent", budget: 1, late_seconds: "24h", task: "Work" };
    const remembered = async () => [await count("schedule"), await count("ledger_cursor WHERE name LIKE 'webhook %'")];
    const runs = async () => (await cs.sql("SELECT reason FROM schedule_run ORDER BY id")).map(({ reason }) => reason);

    test("leave each other's schedules and webhooks alone", async () => {
      const webhooks = { news: { url: receiver.url, secret_env: "SECRET", events: "task.ended" } };
      replicas[1].configure({ ...config, schedules: { nightly: schedule }, webhooks });
      replicas[0].configure({ ...config, schedules: { other: schedule } });
      await restart(1);
      await end(processes[1]);

      // All of this falls due while only the replica that lacks them runs.
      await cs.sql(`INSERT INTO schedule_run (schedule, due_at, slots, state, task_id, wake_at)
                    SELECT unnest('{nightly,other}'::text[]), now(), 1, 'starting', unnest('{aaaa,bbbb}'::text[]), now()`);
      await restart(0);
      const id = await submit();
      await cancel(id);
      await expect.poll(runs).toEqual([null, expect.stringMatching(/No repository/)]);
      expect(await remembered()).toEqual([2, 1]);

      await restart(1);
      await expect.poll(() => receiver.requests.map(({ body }) => body)).toEqual([expect.stringContaining(id)]);
      await expect.poll(async () => (await runs())[0]).toMatch(/No repository/);
    });

    test("put back a schedule that the other has forgotten", async () => {
      await cs.sql("DELETE FROM schedule");
      await expect.poll(remembered).toEqual([2, 1]);
    });

    test("forget those that nobody has tended for minutes", async () => {
      await end(processes[1]);
      await cs.sql("UPDATE schedule SET through = now() - interval '1 day' WHERE name = 'nightly'");
      await cs.sql(`INSERT INTO schedule_run (schedule, due_at, slots, state, task_id, wake_at)
                    VALUES ('nightly', now(), 1, 'starting', 'cccc', now() - interval '6 minutes')`);
      await cs.sql("UPDATE ledger_cursor SET seq = 0 WHERE name LIKE 'webhook %'");
      const later = `const now = Date.now; Date.now = () => now() + 6 * 60_000;`;
      await end(processes[0]);
      processes[0] = replicas[0].spawn(["serve"], { node: ["--import", `data:text/javascript,${later}`] });
      await expect.poll(remembered).toEqual([1, 0]);
      await expect.poll(async () => (await runs()).at(-1)).toBe("The schedule was removed.");
    });
  });

  test("do not take each other's locks, though they share a host name and the path of their homes", async () => {
    const database = await connectDatabase({ connectionString: cs.postgres.url });
    onTestFinished(() => database.close());
    const home = join(replicas[0].folder, "mounted");
    const boot = async (work) => {
      vi.resetModules();
      const { ifUnlocked } = await import("../../control-plane/lock.js");
      return ifUnlocked({ db: database.db, home, config: { fleet: { lease_seconds: 600 } } }, "test", work);
    };
    mkdirSync(home);
    await boot(async () => {
      renameSync(home, `${home}-first`);
      mkdirSync(home);
      expect(await boot(async () => "another replica")).toBeUndefined();
      renameSync(`${home}-first`, home);
      expect(await boot(async () => "its own next boot")).toEqual({ result: "its own next boot" });
    });
  });
});
