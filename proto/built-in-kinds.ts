import type * as z from "zod";
import type { KindConfig } from "./kind.js";

// The kinds that every server has. They are written as a team writes its own, and one of a team's can replace any.

/** Of a council. It is here because the CLI's help needs it, and loads no schema. */
export const MAX_MEMBERS = 4;

export const BUILT_IN_KINDS: Record<string, z.input<typeof KindConfig>> = {
  ask: {
    description: "One model answers one question, with no container and no tools",
    prompt: "Answer the question directly. If you do not know, or it cannot be told from what you were given, say so.",
    output: "text",
    tools: "none",
  },
  scout: {
    description: "The files that a task needs, ranked, with reasons",
    prompt: `Find the files that someone must read or change to do the task under Goal. Do not do it.
Make one claim for each file, the most important first. Its text says why the file matters, and it cites that file, with the lines that matter if they are few. Include the tests, and one example of each convention to follow.
List under "incomplete" each folder or kind of file that you skipped, and why.`,
    class: "long_read",
    checks: ["some", "cited"],
  },
  extract: {
    description: "Facts from files, in the shape of a JSON schema, with citations",
    prompt: `Extract what the goal asks for, and nothing that the files do not say.
Make one claim for each fact or record, which quotes where it stands. Never guess a missing value: list it under "incomplete".`,
    class: "long_read",
    checks: ["some", "quoted"],
  },
  summarise: {
    description: "A summary of files, with citations",
    prompt: `Summarise what the goal names, for a reader who will not open the files.
Make one claim for each point that the summary rests on, which cites where it stands. List what you did not read under "incomplete".`,
    class: "long_read",
    checks: ["some", "cited"],
  },
  review: {
    description: "Findings on a diff, a branch or a design, from a model that is told nothing of the author's view",
    prompt: `Review the diff below or, if there is none, what the goal names. Find what is wrong with it: faults in cases that no test covers, security holes, weakened tests, needs that it does not meet. Taste is no fault.
Make one claim for each finding, the worst first. It says what goes wrong and when, and quotes the line. Finding nothing is a good answer, if your summary says what you checked.`,
    class: "review",
    environment: true,
    checks: ["quoted", "rated"],
    independent: true,
    gives: "findings",
  },
  "verify-finding": {
    description: "Whether a finding is confirmed, not reproduced or inconclusive",
    prompt: `Someone reported the finding below or, if there is none, the one under Goal. They may be wrong. Try to reproduce it: read the code, and where you can, run something that shows it.
The verdict is "confirmed" only if you saw it happen or traced it through every line, "not_reproduced" if you found that it does not happen, and otherwise "inconclusive". Your summary gives what you ran and what it printed, and your claims quote the lines that decide it.`,
    class: "review",
    environment: true,
    schema: {
      type: "object",
      properties: { verdict: { enum: ["confirmed", "not_reproduced", "inconclusive"] } },
      required: ["verdict"],
    },
    checks: ["some", "quoted"],
    independent: true,
    gives: "verdict",
  },
  audit: {
    description: "The gaps between the repository and a stated goal, as findings",
    prompt: `The goal says what should be true of this repository. Find each gap between that and what is there. Mend nothing.
Make one claim for each gap, the worst first, which cites where it is or the file or folder that lacks something. List each part of the goal that you could not check under "incomplete".`,
    class: "review",
    environment: true,
    checks: ["cited", "rated"],
    gives: "findings",
  },
};
