import fs from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { isMap, isNode, isScalar, parseDocument, YAMLMap, type Document } from "yaml";
import { ServerConfig } from "../../proto/config.js";
import { parseBytes, readSource } from "../../proto/document.js";
import { documentText, encodingOf } from "../../proto/document-text.js";
import { parseJson } from "../../proto/json.js";
import { Failure } from "../../proto/status.js";
import { replaceFile } from "../files/replace.js";
import type { Imported, NotCarried } from "./convert.js";

export interface Merged {
  /** The settings that the file gained. */
  added: string[];
  notCarried: NotCarried[];
}

/** Adds what the server's configuration lacks. The file is replaced whole, and only by one that the server accepts. */
export async function mergeInto(path: string, imported: Imported): Promise<Merged> {
  const bytes = fs.existsSync(path) ? (await readSource(path)).bytes : Buffer.alloc(0);
  const existing = parseBytes(path, bytes, ServerConfig);
  const text = documentText(path, bytes);
  const saved = new TextDecoder(encodingOf(bytes)).decode(bytes);
  // Reading takes out JSON's comments, and leaves what only looks like one.
  const slashes = (source: string): number => source.split("/").length;
  if (slashes(saved) > slashes(text)) throw byHand(path, "its // or /* */ comments would be lost");

  const { additions, notCarried } = compare(path, existing, imported);
  if (additions.length === 0) return { added: [], notCarried };
  const document = parseDocument(text, { merge: true });
  for (const [keys, value] of additions) add(path, document, keys, value);
  const merged =
    parseJson(text) === undefined
      ? document.toString({ lineWidth: 0 })
      : `${JSON.stringify(document.toJS(), null, 2)}\n`;
  parseBytes(`${path}, once merged`, Buffer.from(merged), ServerConfig);
  replaceFile(path, saved.includes("\r\n") ? merged.replaceAll("\n", "\r\n") : merged);
  return { added: additions.map(([keys]) => keys.join(".")), notCarried };
}

type Addition = [keys: [string] | [string, string], value: unknown];

function compare(
  file: string,
  existing: ServerConfig,
  imported: Imported,
): { additions: Addition[]; notCarried: NotCarried[] } {
  const additions: Addition[] = [];
  const notCarried: NotCarried[] = [];
  /** False if the file holds something else there. `filled` is the value with its defaults. */
  const offer = (keys: Addition[0], current: unknown, value: unknown, filled = value): boolean => {
    if (value === undefined || isDeepStrictEqual(current, filled)) return true;
    if (current === undefined) additions.push([keys, value]);
    else {
      const instead = `To use the imported one, set it to ${JSON.stringify(value)}`;
      notCarried.push({ file, setting: keys.join("."), reason: "it is already set, and is kept", instead });
    }
    return current === undefined;
  };
  const own = (record: object, name: string): unknown => new Map(Object.entries(record)).get(name);

  for (const [name, provider] of Object.entries(imported.providers)) {
    offer(["providers", name], own(existing.providers, name), provider);
  }
  const { routes: filled } = ServerConfig.parse(imported);
  // A route of the user's own must not become a reviewer, or the default, by sharing a name.
  const carried = Object.entries(imported.routes).flatMap(([name, route]) =>
    offer(["routes", name], own(existing.routes, name), route, filled[name]) ? [name] : [],
  );
  const reviewers = imported.reviewers?.filter((name) => carried.includes(name));
  const worker = carried.find((name) => name === imported.default_worker);
  offer(["default_worker"], existing.default_worker, worker);
  offer(["reviewers"], existing.reviewers, reviewers?.length ? reviewers : undefined);
  offer(["mode"], existing.mode, imported.mode);
  return { additions, notCarried };
}

function add(path: string, document: Document, [key, name]: Addition[0], value: unknown): void {
  const node = document.createNode(value, { flow: true, aliasDuplicateObjects: false });
  if (!isMap(document.contents)) document.contents = inPlaceOf(document.contents, new YAMLMap());
  const current: unknown = document.get(key, true);
  if (name === undefined) {
    document.set(key, inPlaceOf(current, node));
  } else if (isMap(current)) {
    current.set(name, inPlaceOf(current.get(name, true), node));
  } else if ((current === undefined && !(key in (document.toJS() as object))) || isScalar(current)) {
    const map = new YAMLMap();
    map.set(name, node);
    document.set(key, inPlaceOf(current, map));
  } else {
    throw byHand(path, `its ${key} come from an anchor`);
  }
}

/** A key with nothing after it may still have comments, such as entries that were commented out. */
function inPlaceOf<T>(empty: unknown, node: T): T {
  const comments = isNode(empty) ? [empty.commentBefore, empty.comment].filter(Boolean) : [];
  if (isNode(node) && comments.length > 0) node.commentBefore = comments.join("\n");
  return node;
}

function byHand(path: string, why: string): Failure {
  const next = "run countersign import without --write, and paste in what it prints";
  return new Failure("needs_context", `Cannot merge into ${path}: ${why}.\nNext: ${next}`);
}
