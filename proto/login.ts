import * as z from "zod";
import { Prose } from "./fields.js";

// Signing the CLI in through a browser, which may be on another machine.

/** `host` names the machine in the token's label. */
export const LoginRequest = z.strictObject({ host: Prose.max(100) });

export const LoginStarted = z.object({
  /** For a person to type at `url`. */
  code: z.string(),
  url: z.url({ protocol: /^https?$/ }),
  /** For the CLI alone, to collect the token with. */
  secret: z.string(),
  expires_in_seconds: z.number(),
});
export type LoginStarted = z.infer<typeof LoginStarted>;

export const LoginPoll = z.strictObject({ secret: z.string().max(200) });

/** Null until the code has been confirmed. */
export const LoginResult = z.object({ token: z.string().nullable() });
