import { randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";

const ROOT = join(import.meta.dirname, "../..");

/** Imports a file that needs TypeScript, by its path from the project's root. Node 20 cannot, so it is bundled first. */
export async function load(file) {
  // From here the bundle finds both its packages and the package's root.
  const outfile = join(ROOT, "node_modules/.cache", `${randomUUID()}.mjs`);
  try {
    await build({
      entryPoints: [join(ROOT, file)],
      outfile,
      bundle: true,
      format: "esm",
      platform: "node",
      target: "node20.19",
      packages: "external",
    });
    return await import(pathToFileURL(outfile));
  } finally {
    rmSync(outfile, { force: true });
  }
}
