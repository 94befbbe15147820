import * as z from "zod";
import { Name, Prose, seconds } from "./fields.js";
import { Command } from "./gate.js";
import { ProtocolName } from "./provider.js";

const DAY = 24 * 3600;

export const AgentName = z.enum(["claude-code", "codex", "gemini", "qwen", "command"]);
export type AgentName = z.infer<typeof AgentName>;

/** A `command` speaks whichever its provider does. */
export const PROTOCOL_OF: Partial<Record<AgentName, ProtocolName>> = {
  "claude-code": "anthropic",
  codex: "openai",
  gemini: "gemini",
  qwen: "openai",
};

/** Lowest first. */
export const Rung = z.enum(["grunt", "workhorse", "orchestrator", "executive"]);
export type Rung = z.infer<typeof Rung>;

export function heightOf({ rung }: { rung: Rung }): number {
  return Rung.options.indexOf(rung);
}

/** Lowest first. */
export const Effort = z.enum(["low", "medium", "high", "xhigh", "max"]);
export type Effort = z.infer<typeof Effort>;

export const RouteConfig = z
  .strictObject({
    agent: AgentName.optional().describe(
      "The agent that does the work. Without one, the route can only review, or answer with no tools.",
    ),
    rung: Rung.default("grunt").describe("How strong it is, for routing and stepping up."),
    provider: Name.optional().describe("A name under `providers`. Required, except for a `command`."),
    model: Prose.optional().describe("The provider's name for the model. Required, except for a `command`."),
    effort: Effort.optional().describe("How hard the model thinks. By default `medium`."),
    command: Command.optional().describe("For `agent: command`: a command line, or a list of words."),
    tools: z.enum(["all", "files"]).default("all").describe("`files` takes away the agent's shell."),
    timeout_seconds: seconds(DAY).default(1800).describe("The deadline for one attempt, or for a review's call."),
    idle_timeout_seconds: seconds(DAY).default(600).describe("The longest time with no output and no model traffic."),
    provider_retries: z.int().min(0).max(20).default(5).describe("How often a failed call is tried again."),
    review_kb: z.int().min(1).max(16_384).default(400).describe("The largest packet that it is sent as a reviewer."),
  })
  .superRefine((route, context) => {
    const refuse = (key: string, message: string): void => {
      context.addIssue({ code: "custom", path: [key], message });
    };
    const scripted = route.agent === "command";
    if (scripted && !route.command) refuse("command", "is required for agent: command");
    if (!scripted && route.command) refuse("command", "is only for agent: command");
    if (scripted && route.tools === "files") refuse("tools", "a command cannot be limited to file tools");
    if (route.agent === "codex" && route.tools === "files") {
      refuse("tools", "codex reads files through its shell, so it cannot be limited to file tools");
    }
    if (!route.provider && (!scripted || route.model)) refuse("provider", "is required");
    if (!route.model && (!scripted || route.provider)) refuse("model", "is required");
  });
export type RouteConfig = z.infer<typeof RouteConfig>;

/** Where each of an invocation's settings came from. */
export const Origin = z.object({ route: z.string(), model: z.string().optional(), effort: z.string().optional() });

/** A route as a task stores it, so that a later edit of the configuration does not change a running task. */
export const Route = z.object({
  name: z.string(),
  /** Absent when the server calls its model directly. */
  agent: AgentName.optional(),
  rung: Rung,
  provider: z.string().optional(),
  /** Its provider's. Absent means `anthropic`. */
  protocol: ProtocolName.optional(),
  model: z.string().optional(),
  effort: z.string().optional(),
  /** The ceiling that policy sets. The gateway refuses a call above it. */
  max_effort: Effort.optional(),
  command: z.array(z.string()).optional(),
  tools: z.enum(["all", "files"]),
  timeout_seconds: z.number(),
  idle_timeout_seconds: z.number(),
  provider_retries: z.int(),
  origin: Origin.optional(),
});
export type Route = z.infer<typeof Route>;
