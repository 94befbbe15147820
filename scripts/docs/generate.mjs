// Writes docs/reference from the code. Node 20 cannot import TypeScript, so the pages' source is bundled first.
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";

const ROOT = join(import.meta.dirname, "../..");
const FOLDER = join(ROOT, "docs/reference");
// From here the bundle finds both its packages and the package's root.
const outfile = join(ROOT, "node_modules/.cache", `reference-${process.pid}.mjs`);

await build({
  entryPoints: [join(import.meta.dirname, "reference.mjs")],
  outfile,
  bundle: true,
  format: "esm",
  platform: "node",
  target: "node20.19",
  packages: "external",
});
try {
  const pages = await (await import(pathToFileURL(outfile))).referencePages();
  rmSync(FOLDER, { recursive: true, force: true });
  mkdirSync(FOLDER);
  for (const [name, text] of Object.entries(pages)) writeFileSync(join(FOLDER, name), text);
} finally {
  rmSync(outfile);
}
