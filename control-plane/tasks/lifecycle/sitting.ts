import { isPerson, type Actor } from "../../../proto/actor.js";
import type { Council } from "../../../proto/council.js";
import type { Task } from "../../../proto/task.js";
import type { Ending } from "../../endings.js";
import { answerOf, CLASS_LIST, closingOf, disputesOf, howToAnswer, questionOf } from "../../tree/council/report.js";
import { present } from "../../tree/council/stages.js";
import { readWord } from "../../tree/council/word.js";
import type { Move, Step, Transition } from "./move.js";

// The part of the lifecycle that follows a council's last stage. A council never has a worker of its own.

const refused = (message: string): { refused: Ending } => ({ refused: { status: "needs_context", message } });

/** Gives the answer. What is still disputed is in it, with no class, and is put to a person. */
export function afterSitting(move: Move, council: Council): Step {
  const { id, fanout } = move.task;
  const answer = { ...answerOf({ council, subtasks: fanout?.subtasks ?? [] }), invocation: id };
  move.fan({ state: "idle", council }).set({ answer, status: "ok", question: null });
  const disputes = disputesOf(council);
  if (disputes.length > 0) {
    const question = questionOf(disputes);
    return move
      .set({ question })
      .end({ status: "needs_context", message: `${question}\n${howToAnswer(id, disputes)}` });
  }
  return move
    .leave("passed", "audit")
    .leave("passed", "gate")
    .leave("skipped", "lead_review")
    .leave("skipped", "final_check")
    .leave("skipped", "integrate")
    .conclude(closingOf(id, council));
}

/** A person's word settles the findings that it names. Any others are asked again. */
export function afterWord(move: Move, council: Council, words: string, by: Actor): Transition {
  const { id } = move.task;
  const disputes = disputesOf(council);
  if (disputes.length === 0) {
    return refused(
      `The council of task ${id} has no open question, and takes no follow-up.\nNext: start another with countersign council`,
    );
  }
  const next = howToAnswer(id, disputes);
  if (!isPerson(by)) return refused(`Only a person settles what a council's models dispute. Put it to one.\n${next}`);
  const chosen = readWord(
    words,
    disputes.map(({ number }) => number),
  );
  if ("fault" in chosen) {
    return refused(`That answer settles nothing: ${chosen.fault}. A class is ${CLASS_LIST}.\n${next}`);
  }
  const matters = council.matters.map((matter, index) => {
    const given = chosen.get(index + 1);
    const settled = { by, words, at: move.at };
    return given ? { ...matter, ruling: { ...matter.ruling, class: given, settled } } : matter;
  });
  return afterSitting(move.leave(null, "work"), { ...council, matters });
}

/** Why the council cannot go on without the subtasks that have just been dropped. */
export function lacksQuorum({ id, fanout }: Task): { refused: Ending } | undefined {
  if (!fanout?.council || present({ council: fanout.council, subtasks: fanout.subtasks }).length >= 2) return undefined;
  return refused(
    `Without those that failed, the council would have fewer than two model families.\nNext: countersign rerun ${id}`,
  );
}

export function takesNoApproval({ id }: Task): { refused: Ending } {
  return refused(
    `Task ${id} is a council, whose answer has no one author, and takes no approval or receipt.\nNext: countersign show ${id}`,
  );
}
