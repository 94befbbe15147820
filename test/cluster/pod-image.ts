import { Installation } from "../../scripts/lib/installation.mjs";

/** Builds a sandbox's image on the Docker engine, as an operator does. scripts/setup has downloaded the agents. */
export async function buildPodImage(tag: string, { agents }: { agents: string[] }) {
  const builder = new Installation({ config: {} });
  const built = await builder.json(["image", "--for-pods", tag, "--agent", ...agents]).finally(() => builder.remove());
  if (built.code !== 0) throw new Error(built.message);
}
