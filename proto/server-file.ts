import * as z from "zod";

/** `server.json`, by which commands find the server that holds their home. */
export const ServerFile = z.object({
  version: z.literal(1),
  url: z.string(),
  pid: z.int(),
  /** The file is stale unless this lock is still held. */
  lock: z.string(),
  /** True when a command started the server, and so may also replace it. */
  background: z.boolean(),
  /** A hash of the release and the configuration file that it started with. */
  settings: z.string(),
  /** A hash of each variable that it read, or null for one that was not set. */
  variables: z.record(z.string(), z.string().nullable()),
  /** Those of the variables that hold provider keys. */
  keys: z.array(z.string()),
});
export type ServerFile = z.infer<typeof ServerFile>;
