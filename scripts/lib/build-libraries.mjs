// Bundles, each to a file in dist/node_modules, the libraries that would trouble a user as dependencies.
import { build } from "esbuild";

/** Only ES modules, which a script cannot load on Node 21, or on 22 before 22.12. */
const MODULES = ["file-type", "openid-client"];

const LIBRARIES = [
  // Its dependencies have install scripts, one of which runs a compiler.
  "dockerode",
  // Over 50 MB each, of which we load a tenth.
  "@prisma/client",
  "@kubernetes/client-node",
  // Their dependencies ask for Node 22. The locked versions run on 20, and a later one might not.
  "@fastify/cookie",
  "@fastify/static",
  ...MODULES,
];

/** Outside a folder of this name, Node 24 would warn our users of each deprecated call that a library makes. */
const fileOf = (specifier) => `node_modules/${specifier.replace(/^@/, "").replace(/\W/g, "-")}.cjs`;

/** Has a bundle in dist/cli load them from there, and adds what it imports to `specifiers`. */
export function useLibraries(specifiers) {
  const setup = (plugin) =>
    plugin.onResolve({ filter: new RegExp(`^(${LIBRARIES.join("|")})(/|$)`) }, ({ path }) => {
      specifiers.add(path);
      return { path: `../${fileOf(path)}`, external: true };
    });
  return { name: "libraries", setup };
}

/** Returns the files that went into them. Each has its own dependencies, whose versions may differ from ours. */
export async function buildLibraries(specifiers) {
  const bundle = async (specifier) => {
    const name = JSON.stringify(specifier);
    const contents = MODULES.includes(specifier) ? `export * from ${name};` : `module.exports = require(${name});`;
    const { metafile } = await build({
      stdin: { contents, resolveDir: process.cwd() },
      outfile: `dist/${fileOf(specifier)}`,
      platform: "node",
      target: "node20.19",
      bundle: true,
      metafile: true,
      minifyWhitespace: true,
      lineLimit: 200,
      // Native speed-ups, which ssh2 does without.
      external: ["cpu-features", "*.node"],
      logLevel: "warning",
    });
    return Object.keys(metafile.inputs);
  };
  return (await Promise.all([...specifiers].map(bundle))).flat();
}
