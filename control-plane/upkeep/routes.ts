import { PassThrough } from "node:stream";
import { BackupRequest } from "../../proto/backup.js";
import { CleanReply, CleanRequest, RetentionView } from "../../proto/retention.js";
import { actorOf } from "../auth/principal.js";
import { HttpFailure } from "../errors.js";
import { appendToLedger } from "../ledger/ledger.js";
import { withLock } from "../lock.js";
import type { Api, Services } from "../services.js";
import { writeBackup } from "./backup.js";
import { clean, planClean, UPKEEP_LOCK } from "./clean.js";
import { measureStore } from "./stored.js";

/** A reader that has stalled keeps every clean-up and every other backup waiting. */
const STALL_MS = 300_000;

export function upkeepRoutes(api: Api, services: Services): void {
  const { db, log } = services;
  const config = { access: "admin" } as const;

  api.post(
    "/v1/backup",
    {
      config,
      schema: { summary: "A backup of the whole store", produces: ["application/gzip"], body: BackupRequest },
    },
    async ({ body: { passphrase }, principal }, reply) => {
      if (passphrase !== undefined && !services.ownTokens.has(principal.token?.sha256 ?? "")) {
        throw new HttpFailure(
          403,
          "A passphrase exports the signing keys and forge tokens, and only the token in the server's own home may do that.\nNext: back up on the server's machine, or with no passphrase, and keep its COUNTERSIGN_SECRET_KEY safe",
        );
      }
      const data = { secrets: passphrase !== undefined, by: actorOf(principal) };
      const archive = new PassThrough();
      withLock(services, UPKEEP_LOCK, async () => {
        if (archive.destroyed) return;
        await db.$transaction((tx) => appendToLedger(tx, null, [{ type: "backup_taken", data }]));
        reply.raw.setTimeout(STALL_MS, () => reply.raw.destroy());
        await writeBackup(services, archive, passphrase);
      }).catch((error: unknown) => {
        log.warn({ err: error }, "a backup was not finished");
        archive.destroy(error as Error);
      });
      return reply.type("application/gzip").send(archive);
    },
  );

  api.get(
    "/v1/retention",
    {
      config,
      schema: { summary: "How long each thing is kept, and what is stored", response: { 200: RetentionView } },
    },
    async () => ({ settings: services.config.retention, stored: await measureStore(services) }),
  );

  api.post(
    "/v1/clean",
    {
      config,
      schema: {
        summary: "Remove what is past its time, or only count it",
        body: CleanRequest,
        response: { 200: CleanReply },
      },
    },
    async ({ body: { dry_run, older_than_seconds, as_of }, principal }) => {
      const now = new Date(Math.min(Date.now(), Date.parse(as_of ?? "") || Infinity));
      const order = { now, olderThan: older_than_seconds };
      const items = dry_run
        ? await planClean(services, order)
        : await withLock(services, UPKEEP_LOCK, () => clean(services, order, actorOf(principal)));
      return { dry_run, as_of: now.toISOString(), items };
    },
  );
}
