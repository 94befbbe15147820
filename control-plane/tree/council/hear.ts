import type { Council, Member } from "../../../proto/council.js";
import { Failure } from "../../../proto/status.js";
import { clip } from "../../../proto/text.js";
import { servedToWorkers } from "../../review/independence.js";
import { identify } from "../../routing/catalogue.js";
import type { Services } from "../../services.js";
import { findTask } from "../../tasks/lookup.js";
import type { Rest } from "../conclude.js";
import { decide, withProblems } from "../decide.js";
import { standingOf } from "../standing.js";
import { advance, isOfStage, type Heard } from "./stages.js";

/** Takes in the answers of a stage, all of which have passed, and plans the next. */
export async function hear(services: Services, { task, fanout, progress }: Rest, council: Council): Promise<void> {
  const heard: Heard[] = [];
  const problems = new Map<string, Failure>();
  const incomplete = [...council.incomplete];
  for (const { name, child, outcome } of progress) {
    if (!child || outcome !== "passed" || !isOfStage(council, name)) continue;
    const own = await findTask(services.db, child.id);
    const member = council.members.find(({ route }) => route === child.route);
    if (!member) throw new Error(`task ${child.id} is no member's`);
    // Someone has revised it meanwhile, which has the council tended again.
    if (!own.answer || standingOf(own)?.outcome !== "passed") return;
    const served = await servedToWorkers(services.db, own);
    const stranger = strangerAmong(services, served, member);
    if (stranger) problems.set(name, stranger);
    if (served.length === 0) {
      incomplete.push(`The gateway saw no model answer in ${name}, so the family of ${member.route} is only declared.`);
    }
    for (const { message } of own.revisions) {
      incomplete.push(`${name} was told: ${JSON.stringify(clip(message, 1000))}`);
    }
    heard.push({ name, task: own.id, route: member.route, answer: own.answer });
  }
  await decide(services, task, () => {
    if (problems.size > 0) return withProblems(fanout, problems);
    const next = advance({ council: { ...council, incomplete }, subtasks: fanout.subtasks }, heard);
    return { type: "replanned", epoch: fanout.epoch, ...next };
  });
}

/** A routing gateway can serve one family under two names, which would then verify its own findings. */
function strangerAmong({ config }: Services, served: (string | null)[], member: Member): Failure | undefined {
  const name = served.find((each) => identify(each ?? "", config.models)?.family !== member.family);
  if (name === undefined) return undefined;
  const who = name === null ? "a reply named no model" : `${JSON.stringify(clip(name, 100))} answered`;
  return new Failure("reviewer_unavailable", `${member.route} sits for the ${member.family} family, but ${who}.`);
}
