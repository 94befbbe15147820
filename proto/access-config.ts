import * as z from "zod";
import { seconds } from "./fields.js";

const DAY = 86_400;

export const AccessConfig = z.strictObject({
  session: seconds(366 * DAY)
    .default(DAY / 2)
    .describe("How long a browser stays signed in."),
  login: seconds(366 * DAY)
    .default(30 * DAY)
    .describe("How long the token of `countersign login` lasts."),
  requests_per_minute: z
    .int()
    .min(1)
    .default(6000)
    .describe("For each account, at each replica. Runners have no limit."),
  anonymous_requests_per_minute: z
    .int()
    .min(1)
    .default(600)
    .describe("For each address, of requests that prove no identity."),
});

/** Where people reach the server. It has no path, since the console is served from the root. */
export const PublicUrl = z
  .url({ protocol: /^https?$/, error: "must be an http or https URL" })
  .refine((text) => URL.parse(text)?.href === `${String(URL.parse(text)?.origin)}/`, "must have only a host and a port")
  .transform((text) => new URL(text).origin);
