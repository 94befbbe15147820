import files from "@fastify/static";
import * as z from "zod";
import { packagePath } from "../../proto/package.js";
import type { Api } from "../services.js";

/** The API's paths, and those of files, such as `/.well-known/...`. Any other may be one of the console's pages. */
const NO_PAGE = /^v1(\/|$)|\./;

/** The console holds no data. It gets all that it shows from the API, as whoever is signed in. */
export function consoleRoutes(api: Api): void {
  const route = {
    config: { access: "public" },
    schema: { hide: true, params: z.object({ "*": z.string() }) },
  } as const;
  void api.register(files, { serve: false });

  // An asset's name holds the hash of its content.
  const forGood = { maxAge: "1y", immutable: true };
  api.get("/assets/*", route, ({ params }, reply) =>
    reply.sendFile(params["*"], packagePath("dist/console/assets"), forGood),
  );

  api.get("/*", route, ({ params }, reply) => {
    if (NO_PAGE.test(params["*"])) reply.callNotFound();
    else void reply.sendFile("index.html", packagePath("dist/console"), { cacheControl: false });
  });
}
