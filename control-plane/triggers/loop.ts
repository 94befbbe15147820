import { setTimeout as sleep } from "node:timers/promises";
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
  const { config, stopping, log } = services;
  const chores = new Chores(services);
  const repeat = async (needed: () => boolean, tend: typeof tendSchedules, restMs = TICK_MS): Promise<void> => {
    while (!stopping.aborted) {
      if (needed()) {
        await tend(services, chores).catch((error: unknown) => {
          log.warn({ err: error }, "a look at the triggers failed");
        });
      }
      await sleep(restMs, undefined, { signal: stopping }).catch(() => undefined);
    }
  };
  const any = (section: object): boolean => Object.keys(section).length > 0;
  // A run keeps its time limit after its schedule is removed.
  let scheduled = any(config.schedules) || (await hasOpenRuns(services).catch(() => true));
  await Promise.all([
    repeat(() => any(config.triggers), tendIssues),
    repeat(() => any(config.webhooks), tendWebhooks),
    repeat(() => (scheduled ||= any(config.schedules)), tendSchedules),
    repeat(() => true, forgetUntended, FORGET_MS),
  ]);
  await chores.finish();
}
