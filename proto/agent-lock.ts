import * as z from "zod";

const Download = z.object({ package: z.string(), integrity: z.string().startsWith("sha512-") });

/** worker-image/agents.lock.json: each agent's npm package, by Docker's name for the architecture. */
export const AgentLock = z.object({
  version: z.literal(1),
  agents: z.record(z.string(), z.object({ version: z.string(), platforms: z.record(z.string(), Download) })),
});
export type AgentLock = z.infer<typeof AgentLock>;
