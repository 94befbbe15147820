import * as z from "zod";
import { LedgerCheck } from "../../proto/api.js";
import { LedgerPage } from "../../proto/search.js";
import type { Api, Services } from "../services.js";
import { findSeenTask } from "../tasks/lookup.js";
import { checkLedger, readLedger } from "./ledger.js";

export function ledgerRoutes(api: Api, { db }: Services): void {
  api.get(
    "/v1/ledger",
    {
      config: { access: { role: "viewer", of: "every" } },
      schema: {
        summary: "Up to 1,000 ledger entries, oldest first",
        querystring: z.object({ task: z.string().optional(), after: z.coerce.number().int().min(0).default(0) }),
        response: { 200: LedgerPage },
      },
    },
    async ({ query: { task, after }, principal }) => ({
      entries: await readLedger(db, {
        after,
        task: task === undefined ? undefined : (await findSeenTask(db, principal, task)).id,
      }),
    }),
  );
  api.get(
    "/v1/ledger/check",
    {
      config: { access: { role: "viewer", of: "every" } },
      schema: { summary: "Recompute the ledger's hash chain", response: { 200: LedgerCheck } },
    },
    () => checkLedger(db),
  );
}
