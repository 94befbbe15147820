import { Readable } from "node:stream";
import * as z from "zod";
import { Done, LEASE_HEADER } from "../../proto/api.js";
import { Oid } from "../../proto/hash.js";
import { Manifest } from "../../proto/invocation.js";
import { ByteReader } from "../../proto/streams.js";
import { HttpFailure } from "../errors.js";
import { receiveCapture } from "../evidence/deltas.js";
import type { Api, Services } from "../services.js";
import { leaseOf, readLeased } from "./leases.js";

export const LeaseHeaders = z.looseObject({ [LEASE_HEADER]: z.string() });

/** What is too large for the bus. Each request speaks for the invocation that its lease names. */
export function fleetRoutes(api: Api, services: Services): void {
  const config = { access: "runner" } as const;
  const headers = LeaseHeaders;

  api.get(
    "/v1/lease/manifest",
    { config, schema: { summary: "The leased invocation's inputs", headers, response: { 200: Manifest } } },
    async (request) => (await readLeased(services.db, leaseOf(request))).manifest,
  );

  api.get(
    "/v1/lease/pack",
    {
      config,
      schema: {
        summary: "A git pack of the workspace, or of the base commit's tree, less what is in the `held` tree",
        produces: ["application/octet-stream"],
        headers,
        querystring: z.object({ of: z.enum(["workspace", "base"]), held: Oid.optional() }),
      },
    },
    async (request, reply) => {
      const { snapshot, tree } = (await readLeased(services.db, leaseOf(request))).manifest;
      const held = request.query.held === undefined ? [] : [request.query.held];
      if (held.some((oid) => !snapshot.lineage.includes(oid))) {
        throw new HttpFailure(403, "That tree is no ancestor of the snapshot.");
      }
      const wanted = request.query.of === "base" ? snapshot.lineage.slice(0, 1) : [snapshot.tree, tree];
      const bare = await services.repositories.open(snapshot.repository, [...wanted, ...held]);
      return reply.type("application/octet-stream").send(Readable.from(bare.pack(wanted, held)));
    },
  );

  api.post(
    "/v1/lease/delta",
    {
      config,
      schema: {
        summary: "Seal a worker's capture",
        consumes: ["application/octet-stream"],
        headers,
        response: { 200: Done },
      },
    },
    async (request) => {
      const body = new ByteReader(request.raw);
      // A refusal reaches the runner only if it can finish sending.
      await receiveCapture(services, leaseOf(request), body.rest()).finally(() => body.drain());
      return { status: "ok" as const };
    },
  );
}
