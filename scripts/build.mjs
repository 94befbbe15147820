// Generates the Prisma client and bundles to dist/. With --if-stale it does nothing when no source has changed.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, relative, resolve } from "node:path";

process.chdir(join(import.meta.dirname, ".."));
/** Also tells a command that the running server is of another build. */
const STAMP = "dist/.sources";
const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));

function sourceDigest() {
  const sources = [...readJson("tsconfig.json").include, "console"]
    .flatMap((folder) => readdirSync(folder, { recursive: true }).map((name) => join(folder, name)))
    .filter((path) => /\.(tsx?|prisma|css|html|svg)$/.test(path) && !path.includes("generated"));
  const steps = ["program", "libraries", "client", "types"].map((part) => `scripts/lib/build-${part}.mjs`);
  const hash = createHash("sha256");
  for (const path of ["scripts/build.mjs", ...steps, "package-lock.json", ...sources.sort()]) {
    hash.update(path).update(readFileSync(path));
  }
  return hash.digest("hex");
}

function generatePrismaClient() {
  // `generate` never runs the schema engine, but would download it unless told that it is some existing program.
  const env = { ...process.env, PRISMA_SCHEMA_ENGINE_BINARY: process.execPath, CHECKPOINT_DISABLE: "1" };
  const args = ["generate", "--no-hints", "--schema", "control-plane/prisma/schema"];
  execFileSync(process.execPath, ["node_modules/prisma/build/index.js", ...args], {
    env,
    stdio: "pipe",
    encoding: "utf8",
  });
}

/** Returns the files that went into it. */
async function bundleConsole(build) {
  const page = readFileSync("console/index.html", "utf8");
  const SOURCE = /(?<=")console\/[^"]+/g;
  // The console shares plain functions of proto/. What they do not use, such as schemas and Node, is left out.
  function shareProto(plugin) {
    plugin.onResolve({ filter: /^(node:|zod$)/ }, () => ({ external: true, sideEffects: false }));
    plugin.onResolve({ filter: /^\.\/.*\.js$/ }, ({ path, resolveDir }) =>
      resolveDir === resolve("proto")
        ? { path: resolve("proto", path.replace(/js$/, "ts")), sideEffects: false }
        : null,
    );
  }
  const { metafile } = await build({
    entryPoints: page.match(SOURCE),
    outdir: "dist/console/assets",
    entryNames: "[name]-[hash]",
    loader: { ".svg": "copy" },
    format: "esm",
    target: ["chrome123", "firefox124", "safari17.5"],
    bundle: true,
    splitting: true,
    minify: true,
    metafile: true,
    logLevel: "warning",
    plugins: [{ name: "share-proto", setup: shareProto }],
  });
  const outputs = Object.entries(metafile.outputs);
  const needed = outputs.flatMap(([, { imports }]) => imports).find(({ external }) => external);
  if (needed) throw new Error(`The console must not need ${needed.path}. Take only types from that module of proto/.`);
  const urlOf = (source) =>
    `/${relative("dist/console", outputs.find(([, { entryPoint, inputs }]) => entryPoint === source || source in inputs)[0])}`;
  writeFileSync("dist/console/index.html", page.replace(SOURCE, urlOf));
  return Object.keys(metafile.inputs);
}

async function bundle() {
  const [{ build }, { buildProgram }] = await Promise.all([import("esbuild"), import("./lib/build-program.mjs")]);
  const common = { format: "esm", platform: "node", logLevel: "warning" };
  // The shim runs on the base image's Node, which may be older than ours.
  await build({ ...common, target: "node18", entryPoints: ["worker-image/shim.ts"], outdir: "dist/worker-image" });
  const inputs = [...(await buildProgram()), ...(await bundleConsole(build))];
  const packages = new Set(inputs.flatMap((path) => /.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
  const licences = [...packages].map((folder) => {
    const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
    const { name, license } = readJson(join(folder, "package.json"));
    return `${name}\n\n${file ? readFileSync(join(folder, file), "utf8") : license}`;
  });
  writeFileSync("dist/BUNDLED-LICENCES.txt", licences.join("\n\n"));
}

const digest = sourceDigest();
const fresh =
  existsSync(STAMP) && readFileSync(STAMP, "utf8") === digest && existsSync("control-plane/prisma/generated");
if (!(fresh && process.argv.includes("--if-stale"))) {
  console.error("Building");
  generatePrismaClient();
  rmSync("dist", { recursive: true, force: true });
  await bundle();
  await (await import("./lib/build-client.mjs")).buildClient();
  writeFileSync(STAMP, digest);
}
