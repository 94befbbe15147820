import type { TaskDetail } from "../../proto/api.js";
import type { ServerConfig } from "../../proto/config.js";
import { distinct } from "../../proto/distinct.js";
import { Topic, type Canary, type Check } from "../../proto/health.js";
import { splitNext } from "../../proto/status.js";
import { isActive } from "../../proto/task.js";
import { clip } from "../../proto/text.js";
import { HttpFailure } from "../errors.js";
import { identify } from "../routing/catalogue.js";
import { bareName } from "../routing/catalogue/spelling.js";
import type { Services } from "../services.js";
import { detailTask } from "../tasks/queries.js";
import { CANARY_MINUTES } from "./canary.js";
import { isMismatch } from "./lineage.js";
import { describeMismatch } from "./pins.js";
import { CANARY_WORD } from "./question.js";

export async function viewCanary({ db, config }: Services, id: string): Promise<Canary> {
  const task = await detailTask(db, id);
  if (task.purpose !== "canary") throw new HttpFailure(404, `Task ${task.id} is not a canary.`);
  const { route, model: pinned } = task.reviewer ?? task.worker;
  const answered_by = distinct(task.model_calls.flatMap(({ answering_model }) => answering_model ?? []));
  const canary = {
    task: task.id,
    route,
    agent: task.reviewer ? null : task.worker.agent,
    pinned,
    answered_by,
    mismatch: pinned !== null && answered_by.some((name) => isMismatch(pinned, name, config.models)),
    reply: task.status === "ok" ? (task.reviews.at(-1)?.message ?? task.worker_summary) : null,
    cost_usd: task.cost_usd,
    cost_estimated: task.cost_estimated,
  };
  return { ...canary, check: isActive(task) ? null : judge(canary, task, config.models) };
}

function judge(
  { route, agent, pinned, answered_by, mismatch, reply }: Omit<Canary, "check">,
  task: TaskDetail,
  models: ServerConfig["models"],
): Check {
  const topic = new Topic("canary", route);
  const { id, status, model_calls: calls } = task;
  const look = `countersign ${agent ? "logs" : "show"} ${id}`;
  if (status === "cancelled") {
    const message = `It was cancelled, as any is after ${String(CANARY_MINUTES)} minutes.`;
    return topic.failed("timeout", message, `see that a runner has a free slot, and ${look}`);
  }
  if (status !== "ok") {
    // A task's own next step is to carry on, which nobody wants of a canary.
    const { cause, next = look } = splitNext(task.message);
    const remedy = next
      .replace(/, then countersign .*/s, "")
      .replace(/^countersign budget .*/, "give a larger --budget");
    const again = `put that right, then countersign doctor --run ${route}`;
    return topic.failed(
      status,
      cause.replace(/\nIts output: .*$/, ""),
      status === "budget_exceeded" ? remedy : calls.length > 0 ? again : look,
    );
  }
  if (pinned === null) return topic.ok("Its command ran. It calls no model.");
  const [answered] = calls.filter(({ outcome }) => outcome === "ok");
  if (!answered) return topic.failed("needs_context", "Its agent ended with no call to the model.", look);
  const names = answered_by.join(", ");
  if (mismatch) {
    const { message, fix } = describeMismatch(answered.provider, pinned, names);
    return topic.failed("provider_unavailable", message, fix);
  }
  if (!names) {
    const fix = `have providers.${answered.provider}.base_url report it`;
    return topic.warning("The reply does not name its model, so Max is refused.", fix);
  }
  if (!identify(pinned, models) && answered_by.some((name) => bareName(name) !== bareName(pinned))) {
    const message = `${names} answered for ${pinned}, and the catalogue cannot tell whether they are one model.`;
    return topic.warning(message, "pin the model that answers");
  }
  const how = agent ? `through ${agent}` : "a direct call";
  return reply?.toLowerCase().includes(CANARY_WORD)
    ? topic.ok(`${names} answered ${how}.`)
    : topic.warning(`${names} answered ${how}, but with ${JSON.stringify(clip(reply ?? "", 60))}.`, look);
}
