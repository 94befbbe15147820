import * as z from "zod";
import { Done, RepositoryReply, RepositoryRequest } from "../../proto/api.js";
import { Oid } from "../../proto/hash.js";
import type { Principal } from "../auth/tokens.js";
import { HttpFailure } from "../errors.js";
import type { Db } from "../prisma/database.js";
import type { Api, Services } from "../services.js";

const Oids = z
  .string()
  .transform((list) => list.split(",").filter(Boolean))
  .pipe(z.array(Oid).max(16));

/** Knowing a tree's id must not give one caller another's files. */
export async function ownRepository(db: Db, principal: Principal, id: string): Promise<{ name: string }> {
  const repository =
    z.uuid().safeParse(id).success && (await db.repository.findFirst({ where: { id, ownerId: principal.id } }));
  if (!repository) throw new HttpFailure(404, `You have no repository ${id} on this server.`);
  return repository;
}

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
