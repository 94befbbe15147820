import * as z from "zod";
import { shortName } from "../../proto/access.js";
import { Done, RepositoryReply, RepositoryRequest } from "../../proto/api.js";
import { Oid } from "../../proto/hash.js";
import { requireRole } from "../auth/roles.js";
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
      config: { access: { role: "member", of: "some" } },
      schema: {
        summary: "Find or add one of the caller's repositories, and learn which trees the server already has",
        body: RepositoryRequest,
        response: { 200: RepositoryReply },
      },
    },
    async ({ body: { key, name, trees }, principal }) => {
      requireRole(principal, "member", shortName(name));
      const ownerId = principal.id;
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
      config: { access: { role: "member", of: "some" } },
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
