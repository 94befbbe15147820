import * as z from "zod";
import { Claim } from "./answer.js";
import { MAX_MEMBERS } from "./built-in-kinds.js";
import { Name } from "./fields.js";
import { Ruling } from "./ruling.js";

// A council: several model families review blind, verify each other's findings and class them.

export const COUNCIL = "council";
/** Each takes a sandbox. The rest are listed. */
export const MAX_VERIFIED = 12;
export const MAX_ROUNDS = 3;

export const Members = z
  .array(Name)
  .min(2, "must name at least two routes, of different model families")
  .max(MAX_MEMBERS, `may name at most ${String(MAX_MEMBERS)} routes`);

export const CouncilRequest = z.strictObject({
  /** By default the strongest fit route of each model family. */
  members: Members.optional(),
});
export type CouncilRequest = z.infer<typeof CouncilRequest>;

export const Member = z.object({ route: z.string(), family: z.string() });
export type Member = z.infer<typeof Member>;

/** One finding, with its duplicates merged into it. */
export const Matter = z.object({
  claim: Claim,
  /** The review's task and claim, as `--from` takes them. */
  source: z.string(),
  ruling: Ruling,
  /** What its verifier said. */
  account: z.string().optional(),
});
export type Matter = z.infer<typeof Matter>;

export const Council = z.object({
  version: z.literal(1),
  members: z.array(Member),
  /** Whose answers it waits for. */
  stage: z.enum(["review", "verify", "class", "done"]),
  /** Of classing. */
  round: z.int(),
  /** The gravest first. Each keeps its number, which counts from 1. */
  matters: z.array(Matter),
  incomplete: z.array(z.string()),
});
export type Council = z.infer<typeof Council>;
