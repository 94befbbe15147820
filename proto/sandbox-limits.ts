import * as z from "zod";

// Apart from the configuration, whose schemas most commands need not load.

export const SandboxLimits = z.strictObject({
  memory_mb: z.int().min(64).default(4096).describe("Memory, with no swap."),
  cpus: z.number().min(0.1).default(2).describe("Processor cores."),
  processes: z
    .int()
    .min(64)
    .default(1024)
    .describe("Processes and threads. A worker that stays at the limit for six seconds is stopped."),
  disk_mb: z.int().min(16).default(8192).describe("What it may write, measured every two seconds."),
  output_mb: z.int().min(1).default(1024).describe("What one agent or gate may print."),
  delta_mb: z.int().min(1).max(256).default(64).describe("New content in one delta."),
});
export type SandboxLimits = z.infer<typeof SandboxLimits>;
