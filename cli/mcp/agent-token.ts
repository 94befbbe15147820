import { TokenReply } from "../../proto/access.js";
import type { Client } from "../../proto/client.js";
import { acquireLock } from "../../proto/lock.js";
import { connect, localToken, remotePlace } from "../connect.js";
import { homePath, readHomeFile, writeHomeFile } from "../home.js";
import { PATIENCE_MS } from "../local-server.js";
import type { Options } from "../output.js";

const TOKEN_FILE = "mcp-token";

/**
 * With a context's token or COUNTERSIGN_TOKEN, where each call's fingerprint shows that no person is acting. Otherwise
 * the owner's token serves only to make an agent's.
 */
export async function connectAsAgent(options: Options, how: { current: boolean }): Promise<Client> {
  const client = await connect(options, how);
  if ((remotePlace(options) ?? localToken()) !== undefined) return client;
  const kept = await withKeptToken(client);
  if (kept) return kept;
  const turn = await acquireLock(homePath("locks", TOKEN_FILE), PATIENCE_MS);
  try {
    return (await withKeptToken(client)) ?? (await withNewToken(client));
  } finally {
    turn?.release();
  }
}

/** The file can outlive the database that knew its token. */
async function withKeptToken(owner: Client): Promise<Client | undefined> {
  const token = readHomeFile(TOKEN_FILE);
  if (!token || !/^\w[\w-]*$/.test(token)) return undefined;
  const agent = owner.as(token);
  return (await agent.raw("/server")).resume().statusCode === 401 ? undefined : agent;
}

async function withNewToken(owner: Client): Promise<Client> {
  const { token } = await owner.post("/tokens", { kind: "agent", name: "mcp" }, TokenReply);
  writeHomeFile(TOKEN_FILE, token);
  return owner.as(token);
}
