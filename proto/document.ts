import { createReadStream } from "node:fs";
import { isMap, isScalar, isSeq, YAMLMap, YAMLSeq } from "yaml";
import type * as z from "zod";
import { documentText } from "./document-text.js";
import { DocumentTree } from "./document-tree.js";
import { describeIssue, explainIssue, worstIssues } from "./issues.js";
import { codeOf, Failure, messageOf } from "./status.js";
import { readAtMost } from "./streams.js";

// The one reader for every file that people write: tasks, configuration and policy. JSON is read as YAML.

export const MAX_DOCUMENT_BYTES = 1 << 20;

const READ_ERRORS: Record<string, string> = {
  ENOENT: "there is no such file",
  EISDIR: "it is a folder",
  EACCES: "permission is denied",
};

export async function readDocument<T extends z.ZodType>(path: string, schema: T): Promise<z.output<T>> {
  const { name, bytes } = await readSource(path);
  return parseBytes(name, bytes, schema);
}

export function cannotRead(path: string, error: unknown): Failure {
  return new Failure("needs_context", `Cannot read ${path}: ${READ_ERRORS[codeOf(error) ?? ""] ?? messageOf(error)}.`);
}

export interface Source {
  path: string;
  /** What a message calls it. */
  name: string;
  bytes: Buffer;
}

/** For a caller that must look before it picks a schema: standard input can be read only once. */
export async function readSource(path: string): Promise<Source> {
  const source = path === "-" ? process.stdin : createReadStream(path);
  const bytes = await readAtMost(source, MAX_DOCUMENT_BYTES + 1).catch((error: unknown) => {
    throw cannotRead(path, error);
  });
  return { path, name: path === "-" ? "standard input" : path, bytes };
}

/** `literal` is for another tool's formats, in which a null is a value and a number is never text. */
export function parseBytes<T extends z.ZodType>(
  name: string,
  bytes: Buffer,
  schema: T,
  { literal = false } = {},
): z.output<T> {
  if (bytes.length > MAX_DOCUMENT_BYTES) throw new Failure("needs_context", `${name} is over the limit of 1 MiB.`);
  const tree = new DocumentTree(name, documentText(name, bytes));
  const { contents } = tree.document;
  if (!literal) {
    // It is there for an editor.
    if (isMap(contents)) contents.delete("$schema");
    readAsTyped(contents);
  }
  const parsed = schema.safeParse(tree.value() ?? {}, { error: explainIssue });
  if (parsed.success) return parsed.data;
  const problems = worstIssues(parsed.error.issues).map(
    (issue) => `${tree.placeOf(issue.at)}: ${describeIssue(issue)}`,
  );
  throw new Failure("needs_context", problems.join("\n"));
}

/** `under` is the key that holds the node. It says nothing if it is `named`: a route or a provider may have any name. */
function readAsTyped(node: unknown, under = "", named = false): void {
  if (isSeq(node)) {
    for (const item of node.items) {
      // Every list holds text, so `3.10` in one is not the number 3.1.
      if (isScalar(item) && item.source) item.value = item.source;
      readAsTyped(item, "", named);
    }
  }
  if (!isMap(node)) return;
  node.items = node.items.filter((pair) => {
    const key = isScalar(pair.key) ? String(pair.key.value) : "";
    const { value } = pair;
    // In a JSON Schema a null is a value, and a number is never text.
    if (key === "schema" && !named && isMap(value)) return true;
    // A variable's value is text, even when it is empty or looks like a number.
    if (under === "env" && isScalar(value)) value.value = value.source ?? "";
    if (value !== null && !(isScalar(value) && value.value === null)) {
      const naming = named || key === "routes" || key === "providers";
      readAsTyped(value, naming ? "" : key, naming);
      return true;
    }
    // A key with nothing after it is often left when its entries are commented out. An absent scope means everything,
    // so that one stays, to be refused as empty.
    if (key !== "allowed_paths" && under !== "services") return false;
    pair.value = under === "services" ? new YAMLMap() : new YAMLSeq();
    return true;
  });
}
