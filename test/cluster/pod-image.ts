import { Installation } from "../../scripts/lib/installation.mjs";

/** Builds a sandbox's image on the Docker engine, as an operator does. scripts/setup has downloaded the agents. */
export async function buildPodImage(tag: string, { agents = [], base_image = undefined } = {}) {
  const builder = new Installation({ config: { runner: { base_image } } });
  const flags = agents.length > 0 ? ["--agent", ...agents] : [];
  const built = await builder.json(["image", "--for-pods", tag, ...flags]).finally(() => builder.remove());
  if (built.code !== 0) throw new Error(built.message);
}
