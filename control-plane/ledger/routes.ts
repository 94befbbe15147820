import { Readable } from "node:stream";
import { LedgerCheck } from "../../proto/api.js";
import { LedgerFilter, LedgerPage, LedgerQuery } from "../../proto/search.js";
import type { Api, Services } from "../services.js";
import { exportLedger } from "./export.js";
import { checkLedger } from "./ledger.js";
import { searchLedger } from "./search.js";

export function ledgerRoutes(api: Api, { db }: Services): void {
  api.get(
    "/v1/ledger",
    {
      config: { access: "caller" },
      schema: {
        summary: "Up to 1,000 ledger entries, by default the oldest first",
        querystring: LedgerQuery,
        response: { 200: LedgerPage },
      },
    },
    async ({ query, principal }) => ({ entries: await searchLedger(db, principal, query) }),
  );
  api.post(
    "/v1/ledger/export",
    {
      config: { access: "caller" },
      schema: { summary: "Ledger entries as JSON Lines, ending with the export's own", body: LedgerFilter.strict() },
    },
    async ({ body, principal }, reply) =>
      reply
        .type("application/jsonl; charset=utf-8")
        .send(Readable.from(await exportLedger(db, principal, body), { highWaterMark: 1 })),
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
