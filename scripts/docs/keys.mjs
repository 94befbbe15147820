// Tables of the keys in a JSON Schema.
import { code, codes, prose, table } from "./markdown.mjs";

const WORDS = { string: "text", integer: "number", number: "number", boolean: "true or false" };

/** A value can have several spellings. */
const formsOf = (schema) => schema.anyOf?.flatMap(formsOf) ?? [schema];

const typesOf = (schema) => formsOf(schema).flatMap(({ type }) => type ?? []);

/** The keys directly under a value, with `[]` for a list's items and `NAME` for a key that its writer chooses. */
export function keysOf(schema, path = "") {
  const under = (name) => (path ? `${path}.${name}` : name);
  const keysIn = ({ items, properties, additionalProperties, required = [] }) => {
    if (items) return keysOf(items, `${path}[]`);
    if (!properties) return additionalProperties ? keysOf(additionalProperties, under("NAME")) : [];
    return Object.entries(properties)
      .filter(([name]) => name !== "$schema")
      .map(([name, value]) => ({ name, path: under(name), schema: value, required: required.includes(name) }));
  };
  // The fullest spelling is the last.
  return (
    formsOf(schema)
      .map(keysIn)
      .findLast((keys) => keys.length > 0) ?? []
  );
}

/** A row for each key, and for each key below it. `isElsewhere` leaves one out, with all below it. */
export function keyTable(keys, isElsewhere = () => false) {
  const rows = (key) => (isElsewhere(key) ? [] : [row(key), ...keysOf(key.schema, key.path).flatMap(rows)]);
  return table(["Key", "Takes", "Default", "Meaning"], keys.flatMap(rows));
}

function row({ path, schema, required }) {
  return [code(path), takes(schema), required ? "required" : fallback(schema), prose(schema.description)];
}

function takes(schema) {
  const types = typesOf(schema);
  const forms = formsOf(schema);
  const items = forms.flatMap((form) => (form.items ? formsOf(form.items) : []));
  const fixed = (form) => form.enum ?? form.const ?? [];
  const isOpen = [...forms, ...items].some((form) => [form.type].flat().includes("string") && fixed(form).length === 0);
  const choices = isOpen ? [] : [...new Set([...forms, ...items].flatMap(fixed).map(String))];
  if (types.includes("array")) {
    if (choices.length > 0) return `list of ${codes(choices)}`;
    return types.includes("object") && !items.some(({ properties }) => properties) ? "list or keys" : "list";
  }
  if (types.includes("object")) return "keys";
  if (choices.length > 0) return codes(choices);
  return [...new Set(types.flatMap((type) => WORDS[type] ?? []))].join(" or ");
}

function fallback(schema) {
  const values = [schema.default ?? []].flat();
  if (values.length === 0 || typeof values[0] === "object") return undefined;
  return codes(values);
}
