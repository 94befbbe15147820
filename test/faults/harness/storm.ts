// Random tasks under random faults, one fault at a time. The seed fixes both series, though not how they interleave.
import { setTimeout as sleep } from "node:timers/promises";
import { catalogue } from "./faults.js";
import type { Fleet } from "./fleet.js";
import { randomPlan, type Job, type Users } from "./jobs.js";
import { seeded } from "./random.js";

export interface Weather {
  seed: number;
  tasks: number;
  /** No task is started after this time. */
  deadline?: number;
  /** How many tasks are unfinished at any time. */
  atOnce: number;
  /** The least and the most milliseconds that a fault lasts, and that pass before the next. */
  faultMs: [number, number];
  calmMs: [number, number];
  /** Just these faults, once each. Tasks are added for as long as that takes. */
  only?: string[];
  onFault?: (name: string, ms: number) => void;
  onTask?: (job: Job, done: number) => unknown;
}

/** Goes through every fault, in a new order each round, until the tasks are done. Returns the faults' names. */
export async function storm(fleet: Fleet, users: Users, weather: Weather) {
  const { seed, tasks, deadline = Infinity, atOnce, faultMs, calmMs, only, onFault, onTask } = weather;
  const [plans, random] = [seeded(seed, "tasks"), seeded(seed, "faults")];
  const over = new AbortController();
  const wait = (ms: number) => sleep(ms, undefined, { signal: over.signal }).catch(() => {});
  let [started, done, owesFaults] = [0, 0, only !== undefined];
  const user = async () => {
    while (!over.signal.aborted && Date.now() < deadline && (started++ < tasks || owesFaults)) {
      const job = users.start(randomPlan(plans));
      await job.done;
      await onTask?.(job, ++done);
    }
  };
  const struck: string[] = [];
  const strike = async () => {
    const faults = catalogue(fleet, seeded(seed, "targets"));
    do {
      for (const name of random.shuffle(only ?? Object.keys(faults))) {
        await wait(random.between(...calmMs));
        if (over.signal.aborted) return;
        const ms = random.between(...faultMs);
        struck.push(name);
        onFault?.(name, ms);
        await faults[name](() => wait(ms));
        await fleet.revive();
      }
    } while (!only);
    owesFaults = false;
  };
  const working = Promise.all(Array.from({ length: atOnce }, user));
  await Promise.all([working.finally(() => over.abort()), strike()]).finally(() => over.abort());
  return struck;
}
