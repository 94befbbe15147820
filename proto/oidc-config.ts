import * as z from "zod";
import { Prose } from "./fields.js";

export const OidcConfig = z.strictObject({
  /** On the sign-in button. */
  name: Prose.max(100).default("single sign-on"),
});
