import { existsSync, renameSync, rmSync } from "node:fs";
import { setFlagsFromString } from "node:v8";
import { PGlite } from "@electric-sql/pglite";
import { requireUnix } from "../../proto/platform.js";
import { connectDatabase, type Database, type Opening } from "./database.js";
import { Wire } from "./wire.js";

/** PGlite has no lock of its own: the caller must hold one on `folder`. */
export async function openEmbeddedDatabase(folder: string, opening?: Opening): Promise<Database> {
  requireUnix("The embedded server", "use a team's server: countersign login URL");
  // By default V8 optimises PostgreSQL's start-up code too, which takes more CPU than running it.
  setFlagsFromString("--wasm-tiering-budget=200000000");
  // One person's server does too little for V8 to compile its code unasked.
  setFlagsFromString("--always-sparkplug --no-lazy-feedback-allocation");
  if (!existsSync(folder)) await create(folder);
  const pglite = await PGlite.create(folder);
  try {
    // A second connection would interleave its messages with the first one's.
    const single = { max: 1, idleTimeoutMillis: 0 };
    const database = await connectDatabase(
      { stream: () => new Wire(pglite), user: "postgres", database: "postgres", ssl: false, ...single },
      opening,
      { prepare: !opening?.asItIs },
    );
    return { db: database.db, close: () => database.close().finally(() => pglite.close()) };
  } catch (error) {
    await pglite.close();
    throw error;
  }
}

/** Made aside and renamed, so that a first start that is killed leaves no half-made database. */
async function create(folder: string): Promise<void> {
  const partial = `${folder}.partial`;
  rmSync(partial, { recursive: true, force: true });
  await (await PGlite.create(partial)).close();
  renameSync(partial, folder);
}
