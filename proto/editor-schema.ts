import * as z from "zod";
import { spellingsOf } from "./spellings.js";

// The JSON Schemas under schemas/. They describe a file as people may write it, and so are wider than its zod schema,
// which sees it only after `parseBytes` has tidied it.

type Json = z.core.JSONSchema.BaseSchema;

export function editorSchema(title: string, schema: z.ZodType): Json {
  const { properties, ...rest } = convert(schema);
  const root = { ...rest, properties };
  for (const form of rest.anyOf ?? [root]) {
    form.properties &&= {
      $schema: { description: "The schema that an editor uses.", type: "string" },
      ...form.properties,
    };
  }
  // Draft 7 is the latest that all editors know.
  return { $schema: "http://json-schema.org/draft-07/schema#", title, ...asWritten(root) };
}

function convert(schema: z.ZodType): Json {
  const json: Json = {
    ...z.toJSONSchema(schema, { target: "draft-07", io: "input", unrepresentable: "any", override }),
  };
  delete json.$schema;
  return json;
}

function override({ zodSchema, jsonSchema }: { zodSchema: z.core.$ZodTypes; jsonSchema: Json }): void {
  const { def } = zodSchema._zod;
  // Zod leaves out the default of whatever is transformed.
  if (def.type === "default") jsonSchema.default = def.defaultValue;
  if (def.type === "pipe" && def.in instanceof z.ZodCustom) Object.assign(jsonSchema, convert(def.out as z.ZodType));
  // Editors' formats are stricter than the URL parser, and every whole number has these bounds.
  delete jsonSchema.format;
  if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
  if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;

  const short = spellingsOf(zodSchema).map((each) => (each instanceof z.ZodType ? convert(each) : each));
  if (short.length === 0) return;
  const { description, ...full } = jsonSchema;
  const forms = [...short, full].flatMap((form) => form.anyOf ?? [form]);
  for (const key of Object.keys(jsonSchema)) Reflect.deleteProperty(jsonSchema, key);
  if (description) jsonSchema.description = description;
  jsonSchema.anyOf = [...new Map(forms.map((form) => [JSON.stringify(form), form])).values()];
}

/** A key that is not required may be left empty, and text in a list needs no quotes. */
function asWritten(json: Json): Json {
  const { description, anyOf, properties, additionalProperties, items, required = [] } = json;
  const entry = (value: Json, needed: boolean): Json => asWritten(needed ? value : withTypes(value, ["null"]));
  const keys = Object.entries((properties ?? {}) as Record<string, Json>).filter(([, value]) => !value.not);
  return {
    ...(description && { description }),
    ...json,
    ...(anyOf && { anyOf: anyOf.map(asWritten) }),
    ...(properties && {
      properties: Object.fromEntries(keys.map(([key, value]) => [key, entry(value, required.includes(key))])),
    }),
    ...(typeof additionalProperties === "object" && { additionalProperties: entry(additionalProperties, false) }),
    ...(items !== undefined && { items: asWritten(unquoted(items as Json)) }),
  };
}

function unquoted(json: Json): Json {
  const isText = (json.anyOf ?? [json]).some((form) => form.type === "string" && !form.enum);
  return isText ? withTypes(json, ["number", "boolean", "null"]) : json;
}

function withTypes(json: Json, types: ("number" | "boolean" | "null")[]): Json {
  const { type, anyOf, description, default: fallback, ...rest } = json;
  const also = { type: types.length > 1 ? types : types[0] } as Json;
  if (anyOf) return { ...json, anyOf: [...anyOf, also] };
  if ("enum" in json || "const" in json) return { description, default: fallback, anyOf: [{ type, ...rest }, also] };
  return type ? { ...json, type: [...new Set([type, types].flat())] } : json;
}
