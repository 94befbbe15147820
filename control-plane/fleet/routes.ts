import { Readable } from "node:stream";
import * as z from "zod";
import { MAX_ANSWER_BYTES } from "../../proto/answer.js";
import { AnswerRequest, Done, Sealed } from "../../proto/api.js";
import { Oid } from "../../proto/hash.js";
import { Manifest, PackKind, viewsOf } from "../../proto/invocation.js";
import { ByteReader } from "../../proto/streams.js";
import { receiveAnswer } from "../answers/receive.js";
import { HttpFailure } from "../errors.js";
import { receiveCapture } from "../evidence/receive.js";
import { storedView } from "../repos/views.js";
import type { Api, Services } from "../services.js";
import { LeaseHeaders, leaseOf, readLeased, type Lease } from "./leases.js";
import { withViews } from "./views.js";

/** What is too large for the bus. Each request speaks for the invocation that its lease names. */
export function fleetRoutes(api: Api, services: Services): void {
  const config = { access: "runner" } as const;
  const headers = LeaseHeaders;

  api.get(
    "/v1/lease/manifest",
    { config, schema: { summary: "The leased invocation's inputs", headers, response: { 200: Manifest } } },
    (request) => leasedManifest(services, leaseOf(request)),
  );

  api.get(
    "/v1/lease/pack",
    {
      config,
      schema: {
        summary: "A git pack of the workspace, or of the base commit's tree, less what is in the `held` tree",
        produces: ["application/octet-stream"],
        headers,
        querystring: z.object({ of: PackKind, held: Oid.optional() }),
      },
    },
    async (request, reply) => {
      const manifest = await leasedManifest(services, leaseOf(request));
      const { snapshot, gates, withheld } = manifest;
      const ancestor = request.query.held;
      if (ancestor !== undefined && !snapshot.lineage.includes(ancestor)) {
        throw new HttpFailure(403, "That tree is no ancestor of the snapshot.");
      }
      const held =
        ancestor === undefined ? [] : [await storedView(services, snapshot, ancestor, { spec: { gates }, withheld })];
      const wanted = treesFor(manifest, request.query.of);
      const bare = await services.repositories.open(snapshot.repository, [...wanted, ...held]);
      return reply.type("application/octet-stream").send(Readable.from(bare.pack(wanted, held, { kept: false })));
    },
  );

  api.get(
    "/v1/lease/inputs/:tree",
    {
      config,
      schema: {
        summary: "Input files that the manifest names: set-up's as a git pack, or a Dockerfile's as a tar archive",
        produces: ["application/octet-stream"],
        headers,
        params: z.object({ tree: Oid }),
      },
    },
    async (request, reply) => {
      const { snapshot, environment, update } = (await readLeased(services.db, leaseOf(request))).manifest;
      const { tree } = request.params;
      const isContext = environment?.image && "context" in environment.image && environment.image.context === tree;
      if (!isContext && ![environment?.inputs, environment?.update?.inputs, update?.inputs].includes(tree)) {
        throw new HttpFailure(403, "That tree is no input of this invocation.");
      }
      const bare = await services.repositories.open(snapshot.repository, [tree]);
      return reply
        .type("application/octet-stream")
        .send(Readable.from(isContext ? bare.archive(tree) : bare.pack([tree], [])));
    },
  );

  api.post(
    "/v1/lease/answer",
    {
      config,
      // In JSON a character can take six bytes.
      bodyLimit: 7 * MAX_ANSWER_BYTES,
      schema: {
        summary: "Check and store a worker's last message",
        headers,
        body: AnswerRequest,
        response: { 200: Done },
      },
    },
    async (request) => {
      await receiveAnswer(services, leaseOf(request), request.body.message);
      return { status: "ok" as const };
    },
  );

  api.post(
    "/v1/lease/delta",
    {
      config,
      schema: {
        summary: "Seal a worker's capture, or the lock files that set-up wrote",
        consumes: ["application/octet-stream"],
        headers,
        response: { 200: Sealed },
      },
    },
    async (request) => {
      const body = new ByteReader(request.raw);
      // A refusal reaches the runner only if it can finish sending.
      const delta = await receiveCapture(services, leaseOf(request), body.rest()).finally(() => body.drain());
      return { status: "ok" as const, update: delta?.update };
    },
  );
}

function treesFor(manifest: Manifest, kind: PackKind): string[] {
  const views = viewsOf(manifest);
  if (kind === "base") return views.base ? [views.base] : [];
  const trees = kind === "whole" ? views.whole : views;
  if (!trees) throw new HttpFailure(403, "Only a verifier with hidden gates gets the hidden files.");
  return [trees.snapshot, trees.tree];
}

async function leasedManifest(services: Services, lease: Lease): Promise<Manifest> {
  return withViews(services, (await readLeased(services.db, lease)).manifest);
}
