import { sha256 } from "../../proto/hash.js";
import { Failure } from "../../proto/status.js";
import type { Db } from "../prisma/database.js";
import { openAccount } from "./accounts.js";
import { toPrincipal } from "./principal.js";
import { issueToken } from "./tokens.js";

/** Stores a runner's token that an installer made. Every start repeats this, so it never undoes a revocation. */
export function enrolRunner(db: Db, name: string, token: string): Promise<"added" | "known" | "revoked"> {
  return db.$transaction(async (tx) => {
    const { row } = await openAccount(tx, { kind: "runner", name }, [], null);
    // Replicas start together.
    await tx.$queryRaw`SELECT id FROM principal WHERE id = ${row.id} FOR UPDATE`;
    const stored = await tx.token.findUnique({ where: { sha256: sha256(token) }, include: { principal: true } });
    if (!stored) {
      await issueToken(tx, toPrincipal(row, []), { label: "from the installation" }, null, token);
      return "added";
    }
    if (stored.principalId !== row.id) {
      const { kind, name: holder } = stored.principal;
      throw new Failure("needs_context", `That token is the ${kind} ${holder}'s.\nNext: give ${name} a new one`);
    }
    return stored.revokedAt ? "revoked" : "known";
  });
}
