import * as z from "zod";

export const TlsConfig = z.strictObject({
  /** Take credentials over plain HTTP from other machines. */
  allow_cleartext: z.boolean().default(false),
});
