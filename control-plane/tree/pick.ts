import { randomInt } from "node:crypto";
import * as z from "zod";
import { describeFinding } from "../../proto/delta.js";
import { parseJson } from "../../proto/json.js";
import { Failure } from "../../proto/status.js";
import { findingsOf, type Task } from "../../proto/task.js";
import { bullets, clip, count, plain, type Section } from "../../proto/text.js";
import { failureFor } from "../endings.js";
import { ask, type Question } from "../gateway/ask.js";
import { endingOf, refuseIf, withLimits } from "../review/conduct.js";
import { findDependence, identifyReviewer } from "../review/independence.js";
import { asText, markedPacket, taskSections } from "../review/packet.js";
import { findingsForModels } from "../routing/privacy.js";
import type { Services } from "../services.js";
import { pickName } from "../tasks/names.js";

// Which of several green candidates goes on. That is no approval: the winner is then reviewed like any change.

const CONTEXT_LINES = 25;

const ROLE = `Several candidates were written for one task in a code repository. Each passed the same gates. Choose the one that you would rather merge: first by whether it meets the goal and is correct in the cases that no test covers, then by whether it does nothing else. Their order means nothing.`;
const ANSWER = `Answer with one JSON object and nothing else, with no code fence:
- "reason": why it is better than the others, in a few sentences.
- "choice": its letter.`;

export interface Choice {
  winner: Task;
  reason: string;
}

interface Candidate {
  task: Task;
  patch: Buffer;
}

export async function pick(services: Services, task: Task, green: Task[], signal: AbortSignal): Promise<Choice> {
  const ranked = smallestCleanFirst(green);
  const [smallest] = ranked;
  if (!smallest) throw new Error("there is no candidate");
  const nameOf = ({ parent }: Task): string => String(parent?.name);
  if (green.length === 1) return { winner: smallest, reason: `${nameOf(smallest)} is the only one that passed` };
  if (ranked.length === 1) return { winner: smallest, reason: "all that passed made the same change" };
  const asked = task.reviewer && (await askReviewer(services, task, ranked, signal));
  const clean = findingsOf(smallest).length === 0 ? "smallest clean patch" : "smallest patch with the fewest flags";
  return asked ?? { winner: smallest, reason: `${nameOf(smallest)} is the ${clean} of ${String(green.length)}` };
}

/** Each change once. */
function smallestCleanFirst(candidates: Task[]): Task[] {
  // A binary file has no lines, and nobody can read it.
  const size = ({ delta }: Task): number =>
    delta?.files.reduce((sum, { added, removed }) => sum + (added ?? 1e6) + (removed ?? 0), 0) ?? 0;
  const hashes = candidates.map(({ delta }) => delta?.worker_delta_hash);
  return candidates
    .filter((_, index) => hashes.indexOf(hashes[index]) === index)
    .toSorted((a, b) => findingsOf(a).length - findingsOf(b).length || size(a) - size(b));
}

/** Undefined if no two of them fit what the reviewer takes. None is ever cut. */
async function askReviewer(
  services: Services,
  task: Task,
  ranked: Task[],
  signal: AbortSignal,
): Promise<Choice | undefined> {
  try {
    const route = withLimits(services, task.reviewer);
    const limit = route.review_kb * 1024;
    const shown: Candidate[] = [];
    for (const each of ranked) {
      const { repository, tree } = each.snapshot;
      const bounds = { maxBytes: limit, context: CONTEXT_LINES };
      const patch = await services.repositories.patch(repository, [tree, String(each.delta?.result_tree)], bounds);
      if (!patch) continue;
      const candidate = { task: each, patch };
      const { system, text } = writeQuestion(task, [...shown, candidate]);
      if (Buffer.byteLength(system + text) <= limit) shown.splice(randomInt(shown.length + 1), 0, candidate);
    }
    if (shown.length < 2) return undefined;

    refuseIf(await findDependence(services, services.db, task));
    const asker = { taskId: task.id, invocation: pickName(task), route, signal };
    const answer = await ask(services, asker, writeQuestion(task, shown));
    const model = identifyReviewer(services, task, answer.model);
    if ("status" in model) throw failureFor(model);
    const reply = z.object({ reason: z.string(), choice: z.string() }).safeParse(parseJson(answer.text.trim())).data;
    const winner = shown.find((_, index) => letter(index) === reply?.choice)?.task;
    if (!reply || !winner) throw new Failure("transport_error", "The reviewer's reply names no candidate.");
    const why = clip(plain(reply.reason).replace(/\s+/g, " "), 1000);
    const among = count(shown.length, "candidate");
    return { winner, reason: `${route.route} chose ${String(winner.parent?.name)} among ${among}: ${why}` };
  } catch (error) {
    signal.throwIfAborted();
    const { status, message } = await endingOf(services, error);
    throw new Failure(status, `No candidate was picked. ${message}`);
  }
}

const letter = (index: number): string => String.fromCharCode("A".charCodeAt(0) + index);

/** It holds nothing that tells who wrote which: no name, no route, no summary and no gate's output. */
function writeQuestion(task: Task, candidates: Candidate[]): Question {
  const { system, text } = markedPacket(
    ROLE,
    (data) => [
      ...taskSections(task),
      ...candidates.flatMap(({ task: candidate, patch }, index): Section[] => {
        const findings = findingsForModels(candidate).map(describeFinding);
        return [
          [`Candidate ${letter(index)}`, data(asText(patch).replace(/\n$/, ""))],
          [`The audit's findings on ${letter(index)}`, findings.length > 0 && data(bullets(findings))],
        ];
      }),
      ["Your choice", "The data has ended. Answer with the JSON object."],
    ],
    ANSWER,
  );
  const choice = { type: "string", enum: candidates.map((_, index) => letter(index)) };
  const properties = { reason: { type: "string" }, choice };
  return {
    system,
    text,
    schema: { type: "object", properties, required: ["reason", "choice"], additionalProperties: false },
  };
}
