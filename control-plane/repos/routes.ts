import * as z from "zod";
import { Done, RepositoryReply, RepositoryRequest } from "../../proto/api.js";
import { Oid } from "../../proto/hash.js";
import type { Api, Services } from "../services.js";
import { ownRepository } from "./access.js";

const Oids = z
  .string()
  .transform((list) => list.split(",").filter(Boolean))
  .pipe(z.array(Oid).max(16));

export function repositoryRoutes(api: Api, { db, repositories }: Services): void {
  api.post(
    "/v1/repositories",
    {
      config: { access: "caller" },
      schema: {
        summary: "Find or add one of the caller's repositories, and learn which trees the server already has",
        body: RepositoryRequest,
        response: { 200: RepositoryReply },
      },
    },
    async ({ body: { key, name, trees }, principal: { id: ownerId } }) => {
      const { id } = await db.repository.upsert({
        where: { ownerId_key: { ownerId, key } },
        create: { ownerId, key, name },
        update: { name },
      });
      return { id, known_trees: await repositories.knownTrees(id, trees) };
    },
  );
  api.post(
    "/v1/repositories/:id/packs",
    {
      config: { access: "caller" },
      schema: {
        summary: "Upload a git pack that completes `trees`, given the `held` trees",
        consumes: ["application/octet-stream"],
        params: z.object({ id: z.string() }),
        querystring: z.object({ trees: Oids, held: Oids.default([]) }),
        response: { 200: Done },
      },
    },
    async ({ params, query, principal, raw }) => {
      await ownRepository(db, principal, params.id);
      await repositories.addSnapshot(params.id, raw, query.trees, query.held);
      return { status: "ok" as const };
    },
  );
}
