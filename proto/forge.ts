import * as z from "zod";
import { Oid, Sha256 } from "./hash.js";

/** The server's `forges` setting. */
export const ForgesConfig = z.strictObject({}).prefault({});

/** Where an approved change was last pushed. */
export const Push = z.object({
  binding: Sha256,
  branch: z.string(),
  commit: Oid,
  pull_request: z.object({ number: z.int(), url: z.string() }).nullable(),
});
export type Push = z.infer<typeof Push>;
