// Random file trees from few names, so that two of them overlap in every way: edits, renames, and swaps of kind.
import fs from "node:fs";
import { posix } from "node:path";
import fc from "fast-check";
import { at } from "./files.js";

const utf8 = (text) => Buffer.from(text).toString("latin1");

// One character per byte.
const NAMES = [
  "a",
  "b",
  "a.txt",
  "a b",
  "-n",
  ".hidden",
  "new\nline",
  'q"uote',
  "back\\slash",
  "*",
  "\xff\xfe",
  utf8("café"),
  utf8("日本"),
  "tab\t",
  ".wh.x",
  ":x",
];

const path = fc.array(fc.constantFrom(...NAMES), { minLength: 1, maxLength: 3 }).map((names) => names.join("/"));
const content = fc.oneof(
  fc.constantFrom("", "x\n", "y\n", "x", "one\r\ntwo\r\n", "mixed\r\nends\n", "\0", "$Id$\n"),
  fc.uint8Array({ maxLength: 300 }).map((bytes) => Buffer.from(bytes).toString("latin1")),
);
const file = fc.oneof(
  { weight: 4, arbitrary: fc.record({ mode: fc.constantFrom("100644", "100755"), content }) },
  {
    weight: 1,
    arbitrary: fc.record({
      mode: fc.constant("120000"),
      content: fc.constantFrom("elsewhere", "no/such", "\xff", "two\nlines"),
    }),
  },
);

function put(tree, name, entry) {
  for (const other of tree.keys()) if (other.startsWith(`${name}/`) || name.startsWith(`${other}/`)) tree.delete(other);
  return tree.set(name, entry);
}

export function treePairs(size) {
  const entries = fc.array(fc.tuple(path, file), { minLength: size / 2, maxLength: size });
  const edit = fc.record({
    kind: fc.constantFrom("add", "replace", "delete", "rename", "chmod", "nest"),
    pick: fc.nat(),
    path,
    file,
  });
  return fc.tuple(entries, fc.array(edit, { minLength: size / 2, maxLength: size })).map(([initial, edits]) => {
    const before = initial.reduce((tree, [name, entry]) => put(tree, name, entry), new Map());
    const after = new Map(before);
    for (const { kind, pick, path, file } of edits) {
      const [name = path, old = file] = [...after][pick % after.size] ?? [];
      if (kind === "delete" || kind === "rename") after.delete(name);
      if (kind === "add") put(after, path, file);
      if (kind === "replace") put(after, name, file);
      if (kind === "rename") put(after, path, old);
      if (kind === "nest") put(after, `${name}/${posix.basename(path)}`, file);
      if (kind === "chmod" && old.mode !== "120000") {
        put(after, name, { ...old, mode: old.mode === "100644" ? "100755" : "100644" });
      }
    }
    return { before, after: put(after, "always-changed", { mode: "100644", content: "new\n" }) };
  });
}

export function writeTree(root, tree) {
  for (const [name, { mode, content }] of tree) {
    fs.mkdirSync(at(root, posix.dirname(name)), { recursive: true });
    if (mode === "120000") fs.symlinkSync(Buffer.from(content, "latin1"), at(root, name));
    else fs.writeFileSync(at(root, name), content, { encoding: "latin1", mode: mode === "100755" ? 0o755 : 0o644 });
  }
  return root;
}

/** Each path that differs, with its new entry or undefined. */
export function differences({ before, after }) {
  const names = [...new Set([...before.keys(), ...after.keys()])];
  return names
    .filter((name) => JSON.stringify(before.get(name)) !== JSON.stringify(after.get(name)))
    .map((name) => [name, after.get(name)]);
}

/** A capture, in the form that a sandbox sends. */
export function captureOf(changes) {
  const oid = "1".repeat(40);
  const listing = changes.map(([name, entry]) => `:100644 ${entry?.mode ?? "000000"} ${oid} ${oid} M\0${name}\0`);
  const blobs = changes.map(([, entry]) =>
    entry && entry.mode !== "160000" ? `${oid} blob ${entry.content.length}\n${entry.content}\n` : "",
  );
  return Buffer.from(`countersign-capture 1\n${listing.join("")}\0${blobs.join("")}`, "latin1");
}
