import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { PGlite } from "@electric-sql/pglite";

/** Creating an embedded database takes seconds, so deployments copy an empty one. */
export default async function ({ provide }) {
  const folder = mkdtempSync(join(tmpdir(), "countersign-database-"));
  await (await PGlite.create(folder)).close();
  provide("emptyDatabase", folder);
  return () => rmSync(folder, { recursive: true, force: true });
}
