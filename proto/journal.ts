import * as z from "zod";
import { Sha256 } from "./hash.js";

export const FileState = z.object({ link: z.boolean(), mode: z.int(), sha256: Sha256 });
export type FileState = z.infer<typeof FileState>;

/** An apply in progress. The earlier content of `files[n]` lies beside it, in a file named `n`. */
export const Journal = z.object({
  version: z.literal(1),
  root: z.string(),
  task: z.string(),
  files: z.array(z.object({ path: z.string(), before: FileState.nullable(), after: FileState.nullable() })),
});
export type Journal = z.infer<typeof Journal>;
