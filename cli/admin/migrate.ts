import { setTimeout as sleep } from "node:timers/promises";
import { enrolRunner } from "../../control-plane/auth/enrol.js";
import { connectDatabase, type Database } from "../../control-plane/prisma/database.js";
import { PrincipalName } from "../../proto/actor.js";
import { Failure } from "../../proto/status.js";
import { parseFlag } from "../flags.js";
import { variable } from "../home.js";
import { ok, tell, type Options, type Report } from "../output.js";
import { givenRunnerToken } from "./runner-token.js";

const RETRY_MS = 1000;

const ENROLMENTS = {
  added: "is enrolled",
  known: "was already enrolled",
  revoked: "has been revoked, and stays so. To bring it back, give it a new token",
};

export async function migrate(options: Options & { runner?: string; wait: number }): Promise<Report> {
  const url = variable("COUNTERSIGN_DATABASE_URL");
  if (url === undefined) {
    throw new Failure("needs_context", "Set COUNTERSIGN_DATABASE_URL. An embedded server migrates its own database.");
  }
  const name = parseFlag("--runner", PrincipalName.optional(), options.runner);
  const runner = name === undefined ? undefined : { name, token: givenRunnerToken() };
  const database = await connectWithin(url, options.wait);
  try {
    const message = "The database is up to date.";
    if (!runner) return ok(message, {});
    const state = await enrolRunner(database.db, runner.name, runner.token);
    return ok(`${message} The runner ${runner.name} ${ENROLMENTS[state]}.`, { runner: { name, state } });
  } finally {
    await database.close();
  }
}

async function connectWithin(connectionString: string, seconds: number): Promise<Database> {
  const deadline = Date.now() + seconds * 1000;
  let told = "";
  for (;;) {
    try {
      return await connectDatabase({ connectionString, connectionTimeoutMillis: 30_000 });
    } catch (error) {
      if (!(error instanceof Failure) || error.status !== "transport_error" || Date.now() >= deadline) throw error;
      if (error.message !== told) tell(`${error.message} Trying again.`);
      told = error.message;
    }
    await sleep(RETRY_MS);
  }
}
