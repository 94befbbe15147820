import { randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";

const ROOT = join(import.meta.dirname, "../..");

/** Bundles a file that needs TypeScript, by its path from the project's root. The caller removes the file that it names. */
export async function bundle(file) {
  // From here the bundle finds both its packages and the package's root.
  const outfile = join(ROOT, "node_modules/.cache", `${randomUUID()}.mjs`);
  await build({
    entryPoints: [join(ROOT, file)],
    outfile,
    bundle: true,
    format: "esm",
    platform: "node",
    target: "node20.19",
    packages: "external",
  });
  return outfile;
}

/** Imports such a file, which Node 20 cannot do as it is. */
export async function load(file) {
  const outfile = await bundle(file);
  try {
    return await import(pathToFileURL(outfile));
  } finally {
    rmSync(outfile, { force: true });
  }
}
