import { createReadStream } from "node:fs";
import {
  isAlias,
  isMap,
  isNode,
  isPair,
  isScalar,
  isSeq,
  LineCounter,
  parseDocument,
  visit,
  type Document,
} from "yaml";
import type * as z from "zod";
import { documentText } from "./document-text.js";
import { describeIssue, explainIssue } from "./issues.js";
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
  const lines = new LineCounter();
  const at = (offset: number): string => `${name}, line ${String(lines.linePos(offset).line)}`;
  const text = documentText(name, bytes);
  const document = parseDocument(text, { lineCounter: lines, prettyErrors: false, merge: true });

  const [syntax] = document.errors;
  if (syntax) throw new Failure("needs_context", `${at(syntax.pos[0])}: ${explainSyntax(document, text, syntax)}`);

  const trap = findTrap(document, text);
  if (trap) throw new Failure("needs_context", `${at(trap.offset)}: ${trap.message}`);

  let value: unknown;
  try {
    value = (literal ? document.toJS() : readAsTyped(document)) ?? {};
  } catch (error) {
    throw new Failure("needs_context", `${name}: ${messageOf(error)}.`);
  }

  const parsed = schema.safeParse(value, { error: explainIssue });
  if (parsed.success) return parsed.data;
  const problems = parsed.error.issues.slice(0, 10).map((issue) => {
    const path = issue.code === "unrecognized_keys" ? [...issue.path, ...issue.keys.slice(0, 1)] : issue.path;
    return `${at(offsetOf(document, path))}: ${describeIssue(issue)}`;
  });
  throw new Failure("needs_context", problems.join("\n"));
}

/** YAML reads these without complaint, but not as their writer meant them. */
function findTrap(document: Document, text: string): { offset: number; message: string } | undefined {
  const tag = document.warnings.find(({ code }) => code === "TAG_RESOLVE_FAILED");
  let trap = tag && { offset: tag.pos[0], message: "a value that starts with ! needs quotes" };
  const anchors = new Set<string | undefined>();
  visit(document, {
    Node(_, node) {
      const [offset = 0, end = 0] = node.range ?? [];
      anchors.add(node.anchor);
      if (isAlias(node) && !anchors.has(node.source)) {
        trap ??= { offset, message: "a value that starts with * needs quotes" };
      }
      if (isScalar(node) && node.type === "PLAIN" && /^ #\d/.test(text.slice(end, end + 3))) {
        trap ??= { offset, message: "a # after a space starts a comment; put the value in quotes to keep it" };
      }
      // `{ usd: 1,000 }` is one dollar, and a key with no value.
      const pairs = isMap(node) && node.flow ? node.items : [];
      const cut = pairs.find((pair, at) => isScalar(pair.value) && pairs[at + 1]?.value === null)?.value;
      if (isScalar(cut) && cut.type === "PLAIN" && cut.source) {
        const message = `between { and }, a comma ends the value at "${cut.source}"; put text in quotes, and a list in [ and ]`;
        trap ??= { offset: cut.range?.[0] ?? offset, message };
      }
    },
  });
  return trap;
}

function readAsTyped(document: Document): unknown {
  // It is there for an editor.
  if (isMap(document.contents)) document.delete("$schema");
  visit(document, {
    // A key with nothing after it is often left when its entries are commented out. An absent scope means everything,
    // so that one stays, to be refused as empty.
    Pair(_, pair, ancestors) {
      const parent = ancestors.at(-2);
      // A route or a provider may have any name.
      const named = ancestors.some((each) => isPair(each) && ["routes", "providers"].includes(String(each.key)));
      // In a JSON Schema a null is a value, and a number is never text.
      if (String(pair.key) === "schema" && !named && isMap(pair.value)) return visit.SKIP;
      const under = isPair(parent) && !named ? String(parent.key) : "";
      // A variable's value is text, even when it is empty or looks like a number.
      if (under === "env" && isScalar(pair.value)) pair.value.value = pair.value.source ?? "";
      if (pair.value !== null && !(isScalar(pair.value) && pair.value.value === null)) return undefined;
      if (String(pair.key) !== "allowed_paths" && under !== "services") return visit.REMOVE;
      pair.value = document.createNode(under === "services" ? {} : []);
      return undefined;
    },
    // Every list holds text, so `3.10` in one is not the number 3.1.
    Scalar(key, node) {
      if (typeof key === "number" && node.source) node.value = node.source;
    },
  });
  return document.toJS();
}

function explainSyntax(document: Document, text: string, error: Document["errors"][number]): string {
  const [offset] = error.pos;
  const line = text.slice(text.lastIndexOf("\n", offset - 1) + 1, offset + 1);
  const reserved = /^\s*(?:- +|[\w-]+: +)+([*@`%])/.exec(line)?.[1];
  if (reserved) return `a value that starts with ${reserved} needs quotes`;
  if (error.code === "BLOCK_AS_IMPLICIT_KEY") return "a value that holds a colon and a space needs quotes";
  if (error.code === "MULTIPLE_DOCS") return "the file holds more than one document";
  if (error.code !== "DUPLICATE_KEY") return error.message;
  let key = "a key";
  visit(document, {
    Scalar(_, node) {
      if (node.range?.[0] === error.pos[0]) key = `"${String(node.value)}"`;
    },
  });
  return `${key} is given twice`;
}

/** Where the field starts, or its nearest ancestor when the field is absent. */
function offsetOf(document: Document, path: PropertyKey[]): number {
  let node: unknown = document.contents;
  let offset = 0;
  for (const key of path) {
    const pair = isMap(node) ? node.items.find((item) => String(item.key) === String(key)) : undefined;
    node = isSeq(node) ? node.items[Number(key)] : pair?.value;
    const start = pair?.key ?? node;
    if (!isNode(start)) break;
    offset = start.range?.[0] ?? offset;
  }
  return offset;
}
