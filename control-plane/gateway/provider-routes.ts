import * as z from "zod";
import { PauseList } from "../../proto/api.js";
import { Name } from "../../proto/fields.js";
import { PauseRequest, ProviderList } from "../../proto/fleet.js";
import { actorOf } from "../auth/principal.js";
import { inSeconds } from "../auth/tokens.js";
import { HttpFailure } from "../errors.js";
import { releaseHeld } from "../fleet/holds.js";
import { appendToLedger } from "../ledger/ledger.js";
import type { Api, Services } from "../services.js";
import { recallDeferred } from "./deferral.js";
import { activePauses, asReason } from "./pauses.js";
import { listProviders } from "./provider-views.js";

export function providerRoutes(api: Api, services: Services): void {
  const { db, config, configPath } = services;
  const reads = { access: { role: "viewer", of: "some" } } as const;
  const params = z.object({ name: Name });
  const refuseIfUnknown = (name: string): void => {
    if (Object.hasOwn(config.providers, name)) return;
    throw new HttpFailure(
      404,
      `"${name}" is not under providers in ${configPath}.\nNext: countersign admin provider list`,
    );
  };

  api.get(
    "/v1/providers",
    {
      config: reads,
      schema: { summary: "Each provider's health, from its recent calls", response: { 200: ProviderList } },
    },
    async () => ({ providers: await listProviders(services) }),
  );

  api.get(
    "/v1/pauses",
    { config: reads, schema: { summary: "The providers that are paused", response: { 200: PauseList } } },
    async () => ({ pauses: await activePauses(db) }),
  );

  api.post(
    "/v1/providers/:name/pause",
    {
      config: { access: "admin" },
      schema: { summary: "Send a provider no more calls", params, body: PauseRequest, response: { 200: ProviderList } },
    },
    async ({ params: { name: provider }, body, principal }) => {
      refuseIfUnknown(provider);
      const until = body.seconds === undefined ? null : inSeconds(body.seconds);
      const hold = { provider, until, reason: asReason(body.reason ?? ""), heldBy: principal.name };
      await db.$transaction(async (tx) => {
        await tx.providerHold.upsert({ where: { provider }, create: hold, update: hold });
        const data = { provider, until: until?.toISOString() ?? null, reason: hold.reason, by: actorOf(principal) };
        await appendToLedger(tx, null, [{ type: "provider_paused", data }]);
      });
      await lookAgain(services);
      return { providers: await listProviders(services) };
    },
  );

  api.post(
    "/v1/providers/:name/resume",
    {
      config: { access: "admin" },
      schema: { summary: "End a provider's pause now", params, response: { 200: PauseList } },
    },
    async ({ params: { name: provider }, principal }) => {
      // A pause outlasts its provider's place in the configuration.
      if ((await activePauses(db, provider)).length === 0) refuseIfUnknown(provider);
      await db.$transaction(async (tx) => {
        await tx.providerPause.deleteMany({ where: { provider } });
        await tx.providerHold.deleteMany({ where: { provider } });
        await appendToLedger(tx, null, [{ type: "provider_resumed", data: { provider, by: actorOf(principal) } }]);
      });
      await lookAgain(services);
      return { pauses: await activePauses(db) };
    },
  );
}

/** Whatever must still wait is held back again, with the reason that now holds. */
async function lookAgain(services: Services): Promise<void> {
  const { db, reviewDesk } = services;
  await releaseHeld(services);
  await db.task.updateMany({ where: { state: "queued", notBefore: { not: null } }, data: { notBefore: null } });
  await recallDeferred(db);
  reviewDesk.wake();
}
