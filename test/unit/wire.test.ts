import { PGlite } from "@electric-sql/pglite";
import pg from "pg";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Wire } from "../../control-plane/prisma/wire.js";

let pglite, pool;
beforeAll(async () => {
  pglite = await PGlite.create();
  pool = new pg.Pool({ stream: () => new Wire(pglite), user: "postgres", ssl: false, max: 1 });
  await pool.query("CREATE TABLE note (id int UNIQUE DEFERRABLE INITIALLY DEFERRED, body text)");
}, 60_000);
afterAll(async () => {
  await pool.end();
  await pglite.close();
});

const insert = (client, id, body = "") =>
  client.query({ name: "insert", text: "INSERT INTO note VALUES ($1, $2)", values: [id, body] });
const bodies = async (id) =>
  (await pool.query("SELECT body FROM note WHERE id = $1", [id])).rows.map((row) => row.body);

test("each statement gets its own reply, however long, and after any failure", async () => {
  const client = await pool.connect();
  const long = "é".repeat(3 * 2 ** 20);
  for (const [text, values] of [["SELEC $1", [1]], ["SELECT $1::int", ["x"]], ["SELECT 1 / $1::int", [0]], ["SELEC"]]) {
    await expect(client.query(text, values)).rejects.toHaveProperty("code");
    expect((await client.query("SELECT $1::text AS echo", [text])).rows).toEqual([{ echo: text }]);
  }
  await insert(client, 1, long);
  client.release();
  expect((await bodies(1))[0] === long).toBe(true);
});

test("a commit that fails says so, and keeps nothing", async () => {
  const client = await pool.connect();
  await client.query("BEGIN");
  for (const body of ["first", "second"]) await insert(client, 2, body);
  await expect(client.query("COMMIT")).rejects.toHaveProperty("code", "23505");
  client.release();
  expect(await bodies(2)).toEqual([]);
});

test("a new connection inherits neither a transaction nor a statement's name", async () => {
  const dropped = await pool.connect();
  await dropped.query("BEGIN");
  await insert(dropped, 3, "dropped");
  dropped.release(true);
  await insert(pool, 3, "kept");
  expect(await bodies(3)).toEqual(["kept"]);
});

test("a loop of statements lets timers fire", async () => {
  let [fired, statements] = [false, 0];
  setTimeout(() => (fired = true), 1);
  while (!fired && ++statements < 1000) await pool.query("SELECT 1");
  expect(fired).toBe(true);
});

test("a plan that was made for a small table is dropped once that has grown", async () => {
  const client = await pool.connect();
  await client.query(`CREATE TABLE grows (id int PRIMARY KEY); INSERT INTO grows VALUES (1); ANALYZE grows;
    SET plan_cache_mode = force_generic_plan; PREPARE find AS SELECT FROM grows WHERE id = $1`);
  const plan = async () => (await client.query("EXPLAIN EXECUTE find(1)")).rows[0]["QUERY PLAN"];
  expect(await plan()).toMatch(/^Seq Scan/);
  await client.query("INSERT INTO grows SELECT generate_series(2, 20000)");
  expect(await plan()).toMatch(/^Seq Scan/);
  for (let statement = 0; statement < 5000; statement++) await client.query("SELECT 1");
  expect(await plan()).toMatch(/^Index/);
  client.release(true);
});
