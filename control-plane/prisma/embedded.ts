import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setFlagsFromString } from "node:v8";
import { PGlite } from "@electric-sql/pglite";
import { PGLiteSocketServer } from "@electric-sql/pglite-socket";
import { requireUnix } from "../../proto/platform.js";
import { connectDatabase, type Database, type Opening } from "./database.js";

/** PGlite has no lock of its own: the caller must hold one on `folder`. */
export async function openEmbeddedDatabase(folder: string, opening?: Opening): Promise<Database> {
  requireUnix("The embedded server", "use a team's server: countersign login URL");
  // By default V8 optimises PostgreSQL's start-up code too, which takes more CPU than running it.
  setFlagsFromString("--wasm-tiering-budget=200000000");
  if (!existsSync(folder)) await create(folder);
  const pglite = await PGlite.create(folder);
  const host = socketFolder(folder);
  const socket = new PGLiteSocketServer({ db: pglite, path: join(host, ".s.PGSQL.5432"), maxConnections: 4 });
  const stop = async (): Promise<void> => {
    await socket.stop();
    await pglite.close();
    rmSync(host, { recursive: true, force: true });
  };
  try {
    await socket.start();
    // A second connection would interleave its messages with the first one's.
    const single = { max: 1, idleTimeoutMillis: 0 };
    const database = await connectDatabase(
      {
        host,
        port: 5432,
        user: "postgres",
        database: "postgres",
        ssl: false,
        ...single,
      },
      opening,
      { prepare: !opening?.asItIs },
    );
    return { db: database.db, close: () => database.close().finally(stop) };
  } catch (error) {
    await stop();
    throw error;
  }
}

/** The socket asks for no password, so its folder is private. A socket's path is limited to about 100 bytes. */
function socketFolder(database: string): string {
  const beside = `${database}-socket`;
  if (Buffer.byteLength(beside) > 80) return mkdtempSync("/tmp/countersign-db-");
  rmSync(beside, { recursive: true, force: true });
  mkdirSync(beside, { mode: 0o700 });
  return beside;
}

/** Made aside and renamed, so that a first start that is killed leaves no half-made database. */
async function create(folder: string): Promise<void> {
  const partial = `${folder}.partial`;
  rmSync(partial, { recursive: true, force: true });
  await (await PGlite.create(partial)).close();
  renameSync(partial, folder);
}
