import { spawn, spawnSync } from "node:child_process";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ESLint } from "eslint";
import pg from "pg";
import tseslint from "typescript-eslint";
import { describe, expect, onTestFinished, test } from "vitest";
import { migrate, readMigrations } from "../../control-plane/prisma/migrate.js";
import { acquireLock, lockHolder } from "../../proto/lock.js";
import { scratchFolder } from "../support/files.js";
import { end, printed, startPostgres } from "../support/servers.js";

describe("migrations", () => {
  const drift = (...schema) => spawnSync("node", ["scripts/next-migration.mjs", ...schema], { encoding: "utf8" });

  test("match the Prisma schema, by a check that does see a difference", () => {
    expect(drift()).toMatchObject({ status: 0, stdout: "" });
    const changed = scratchFolder();
    cpSync("control-plane/prisma/schema", changed, { recursive: true });
    const file = join(changed, "access.prisma");
    writeFileSync(file, readFileSync(file, "utf8").replace("model Token {", "model Token {\n  extra Int?"));
    expect(drift(changed)).toMatchObject({ status: 2, stdout: expect.stringContaining('"extra"') });
  });

  test("apply once when replicas race, and a database from a later release is refused", async () => {
    const postgres = await startPostgres();
    const clients = Array.from({ length: 5 }, () => new pg.Client(postgres.url));
    onTestFinished(() => Promise.all(clients.map((client) => client.end())).then(postgres.stop));
    await Promise.all(clients.map((client) => client.connect().then(() => migrate(client))));
    expect((await clients[0].query("SELECT * FROM _prisma_migrations")).rows).toHaveLength(readMigrations().length);
    await clients[0].query(
      "INSERT INTO _prisma_migrations (id, checksum, migration_name) VALUES ('x', '', '9999_future')",
    );
    await expect(migrate(clients[0])).rejects.toThrow("9999_future");
  });
});

test("the linter enforces who may import whom", async () => {
  const eslint = new ESLint({ overrideConfig: tseslint.configs.disableTypeChecked });
  const refused = async (filePath, source) =>
    (await eslint.lintText(source, { filePath }))[0].messages.some(({ ruleId }) => ruleId === "no-restricted-syntax");
  const cases = [
    ["proto/x.ts", 'import "../git/git.js";', true],
    ["git/x.ts", 'import "../proto/hash.js";', false],
    ["runner/sandbox/x.ts", 'export * from "../../control-plane/app.js";', true],
    ["control-plane/x.ts", 'await import("../runner/runner.js");', true],
    ["worker-image/x.ts", 'import "../git/git.js";', true],
    ["cli/commands/run.ts", 'await import("../../runner/runner.js");', true],
    ["cli/commands/serve.ts", 'import "../../runner/runner.js";', false],
    ["cli/program.ts", 'import "./commands/serve.js";', true],
    ["cli/program.ts", 'await import("./commands/serve.js");', false],
  ];
  for (const [file, source, expected] of cases) {
    expect(await refused(file, source), `${file}: ${source}`).toBe(expected);
  }
});

describe("a directory lock", () => {
  test("has one holder at a time", async () => {
    const folder = scratchFolder();
    let holders = 0;
    const hold = async () => {
      const lock = await acquireLock(folder, 60_000);
      const alone = ++holders === 1;
      await new Promise((resolve) => setTimeout(resolve, 5));
      holders -= 1;
      lock.release();
      return alone;
    };
    expect(await Promise.all(Array.from({ length: 12 }, hold))).toEqual(Array(12).fill(true));
  });

  test("is free as soon as its holder is killed", async () => {
    const folder = scratchFolder();
    const listen = `require("net").createServer().listen(${JSON.stringify(join(folder, "0123456789ab"))}, () => console.log("held"))`;
    const holder = spawn("node", ["-e", listen]);
    await printed(holder, /held/);
    expect([await acquireLock(folder, 0), await lockHolder(folder)]).toEqual([undefined, "0123456789ab"]);
    await end(holder, "SIGKILL");
    const lock = await acquireLock(folder, 0);
    expect(await lockHolder(folder)).toBe(lock.name);
    lock.release();
  });
});

test("each of the fifty behaviours names a test that exists", () => {
  const rows = [...readFileSync("test/behaviours.md", "utf8").matchAll(/^\| (\d+) \|.*\| (\S+) \| (.+) \|$/gm)];
  expect(new Set(rows.map(([, number]) => Number(number)))).toEqual(
    new Set(Array.from({ length: 50 }, (_, n) => n + 1)),
  );
  const lost = rows.filter(([, , file, words]) => !readFileSync(`test/${file}.test.ts`, "utf8").includes(words));
  expect(lost.map(([row]) => row)).toEqual([]);
});
