// Bundles the program to dist/cli, in the form that cli/launch.ts runs.
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { build } from "esbuild";
import { buildLibraries, useLibraries } from "./build-libraries.mjs";
import { load } from "./load.mjs";

/** Every command loads these, and as hundreds of files they would double its start-up time. The last must share our zod. */
const BUNDLED = ["zod", "commander", "shlex", "eventsource-parser", "fastest-levenshtein", "fastify-type-provider-zod"];
const COMMON = { platform: "node", target: "node20.19", bundle: true, logLevel: "warning" };

/** Leaves out every other module that the table of commands would load. */
function only(modules) {
  const setup = (plugin) =>
    plugin.onResolve({ filter: /^\./ }, ({ kind, importer, resolveDir, path }) => {
      const file = relative(".", join(resolveDir, path)).replaceAll("\\", "/").replace(/js$/, "ts");
      const isCommand = kind === "dynamic-import" && /[/\\]program[^/\\]*$/.test(importer);
      return isCommand && !modules.includes(file) ? { external: true } : null;
    });
  return { name: "only", setup };
}

/** A stand-in for what `make` returns, which calls it when first touched. Its source goes into the bundle. */
function lazily(make) {
  let made;
  const real = () => (made ??= make());
  return new Proxy(
    {},
    {
      get: (_, key) => real()[key],
      has: (_, key) => key in real(),
      ownKeys: () => Object.keys(real()),
      getOwnPropertyDescriptor(_, key) {
        const found = Object.getOwnPropertyDescriptor(real(), key);
        return found && { ...found, configurable: true };
      },
      getPrototypeOf: () => Object.getPrototypeOf(real()),
    },
  );
}

/** A schema is built when its module loads. A command uses a third of those, so the rest wait or are dropped. */
const lazySchemas = {
  name: "lazy-schemas",
  setup(plugin) {
    const SCHEMA = /^((?:export )?const [A-Z][a-z]\w*(?:: [^=\n]+)? =)\s+([^]*?);\n(?=\n*(?:[^\s})\]]|(?![^])))/gm;
    plugin.onLoad({ filter: /\.ts$/ }, ({ path }) => {
      const source = readFileSync(path, "utf8");
      if (!source.includes('import * as z from "zod"')) return null;
      return { contents: source.replace(SCHEMA, "$1 /* @__PURE__ */ lazily(() => ($2));\n"), loader: "ts" };
    });
  },
};

/** Node takes milliseconds to load each, and most commands use none. */
const LAZY_MODULES = ["node:child_process", "node:crypto", "node:zlib"];

const OPENING = `(function (require, bundle) { "use strict";
${lazily.toString()}
require = ((load) => (name) => ${JSON.stringify(LAZY_MODULES)}.includes(name) ? lazily(() => load(name)) : load(name))(require);
const bundleUrl = require("node:url").pathToFileURL(bundle).href;`;

/** A script, since on Node 20 V8 can cache no module's code. */
async function bundleMain(name, plugins = []) {
  const { dependencies } = JSON.parse(readFileSync("package.json", "utf8"));
  const libraries = new Set();
  const { metafile, outputFiles } = await build({
    ...COMMON,
    format: "cjs",
    entryPoints: ["cli/main.ts"],
    write: false,
    metafile: true,
    minifyWhitespace: true,
    lineLimit: 200,
    legalComments: "none",
    external: Object.keys(dependencies).filter((each) => !BUNDLED.includes(each)),
    // A script has no `import()`. What that would load is still evaluated only when it is asked for.
    supported: { "dynamic-import": false },
    define: { "import.meta.url": "bundleUrl" },
    plugins: [...plugins, useLibraries(libraries)],
  });
  // One character past ASCII, which esbuild leaves in regular expressions, would double the script's size in memory.
  const code = outputFiles[0].text.replace(
    /[\u0080-\uffff]/g,
    (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
  writeFileSync(`dist/cli/${name}.js`, `${OPENING}\n${code}})`);
  return { code, libraries, inputs: Object.keys(metafile.inputs) };
}

/** Returns the files that went into it. */
export async function buildProgram() {
  mkdirSync("dist/cli", { recursive: true });
  const { EVERYDAY } = await load("cli/everyday.ts");
  const [whole, everyday] = await Promise.all([
    bundleMain("whole"),
    bundleMain("everyday", [only(Object.keys(EVERYDAY)), lazySchemas]),
  ]);
  const digest = createHash("sha256").update(whole.code).update(everyday.code).digest("hex").slice(0, 16);
  const launcher = { entryPoints: ["cli/launch.ts"], outfile: "dist/cli/main.js", define: { BUILD: `"${digest}"` } };
  await build({ ...COMMON, format: "cjs", ...launcher });
  writeFileSync("dist/cli/package.json", '{ "type": "commonjs" }\n');
  return [...whole.inputs, ...(await buildLibraries(whole.libraries))];
}
