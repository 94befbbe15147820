import type { IncomingMessage, ServerResponse } from "node:http";
import * as z from "zod";
import { MAX_MODEL_REQUEST_BYTES, OUTAGE_HEADER, STOP_HEADER, TARGET_HEADER } from "../../proto/api.js";
import { Failure } from "../../proto/status.js";
import { readAtMost } from "../../proto/streams.js";
import { LeaseHeaders, leaseOf, withLease, type Lease } from "../fleet/leases.js";
import { outageBehind } from "../outage.js";
import { abortOnClose } from "../relaying.js";
import type { Api, Services } from "../services.js";
import { hasAgent } from "../tasks/lifecycle/move.js";
import { admit, type Fence, type Intend, type Intent } from "./admission.js";
import { settle } from "./calls.js";
import { afterCall } from "./failures.js";
import { destinationOf, inspect, type Destination, type Inspection } from "./inspect.js";
import { findProvider } from "./providers.js";
import { refuse, relay } from "./relay.js";

export function gatewayRoutes(api: Api, services: Services): void {
  api.post(
    "/v1/lease/model",
    {
      config: { access: "runner" },
      schema: {
        summary: "Relay one of a worker's model calls, in the provider's own protocol",
        consumes: ["application/octet-stream"],
        headers: LeaseHeaders.extend({ [TARGET_HEADER]: z.string() }),
      },
    },
    async (request, reply) => {
      reply.hijack();
      const destination = destinationOf(request.headers[TARGET_HEADER]);
      try {
        await serveCall(services, leaseOf(request), destination, request.raw, reply.raw);
      } catch (error) {
        if (reply.raw.destroyed) return;
        if (!(error instanceof Failure)) request.log.error({ err: error }, "a model call failed");
        if (reply.raw.headersSent) return void reply.raw.destroy();
        if (await outageBehind(services.db, error)) reply.raw.setHeader(OUTAGE_HEADER, "1");
        if (error instanceof Failure) refuse(reply.raw, destination.dialect, 403, error.message);
        else refuse(reply.raw, destination.dialect, 500, "the gateway failed");
      }
    },
  );
}

async function serveCall(
  services: Services,
  lease: Lease,
  destination: Destination,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const { dialect, path } = destination;
  if (path === undefined) {
    refuse(response, dialect, 404, "only Messages, Responses, Chat Completions and generateContent calls are relayed");
    return;
  }
  const body = await readAtMost(request, MAX_MODEL_REQUEST_BYTES + 1);

  const hungUp = abortOnClose(response);
  const fence: Fence = (work) => withLease(services, lease, work);
  let inspecting = 0;
  const intend: Intend<Intent & Inspection> = (task, { invocation, capped }) => {
    const { route } = task;
    if (!hasAgent(task) || !route?.provider || !route.model) {
      throw new Failure("provider_unavailable", "this sandbox has no model");
    }
    const target = { invocation, provider: findProvider(services, route.provider), model: route.model };
    const began = performance.now();
    const inspection = inspect(destination, body, { ...target, maxEffort: route.max_effort, capped });
    inspecting = performance.now() - began;
    return { ...target, ...inspection };
  };

  for (;;) {
    const began = performance.now();
    const { intent, call, refusal } = await admit(services, fence, intend, hungUp.signal);
    if (refusal) {
      if (refusal.final) response.setHeader(STOP_HEADER, "1");
      const overBudget = refusal.outcome === "over_budget";
      // What follows the first line is for the lead, and names the server's files.
      refuse(
        response,
        dialect,
        overBudget ? 402 : 403,
        (overBudget ? "this call " : "") + refusal.error.replace(/\n.*/s, ""),
      );
      return;
    }
    response.setHeader("server-timing", `reserve;dur=${(performance.now() - began - inspecting).toFixed(2)}`);
    const relayed = await relay(
      call.provider,
      { dialect, path, headers: request.headers, body: intent.body },
      response,
    );
    await settle(services, call, relayed);
    const next = await afterCall(services, call, relayed);
    if (next === "again" && !response.headersSent) continue;
    if (next === "stop" && !response.headersSent) response.setHeader(STOP_HEADER, "1");
    relayed.finish();
    return;
  }
}
