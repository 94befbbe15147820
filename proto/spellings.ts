import * as z from "zod";

// A setting often has a short spelling beside its full form. Declaring it here lets an editor's schema accept it too.

/** A schema, or a piece of JSON Schema. */
export type Spelling = z.ZodType | z.core.JSONSchema.BaseSchema;

export const TEXT: Spelling = { type: "string" };
export const FLAG: Spelling = { type: "boolean" };
export const NAMES: Spelling = { type: "array", items: { type: "string" } };

/** By the step that expands them, which a refined or described copy of a schema shares. */
const declared = new WeakMap<z.core.$ZodType, Spelling[]>();

/** `full`, and the `spellings` that `expand` turns into it. */
export function spelt<T extends z.ZodType>(
  spellings: Spelling[],
  expand: (value: unknown, context: z.RefinementCtx) => unknown,
  full: T,
): z.ZodPreprocess<T> {
  const schema = z.preprocess(expand, full);
  declared.set(schema.in, spellings);
  return schema;
}

/** Keys with values, of which the one that matters most may stand alone as text. */
export function orJust<T extends z.ZodType>(key: string, full: T): z.ZodPreprocess<T> {
  return spelt([TEXT], (value) => (typeof value === "string" ? { [key]: value } : value), full);
}

export function spellingsOf(schema: z.core.$ZodType): Spelling[] {
  return (schema instanceof z.ZodPipe ? declared.get(schema.in) : undefined) ?? [];
}
