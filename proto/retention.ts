import * as z from "zod";

export const RetentionConfig = z.strictObject({});
