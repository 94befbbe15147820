import { tokenId } from "../../proto/token.js";
import { takeBack } from "../fleet/leases.js";
import { HttpFailure } from "../errors.js";
import { appendToLedger, type Happening } from "../ledger/ledger.js";
import type { Tx } from "../prisma/database.js";
import type { Services } from "../services.js";

/** The id of the signal that makes every replica forget which runners it knows. */
export const RUNNER_TOKENS = "runner-tokens";

/**
 * Ends these tokens and all that were made with them, in one transaction with `also`. A runner's work goes back to the
 * queue. Returns the ids of the tokens that were live.
 */
export async function revokeTokens(
  services: Services,
  which: { sha256: string } | { principalId: string },
  { type, data }: Happening,
  also?: (tx: Tx) => Promise<unknown>,
): Promise<string[]> {
  const { db, bus, ownTokens, home } = services;
  const roots = await db.token.findMany({ where: which, select: { sha256: true, principal: true } });
  if (roots.some(({ sha256 }) => ownTokens.has(sha256))) {
    throw new HttpFailure(
      400,
      `This server uses that token itself.\nNext: to replace it, stop the server, delete the file in ${home} that holds it, start the server, and repeat this`,
    );
  }
  const revoked = await db.$transaction(async (tx) => {
    await also?.(tx);
    const ended: string[] = [];
    // A generation at a time, so that each sees what was made while it waited for the one before.
    for (let hashes = roots.map(({ sha256 }) => sha256); hashes.length > 0;) {
      const rows = await tx.$queryRaw<{ sha256: string }[]>`
        UPDATE token SET revoked_at = now() WHERE sha256 = ANY(${hashes}) AND revoked_at IS NULL RETURNING sha256`;
      ended.push(...rows.map(({ sha256 }) => tokenId(sha256)));
      const made = await tx.token.findMany({ where: { parent: { in: hashes }, revokedAt: null } });
      hashes = made.map(({ sha256 }) => sha256);
    }
    if (also ?? ended.length > 0) await appendToLedger(tx, null, [{ type, data: { ...data, tokens: ended } }]);
    return ended;
  });

  const runner = roots.find(({ principal }) => principal.kind === "runner")?.principal;
  if (runner && revoked.length > 0) {
    bus.signal("revoked", RUNNER_TOKENS);
    const where = { state: "leased", runnerId: runner.id };
    const held = await db.invocation.findMany({ where, select: { id: true, taskId: true } });
    await takeBack(services, held, { type: "released" });
  }
  return revoked;
}
