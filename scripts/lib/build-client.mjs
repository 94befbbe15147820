// Bundles the API client to dist/client. Its types take seconds, so only packing writes them: see build-types.mjs.
import { build } from "esbuild";

export async function buildClient() {
  await build({
    entryPoints: ["client/index.ts"],
    outdir: "dist/client",
    format: "esm",
    platform: "node",
    target: "node20.19",
    bundle: true,
    packages: "external",
    logLevel: "warning",
  });
}
