// Each kind of input that has a limit. `write` puts one of any size at a path, and says how it is to be read.
import { truncateSync, writeFileSync } from "node:fs";
import { Lexer, stringify } from "yaml";
import { BareRepository } from "../../git/bare.js";
import { formatPack } from "../../git/objects.js";
import { Tree } from "../../git/tree.js";
import { MAX_CHANGED_FILES, MAX_CHANGED_FOLDERS, MAX_FOLDER_DEPTH } from "../../proto/delta.js";
import { MAX_DOCUMENT_BYTES } from "../../proto/document.js";
import { captureOf } from "../support/random-trees.js";

const MIB = 2 ** 20;
const several = (length, make) => Array.from({ length: Math.floor(length) }, (_, at) => make(at));
const numbered = (at) => String(at).padStart(6, "0");
const prose = (bytes) => Buffer.alloc(Math.floor(bytes), "Nothing in this line is out of the ordinary.\n").toString();

const FORMATS = {
  YAML: { print: (value) => stringify(value, { lineWidth: 0 }), nest: (depth) => `\n    ${"- ".repeat(depth)}x` },
  JSON: { print: (value) => JSON.stringify(value), nest: (depth) => `${"[".repeat(depth)}0${"]".repeat(depth)}` },
};

const document = (textOf) => (file, size) => {
  writeFileSync(file, textOf(size));
  return { file };
};

/** As many of `make`'s parts as keep its text within a `size`. Each part is as large as any other. */
function filled(make, measure, size) {
  const [one, two] = [measure(make(1)), measure(make(2))];
  return make(1 + Math.max(0, Math.floor((size - one) / (two - one))));
}

function documentKinds([format, { print, nest }]) {
  const ofBytes = document((bytes) =>
    filled((tasks) => print({ tasks: several(tasks, () => ({ goal: prose(2100) })) }), Buffer.byteLength, bytes),
  );
  // Lists in many tasks, and the keys of one map.
  const wordy = (tasks) =>
    print({
      tasks: several(tasks, () => ({ goal: "g", allowed_paths: several(150, (at) => `p${at}`) })),
      schema: Object.fromEntries(several(tasks * 120, (at) => [`k${at.toString(36)}`, 1])),
    });
  // The file's own map and the schema are two of the levels.
  const nested = (keys) => (depth) =>
    print({ tasks: ["g"], schema: Object.fromEntries(several(keys, (at) => [`k${at}`, "NEST"])) }).replace(
      /"?NEST"?/g,
      nest(Math.max(1, depth - 2)),
    );
  return [
    {
      name: `${format}, 1 MiB`,
      limit: MAX_DOCUMENT_BYTES,
      write: ofBytes,
      past: {
        name: "200 MB",
        cause: "over the limit of 1 MiB",
        write(file) {
          ofBytes(file, MAX_DOCUMENT_BYTES);
          truncateSync(file, 200 * MIB);
          return { file };
        },
      },
    },
    {
      name: `${format}, 400,000 tokens`,
      limit: 400_000,
      write: document((tokens) => filled(wordy, (text) => [...new Lexer().lex(text)].length, tokens)),
      past: {
        name: "1 MiB of tokens",
        cause: "over the limit of 400,000 tokens",
        write: document(() => print(several(format === "JSON" ? 520_000 : 260_000, () => 0))),
      },
    },
    {
      name: `${format}, nested 100 deep`,
      limit: 100,
      write: document(nested(300)),
      past: { name: "100,000 deep", cause: "nested more than 100 deep", size: 100_000, write: document(nested(1)) },
    },
  ];
}

const ALIASED = `[${several(10, (at) => `word${numbered(at)}`)}]`;
const withSchema = (lines) => `tasks: [g]\nschema:\n${lines.map((line) => `  ${line}\n`).join("")}`;
const ALIASES = {
  name: "YAML, aliases for 4 MiB",
  limit: 4 * MIB,
  write: document((bytes) => withSchema([`a: &a ${ALIASED}`, `b: [${several(bytes / ALIASED.length, () => "*a")}]`])),
  past: {
    name: "aliases for 10^30 lists",
    cause: "aliases repeat more than 4 MiB",
    write: document(() =>
      withSchema([
        `a0: &a0 ${ALIASED}`,
        ...several(30, (at) => `a${at + 1}: &a${at + 1} [${several(10, () => `*a${at}`)}]`),
      ]),
    ),
  },
};

async function storeTree(store, files) {
  const tree = Tree.empty();
  for (const [path, content] of [["README.md", "Hello\n"], ...files]) {
    await tree.set(path, "100644", Buffer.from(content));
  }
  const { oid, objects } = tree.write();
  await BareRepository.open(store).addPack([await formatPack(objects)]);
  return oid;
}

/** `after` and `before` give paths with their contents. */
const capture =
  (after, before = () => []) =>
  async (file, size) => {
    const changes = after(size).map(([path, content]) => [path, { mode: "100644", content }]);
    writeFileSync(file, captureOf(changes));
    const store = `${file}.git`;
    return { file, store, tree: await storeTree(store, before(size)), changes: changes.length };
  };

const modules = (operator) => (files) =>
  several(files, (at) => [`src/m${numbered(at)}.js`, `export const f${at} = (a) => a ${operator} ${at};\n`]);
const inFolders = capture((folders) =>
  several((folders - 1) / 10, (at) => [`src/${numbered(at)}/${"a/".repeat(9)}note.txt`, `${at}\n`]),
);
const atDepth = (name, files) =>
  capture((depth) => several(files, (at) => [`src/${`${name}/`.repeat(depth - 1)}${numbered(at)}.txt`, `${at}\n`]));
const ofBytes = capture((bytes) => several(32, (at) => [`src/${at}.txt`, numbered(at) + prose(bytes / 32 - 6)]));

async function authored(file, bytes) {
  const store = `${file}.git`;
  const [tree, authored] = [await storeTree(store, []), await storeTree(store, [["src/data.txt", prose(bytes)]])];
  return { store, tree, authored, changes: 1 };
}

const TOO_MANY_BYTES = { name: "200 MB", cause: "over the limit of 64 MB", size: 200 * MIB };
const DELTAS = [
  {
    name: "Delta, 10,000 files",
    limit: MAX_CHANGED_FILES,
    write: capture(modules("-"), modules("+")),
    past: { name: "200,000 files", cause: "10,000 files", size: 200_000, write: capture(modules("-")) },
  },
  {
    name: "Delta, 50,000 folders",
    limit: MAX_CHANGED_FOLDERS,
    write: inFolders,
    past: { name: "1,000,000 folders", cause: "50,000 folders", size: 1_000_000, write: inFolders },
  },
  {
    name: "Delta, 100 folders in a path",
    limit: MAX_FOLDER_DEPTH,
    write: atDepth("n".repeat(39), 1000),
    past: { name: "4,000 in a path", cause: "100 folders in a path", size: 4000, write: atDepth("n", 1000) },
  },
  { name: "Delta, 64 MB", limit: 64 * MIB, write: ofBytes, past: { ...TOO_MANY_BYTES, write: ofBytes } },
  {
    name: "A lead's own change, 64 MB",
    limit: 64 * MIB,
    write: authored,
    past: { ...TOO_MANY_BYTES, write: authored },
  },
];

export const KINDS = [...Object.entries(FORMATS).flatMap(documentKinds), ALIASES, ...DELTAS];
