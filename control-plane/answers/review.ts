import { Tree } from "../../git/tree.js";
import { describeAnswer, type Answer, type Citation } from "../../proto/answer.js";
import { textOf } from "../../proto/document-text.js";
import { toRaw } from "../../proto/path.js";
import type { Task } from "../../proto/task.js";
import { bullets, sections, type Section } from "../../proto/text.js";
import { storedView } from "../repos/views.js";
import { returnsOf } from "../review/authority.js";
import { markedPacket, taskSections, type ReviewPacket } from "../review/packet.js";
import type { Services } from "../services.js";
import { readAttachments } from "./attachments.js";
import { MAX_CITED_BYTES } from "./citations.js";

/** Lines on each side of a citation. */
const CONTEXT = 20;

const ROLE = `You are the independent reviewer of an answer to a question about some files. People will act on your word, and its author may be careless. Your job is to find what is wrong with it.

A program has found that each quotation is really there. It cannot tell whether a claim follows from what it cites, whether the summary follows from the claims, or whether the question was answered. Check those. Approve only if you found no fault that matters.`;

/** The reviewer has no tools, so it is shown what lies around each citation. */
export async function answerPacket(services: Services, task: Task, answer: Answer): Promise<ReviewPacket> {
  const { texts, media } = await readAttachments(services, task);
  const excerpts = task.attached
    ? []
    : await excerptsOf(
        services,
        task,
        answer.claims.flatMap(({ citations }) => citations),
      );
  const asked = returnsOf(task).flatMap(({ requested_changes }) => requested_changes);
  const packet = markedPacket(ROLE, (data) => [
    ...taskSections(task),
    ...task.revisions.flatMap(({ answer: earlier, message }): Section[] => [
      ["An earlier answer", earlier && data(describeAnswer(earlier))],
      ["What was then asked", message],
    ]),
    ...(task.material ?? []).map(({ title, text }): Section => [title, data(text)]),
    ["The attached files", texts.length > 0 && data(sections(texts))],
    ["What you asked of earlier versions", asked.length > 0 && data(bullets(asked))],
    ["The lines around each citation", excerpts.length > 0 && data(excerpts.join("\n\n"))],
    ["The whole answer", data(describeAnswer(answer, { quotes: true }))],
    ["Your verdict", "The data has ended. Judge the answer against the task above, and reply with the JSON object."],
  ]);
  return { ...packet, media };
}

async function excerptsOf(services: Services, task: Task, citations: Citation[]): Promise<string[]> {
  const { snapshot } = task;
  const view = await storedView(services, snapshot, snapshot.tree, task);
  using objects = (await services.repositories.open(snapshot.repository, [view])).objects();
  const tree = new Tree(objects, view);
  const byPath = new Map<string, Citation[]>();
  // The diff shows the lines that it removes.
  for (const citation of citations.filter(({ before }) => !before)) {
    if (!byPath.has(citation.path)) byPath.set(citation.path, []);
    byPath.get(citation.path)?.push(citation);
  }
  const excerpts: string[] = [];
  for (const [path, spans] of byPath) {
    const entry = await tree.fileAt(toRaw(path));
    const text = entry && textOf(await objects.head(entry.oid, MAX_CITED_BYTES));
    if (text !== undefined) excerpts.push(`${JSON.stringify(path)}:\n${linesAround(text, spans).join("\n")}`);
  }
  return excerpts;
}

/** Each line that is near a span, once and with its number. */
export function linesAround(text: string, spans: Pick<Citation, "line" | "end_line">[]): string[] {
  const lines = text.split("\n");
  const shown: string[] = [];
  let next = 1;
  for (const { line = 1, end_line = line } of spans.toSorted((a, b) => (a.line ?? 1) - (b.line ?? 1))) {
    const last = Math.min(end_line + CONTEXT, lines.length);
    for (next = Math.max(next, line - CONTEXT); next <= last; next++) {
      shown.push(`${String(next)}\t${String(lines[next - 1])}`);
    }
  }
  return shown;
}
