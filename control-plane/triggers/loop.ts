import { repeat } from "../loop.js";
import type { Services } from "../services.js";
import { Chores } from "./chores.js";
import { forgetUntended } from "./forget.js";
import { prepareIssues, tendIssues } from "./issues/wake.js";
import { prepareSchedules } from "./schedules/claim.js";
import { hasOpenRuns, tendSchedules } from "./schedules/runs.js";
import { prepareWebhooks, tendWebhooks } from "./webhooks/queue.js";

const TICK_MS = 500;
const FORGET_MS = 60_000;

/** Comes before the server listens, so that no task's news falls before a new cursor. */
export async function prepareTriggers(services: Services): Promise<void> {
  await prepareSchedules(services);
  await prepareIssues(services);
  await prepareWebhooks(services);
}

/** Any number of replicas may run it. With nothing configured, it costs two queries a minute. */
export async function runTriggers(services: Services): Promise<void> {
  const { config } = services;
  const chores = new Chores(services);
  const keep = (needed: () => boolean, tend: typeof tendSchedules, everyMs = TICK_MS): Promise<void> =>
    repeat(services, { everyMs, failure: "a look at the triggers failed" }, async () => {
      if (needed()) await tend(services, chores);
    });
  const any = (section: object): boolean => Object.keys(section).length > 0;
  // A run keeps its time limit after its schedule is removed.
  let scheduled = any(config.schedules) || (await hasOpenRuns(services).catch(() => true));
  await Promise.all([
    keep(() => any(config.triggers), tendIssues),
    keep(() => any(config.webhooks), tendWebhooks),
    keep(() => (scheduled ||= any(config.schedules)), tendSchedules),
    keep(() => true, forgetUntended, FORGET_MS),
  ]);
  await chores.finish();
}
