// Prints the SQL that would take the migrations to the schema. It prints nothing, and exits 0, when they agree.
// It uses Prisma's WebAssembly engine, so nothing is downloaded.
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { PGlite } from "@electric-sql/pglite";
import { bindMigrationAwareSqlAdapterFactory } from "@prisma/driver-adapter-utils";
import * as engine from "@prisma/schema-engine-wasm/schema_engine_bg";
import { PrismaPGlite } from "pglite-prisma-adapter";
import { emptyDatabase } from "./lib/empty-database.mjs";

const folder = join(import.meta.dirname, "../control-plane/prisma");
const schema = process.argv[2] ?? join(folder, "schema");
const files = readdirSync(schema).map((name) => ({ path: name, content: readFileSync(join(schema, name), "utf8") }));

const bindings = createRequire(import.meta.url).resolve("@prisma/schema-engine-wasm/schema_engine_bg");
const wasm = readFileSync(join(dirname(bindings), "schema_engine_bg.wasm"));
const { instance } = await WebAssembly.instantiate(wasm, { "./schema_engine_bg.js": engine });
globalThis.PRISMA_WASM_PANIC_REGISTRY = { set_message: console.error };
engine.__wbg_set_wasm(instance.exports);
instance.exports.__wbindgen_start();

const scratch = mkdtempSync(join(tmpdir(), "countersign-migration-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));
cpSync(await emptyDatabase(), scratch, { recursive: true });
const db = new PGlite(scratch);
for (const name of readdirSync(join(folder, "migrations"))
  .filter((entry) => /^\d+_/.test(entry))
  .sort()) {
  await db.exec(readFileSync(join(folder, "migrations", name, "migration.sql"), "utf8"));
}
const adapter = bindMigrationAwareSqlAdapterFactory(new PrismaPGlite(db));
const { exitCode, stdout } = await (
  await engine.SchemaEngine.new({ datamodels: files.map(({ path, content }) => [path, content]) }, () => {}, adapter)
).diff({
  from: { tag: "schemaDatasource", configDir: ".", files },
  to: { tag: "schemaDatamodel", files },
  script: true,
  exitCode: true,
  filters: { externalTables: [], externalEnums: [] },
});
if (exitCode !== 0) process.stdout.write(stdout);
await db.close();
process.exitCode = exitCode;
