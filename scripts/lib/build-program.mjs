// Bundles the program to dist/cli, in the form that cli/launch.ts runs.
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { build } from "esbuild";
import { buildLibraries, useLibraries } from "./build-libraries.mjs";

/** Every command loads these, and as hundreds of files they would double its start-up time. The last must share our zod. */
const BUNDLED = ["zod", "commander", "shlex", "eventsource-parser", "fastify-type-provider-zod"];
const COMMON = { platform: "node", target: "node20.19", bundle: true, logLevel: "warning" };

async function everydayModules() {
  const { outputFiles } = await build({ ...COMMON, format: "esm", entryPoints: ["cli/everyday.ts"], write: false });
  return Object.keys((await import(`data:text/javascript,${encodeURIComponent(outputFiles[0].text)}`)).EVERYDAY);
}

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

/** A schema is built when its module loads, whether or not it is used. This lets esbuild drop those that are not. */
const dropUnusedSchemas = {
  name: "drop-unused-schemas",
  setup(plugin) {
    const SCHEMA = /^((?:export )?const [A-Z][a-z]\w*(?:: [^=\n]+)? =)\s([^]*?);\n(?=\n*(?:[^\s})\]]|(?![^])))/gm;
    plugin.onLoad({ filter: /[/\\]proto[/\\].*\.ts$/ }, ({ path }) => ({
      contents: readFileSync(path, "utf8").replace(SCHEMA, "$1 /* @__PURE__ */ (() => ($2))();\n"),
      loader: "ts",
    }));
  },
};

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
  const opening =
    '(function (require, bundle) { "use strict"; const bundleUrl = require("node:url").pathToFileURL(bundle).href;';
  writeFileSync(`dist/cli/${name}.js`, `${opening}\n${code}})`);
  return { code, libraries, inputs: Object.keys(metafile.inputs) };
}

/** Returns the files that went into it. */
export async function buildProgram() {
  mkdirSync("dist/cli", { recursive: true });
  const [whole, everyday] = await Promise.all([
    bundleMain("whole"),
    bundleMain("everyday", [only(await everydayModules()), dropUnusedSchemas]),
  ]);
  const digest = createHash("sha256").update(whole.code).update(everyday.code).digest("hex").slice(0, 16);
  const launcher = { entryPoints: ["cli/launch.ts"], outfile: "dist/cli/main.js", define: { BUILD: `"${digest}"` } };
  await build({ ...COMMON, format: "cjs", ...launcher });
  writeFileSync("dist/cli/package.json", '{ "type": "commonjs" }\n');
  return [...whole.inputs, ...(await buildLibraries(whole.libraries))];
}
