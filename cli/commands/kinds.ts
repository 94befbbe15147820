import { Members } from "../../proto/council.js";
import { KindList } from "../../proto/kind.js";
import { Failure } from "../../proto/status.js";
import { TaskView } from "../../proto/task.js";
import { visible } from "../../proto/text.js";
import { connect } from "../connect.js";
import { parseFlag } from "../flags.js";
import { ok, tell, type Options, type Report } from "../output.js";
import { renderTable } from "../render/table.js";
import { cost } from "../render/task.js";
import { run, type RunOptions } from "./run.js";

/** What a kind is asked when its material says it all. */
const GOALS: Record<string, string | undefined> = {
  review: "Find what is wrong with it.",
  "verify-finding": "Find out whether the finding is real.",
  summarise: "Summarise it.",
};

export async function kinds(options: Options): Promise<Report> {
  const reply = await (await connect(options, { current: true })).get("/kinds", KindList);
  const rows = reply.kinds.map(({ name, output, description }) => [name, output, description ?? ""]);
  const { document, text } = ok('To start one: countersign run "GOAL" --kind KIND', reply);
  return { document, text: `${renderTable([["KIND", "GIVES", "WHAT IT IS"], ...rows])}\n\n${text}` };
}

/** Into a pipe, standard output is the answer alone. */
export async function ask(worker: string, question: string | undefined, options: RunOptions): Promise<Report> {
  if (question === undefined) {
    throw new Failure("needs_context", 'Give a route and then a question, as in countersign ask haiku "QUESTION".');
  }
  const report = await run(question, { ...options, kind: "ask", worker, attach: options.attach ?? [] });
  const task = TaskView.safeParse(report.document).data;
  if (task?.status !== "ok" || !task.answer || task.waiting_for) return report;
  const { summary, data } = task.answer;
  tell(`${cost(task)}. ${task.message}`);
  return { ...report, text: visible(data === undefined ? summary : JSON.stringify(data, null, 2)) };
}

export function council(goal: string | undefined, options: RunOptions & { members?: string[] }): Promise<Report> {
  const names = options.members?.flatMap((list) => list.split(/[\s,]+/)).filter(Boolean);
  const members = parseFlag("--members", Members.optional(), names);
  return runKind("review")(goal, { ...options, council: { members } });
}

export function runKind(kind: string): (goal: string | undefined, options: RunOptions) => Promise<Report> {
  return (goal, options) => {
    const { from, diff, attach, allow, task } = options;
    const given = [from, diff, attach, allow].some((material) => material !== undefined);
    const worded = (goal ?? task) !== undefined;
    if (kind === "verify-finding" && !worded && !given) {
      throw new Failure("needs_context", "Name the finding with --from ID:N, or describe it in quotes.");
    }
    // With nothing named, a review is of the uncommitted changes, or of what --ref adds.
    const implied = kind === "review" && !given && options.repo === undefined;
    const fallback = task === undefined && (given || implied) ? GOALS[kind] : undefined;
    return run(goal ?? fallback, { ...options, kind, diff: implied ? "HEAD" : diff, diffIfAny: implied && worded });
  };
}
