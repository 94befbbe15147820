import * as z from "zod";
import { distinct } from "../../../proto/distinct.js";
import { parseBytes } from "../../../proto/document.js";
import { listOf, Prose } from "../../../proto/fields.js";
import { GateInput, isHidden, MAX_GATES, type Gate } from "../../../proto/gate.js";
import { wantsAnswer } from "../../../proto/kind.js";
import { refusal } from "../../../proto/status.js";
import type { Task } from "../../../proto/task.js";
import { clip, count, listSome } from "../../../proto/text.js";
import { MAX_DISPATCHES, SubtaskInput, type Fanout, type Leading, type Subtask } from "../../../proto/tree.js";
import { resolveKind } from "../../kinds/kinds.js";
import type { Services } from "../../services.js";
import type { Opened } from "../../tasks/intake/basis.js";
import { resolveChildren } from "../resolve.js";
import { dropping, inDependencyOrder, withDependants } from "../schedule.js";
import { describeReports, type Report } from "./children.js";

// A lead's tools. They know subtasks by name alone, and change nothing but the lead's own task.

const MAX_DIFF_BYTES = 8 * 2 ** 20;

export interface Desk {
  services: Services;
  task: Task;
  fanout: Fanout;
  lead: Leading;
  reports: Report[];
  opened: Opened;
}

export interface Done {
  text: string;
  /** Absent if it only looked. */
  change?: { subtasks?: Subtask[]; lead?: Partial<Leading> };
}

type Tool = (desk: Desk, args: string[], input: string) => Done | Promise<Done>;

const Gates = listOf(GateInput, MAX_GATES)
  .refine((gates) => !gates.some(isHidden), "a lead's gate cannot be hidden")
  .default([]);
const Spec = z.strictObject({
  plan: Prose.max(100_000),
  acceptance_criteria: listOf(Prose, 256).default([]),
  success_gates: Gates,
  failure_gates: Gates,
});
/** `from` could name a task outside the lead's subtree. */
const Dispatch = listOf(
  SubtaskInput.omit({ from: true, priority: true, runs_on: true }).extend({ gates: Gates }),
  MAX_DISPATCHES,
);

/** Only 1 will do, since a crash or a missing program shows nothing about the change. */
function mustFail(gate: Gate): Gate {
  return { ...gate, argv: ["sh", "-c", '"$@"; test $? = 1', "must-fail", ...gate.argv], junit: false };
}

const spec: Tool = ({ task, fanout, lead }, _args, input) => {
  const { success_gates, failure_gates, ...written } = parseBytes("The spec", Buffer.from(input), Spec);
  const kept = lead.fixed ? (lead.spec?.gates ?? []) : [];
  if ([task.policy.gates, fanout.given.gates, kept, success_gates].flat().length === 0) {
    throw refusal("The spec needs a success gate, or nothing could show that the change works.");
  }
  const gates = distinct([...kept, ...success_gates, ...failure_gates.map(mustFail)]);
  const text = `The spec is written, with ${count(gates.length, "gate")}${lead.fixed ? ", its earlier ones included" : ""}.`;
  return { text, change: { lead: { spec: { ...written, gates } } } };
};

const dispatch: Tool = async ({ services, task, fanout, lead, reports, opened }, _args, input) => {
  if (!lead.spec) throw refusal("Write the spec first.");
  const inputs = parseBytes("The subtasks", Buffer.from(input), Dispatch);
  if (inputs.length === 0) throw refusal("It lists no subtask.");
  const isNamed = (name: string): boolean => inputs.some((each) => each.name === name);
  // What was built on a subtask that starts afresh could not be merged with it.
  const above = reports.filter(
    ({ name, child, outcome }) => outcome !== "dropped" && !isNamed(name) && child?.on.some(isNamed),
  );
  const fresh = [...inputs, ...above.map(({ subtask }) => subtask.input)].map((each): Subtask => {
    const earlier = reports.find(({ name }) => name === each.name);
    const round = (earlier?.subtask.round ?? 1) + Number(earlier?.child !== undefined);
    return { input: each, round, messages: [], reads: wantsAnswer({ kind: resolveKind(services, each, false) }) };
  });
  const others = fanout.subtasks.filter(({ input: { name } }) => !fresh.some((each) => each.input.name === name));
  const subtasks = inDependencyOrder([...others, ...fresh]);
  const gone = others.find(
    ({ input: { name }, dropped }) => dropped && inputs.some(({ after }) => after.includes(name)),
  );
  if (gone) throw refusal(`No task can be after "${gone.input.name}", which was dropped.`);
  if (subtasks.reduce((sum, { round }) => sum + round, 0) > MAX_DISPATCHES) {
    throw refusal(`A lead dispatches at most ${count(MAX_DISPATCHES, "subtask")} in all.`);
  }
  const origin = { lead: task.created_by, name: task.repository_name, opened };
  const children = await resolveChildren(services, origin, task, fresh);
  const lines = children.map(({ brief }) => `${String(brief.parent?.name)} goes to ${String(brief.route?.name)}.`);
  return { text: [...lines, "Work starts when your turn ends."].join("\n"), change: { subtasks } };
};

const revise: Tool = ({ fanout, reports }, [name, ...words]) => {
  const { subtask, child, outcome } = find(reports, name);
  const message = Prose.max(100_000).safeParse(words.join(" ")).data;
  if (!message) throw refusal("Say what is to change: revise NAME 'TEXT'");
  if (!child || subtask.problem || outcome === "dropped" || child.status === "cancelled") {
    throw refusal(`${String(name)} has no worker to tell. Dispatch it again, with that in its goal.`);
  }
  // A call that is repeated after a lost reply adds nothing.
  const repeated = subtask.messages.slice(child.told).includes(message);
  const told = { ...subtask, messages: repeated ? subtask.messages : [...subtask.messages, message] };
  const subtasks = fanout.subtasks.map((each) => (each.input.name === name ? told : each));
  return { text: "Its worker is told when your turn ends.", change: { subtasks } };
};

const drop: Tool = ({ fanout, reports }, [name]) => {
  const names = withDependants(fanout.subtasks, [find(reports, name).name]);
  const subtasks = dropping(fanout.subtasks, names);
  return { text: `Dropped: ${listSome([...names])}.`, change: { subtasks } };
};

const diff: Tool = async ({ services, reports }, [name]) => {
  const { task } = find(reports, name);
  if (!task?.delta) throw refusal(`${String(name)} has no change.`);
  const { repository, tree } = task.snapshot;
  const bounds = { maxBytes: MAX_DIFF_BYTES };
  const patch = await services.repositories.patch(repository, [tree, task.delta.result_tree], bounds);
  if (!patch) throw refusal("The diff is over 8 MB, and is never cut.");
  return { text: patch.toString() };
};

const approve: Tool = ({ task, lead }) => {
  if (task.phase !== "lead_review" || lead.outcome === "directed") {
    throw refusal("Only a combined change that has passed its gates as it stands can be approved. End your turn.");
  }
  return {
    text: "It is approved when your turn ends. End it with your report.",
    change: { lead: { outcome: "approves" } },
  };
};

const status: Tool = ({ reports }) => ({ text: describeReports(reports) || "There is no subtask yet." });

function find(reports: Report[], name = ""): Report {
  const report = reports.find((each) => each.name === name);
  if (report) return report;
  const known = listSome(reports.map((each) => each.name)) || "none";
  throw refusal(`"${clip(name, 100)}" is no subtask of yours. Yours are: ${known}.`);
}

export const TOOLS = new Map(Object.entries({ spec, dispatch, status, diff, revise, drop, approve }));
