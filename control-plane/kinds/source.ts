import { describeAnswer, describeClaim, verdictOf } from "../../proto/answer.js";
import type { SubmitRequest } from "../../proto/api.js";
import { wantsAnswer, type Kind, type Material } from "../../proto/kind.js";
import { fromRaw } from "../../proto/path.js";
import { POLICY_FILE } from "../../proto/policy.js";
import { refusal } from "../../proto/status.js";
import { stateOf, type Basis, type Brief, type Task } from "../../proto/task.js";
import { bullets, count, listSome } from "../../proto/text.js";
import { findHidden, unseenPatterns } from "../repos/hidden.js";
import { storedView } from "../repos/views.js";
import { servedToWorkers } from "../review/independence.js";
import { identify, type Model } from "../routing/catalogue.js";
import type { Services } from "../services.js";
import { isAudited } from "../tasks/binding.js";
import { findTask } from "../tasks/lookup.js";

// A task can start from an earlier one: from its answer, from one claim of that, or from its change.

export const FINDING = "The finding";

export interface Source {
  task: Task;
  /** Its whole id, with the claim's number if one was given. */
  name: string;
  material: Material[];
  /** The model that did the earlier work. */
  author?: Model;
  /** For a kind that judges that work: the very files that it was about. */
  files?: Pick<Brief, "snapshot" | "environment" | "against"> & { unseen: string[] };
}

export async function openSource(
  { db, config }: Services,
  from: string,
  kind: Kind | undefined,
  request: SubmitRequest,
): Promise<Source> {
  const [id = "", number] = from.split(":");
  const task = await findTask(db, id);
  // A council's claim is in the words of one member.
  const finder = task.answer?.claims[Number(number ?? 1) - 1]?.ruling?.found_by[0];
  const served = finder ? config.routes[finder]?.model : (await servedToWorkers(db, task)).at(-1);
  const judges = kind?.independent && wantsAnswer({ kind }) && !request.attached && !request.against;
  if (judges && task.snapshot.repository !== request.snapshot.repository) {
    throw refusal(`Task ${task.id} is about ${task.repository_name}.`, "run this there, as whoever started it");
  }
  return {
    task,
    name: [task.id, number].filter(Boolean).join(":"),
    material: wantsAnswer(task) ? fromAnswer(task, number, kind) : fromChange(task, number),
    author: identify(served ?? task.route?.model ?? "", config.models),
    files: judges ? filesOf(task) : undefined,
  };
}

/** An unapproved change is set up as its own gates were, so that its install scripts do not run. */
function filesOf(task: Task): Source["files"] {
  const { id, snapshot, environment, delta, against } = task;
  const unseen = unseenPatterns(task);
  if (!delta) return { snapshot, environment, against, unseen };
  if (!isAudited(task)) throw refusal(`The change of task ${id} has not passed the audit.`, `countersign show ${id}`);
  return {
    snapshot: { ...snapshot, tree: delta.result_tree },
    environment: environment && { ...environment, update: delta.update ?? environment.update },
    against: snapshot.tree,
    unseen,
  };
}

/** What it was asked, and nothing that its worker or its reviewers said. */
function fromChange({ id, spec, delta }: Task, number: string | undefined): Material[] {
  if (number !== undefined) throw refusal(`Task ${id} is a change, and has no claims.`, `give ${id} alone`);
  if (!delta?.files.length) throw refusal(`Task ${id} has no sealed change.`, `countersign show ${id}`);
  const text = [spec.goal, bullets(spec.acceptance_criteria)].filter(Boolean).join("\n\n");
  return [{ title: "What the earlier change was asked to do", text }];
}

function fromAnswer(source: Task, number: string | undefined, kind: Kind | undefined): Material[] {
  const { id, answer, spec, status, material = [] } = source;
  if (!answer || answer.problems.length > 0 || status !== "ok" || source.invocation) {
    throw refusal(`Task ${id} has no answer that passed its checks.`, `countersign show ${id}`);
  }
  if (stateOf(source) !== "ended") {
    throw refusal(`The answer of task ${id} still needs its approval.`, `countersign show ${id}`);
  }
  const { claims } = answer;
  const gives = source.kind?.gives;
  const needsOne = gives === "findings" && kind?.gives === "verdict";
  const claim =
    number === undefined && !(needsOne && claims.length === 1) ? undefined : claims[Number(number ?? 1) - 1];
  if (!claim && (number !== undefined || needsOne)) {
    throw refusal(`The answer of task ${id} has ${count(claims.length, "claim")}.`, `name one, as in ${id}:1`);
  }
  if (!wantsAnswer({ kind }) && gives === "findings") {
    const { verdict, verification } = claim?.ruling ?? {};
    if (verification && verdict === "confirmed") {
      const next = `countersign run "GOAL" --from ${verification.task}`;
      throw refusal("A change starts from the task that confirmed the finding.", next);
    }
    const next = `countersign verify-finding --from ${id}:${number ?? "N"}, and start the change from that task`;
    throw refusal("Only a confirmed finding becomes a change.", next);
  }
  const verdict = verdictOf(answer);
  if (!wantsAnswer({ kind }) && gives === "verdict" && verdict !== "confirmed") {
    const why = `Only a confirmed finding becomes a change, and the verdict of task ${id} is ${verdict ?? "missing"}.`;
    throw refusal(why, `countersign revise ${id} -m "WHAT ELSE TO TRY"`);
  }

  const quotes = { quotes: true };
  if (claim) {
    // Whoever checks a council's finding again is not told what the council made of it.
    const text = describeClaim({ ...claim, ruling: undefined }, quotes);
    return [{ title: gives === "findings" ? FINDING : "An earlier claim", text }];
  }
  const text = `Asked: ${spec.goal}\n\n${describeAnswer(answer, quotes)}`;
  return [
    ...material.filter(({ title }) => gives === "verdict" && title === FINDING),
    { title: `What an earlier ${String(source.kind?.name)} found`, text },
  ];
}

/** An answer can quote whatever its worker was shown, so that must hold nothing that the new task's worker may not see. */
export async function refuseIfSawMore(services: Services, { task }: Source, basis: Basis): Promise<void> {
  const { id, snapshot, attached = [] } = task;
  const patterns = unseenPatterns(basis);
  if (!wantsAnswer(task) || patterns.length === 0) return;
  const view = await storedView(services, snapshot, snapshot.tree, task);
  using objects = (await services.repositories.open(snapshot.repository, [view])).objects();
  const found = [...(await findHidden(objects, view, patterns)).keys()].map(fromRaw);
  // A policy that hides anything was itself left out of a sandbox.
  const seen = found.filter((path) => path !== POLICY_FILE || attached.includes(path));
  if (seen.length === 0) return;
  throw refusal(
    `Task ${id} could see ${listSome(seen)}, which this task's worker must not.`,
    "use --scout in place of --from, or put what it needs in --plan",
  );
}
