// Whether the processes that live through the whole soak keep more memory as it goes on.
import { setTimeout as sleep } from "node:timers/promises";
import type { Part } from "../faults/harness/part.js";

/** `held` is what a garbage collection cannot free: over 2,000 tasks, a leak of 9 KB a task passes its limit. */
const ALLOWED_GROWTH_MB = { held: 8, resident: 64 };
const FEWEST_READINGS = 4;

type Reading = Record<keyof typeof ALLOWED_GROWTH_MB, number>;

export class Memory {
  private readonly series: Map<Part, Reading[]>;

  constructor(parts: Part[]) {
    this.series = new Map(parts.map((part) => [part, []]));
  }

  /** Returns the readings as text. A process that is paused gives none. */
  async sample() {
    const texts = [...this.series].map(async ([part, readings]) => {
      const reading = await probe(part);
      if (!reading) return `${part.name} is silent`;
      readings.push(reading);
      return `${part.name} holds ${reading.held.toFixed(1)} MB (${Math.round(reading.resident)} resident)`;
    });
    return (await Promise.all(texts)).join(", ");
  }

  summary() {
    const texts = this.growth().map(({ name, measure, mb }) => `${name} ${mb.toFixed(1)} MB ${measure}`);
    return `Growth in memory: ${texts.join(", ") || "too few readings to tell"}.`;
  }

  violations() {
    return this.growth()
      .filter(({ measure, mb }) => mb > ALLOWED_GROWTH_MB[measure])
      .map(({ name, measure, mb }) => `${name} grew by ${mb.toFixed(1)} MB ${measure}`);
  }

  /** From the second quarter to the last. The least of several readings leaves out what tasks in flight hold. */
  private growth() {
    return [...this.series]
      .filter(([, readings]) => readings.length >= FEWEST_READINGS)
      .flatMap(([{ name }, readings]) =>
        Object.keys(ALLOWED_GROWTH_MB).map((measure) => {
          const values = readings.map((reading) => reading[measure]);
          const quarter = Math.floor(values.length / 4);
          const mb = Math.min(...values.slice(-quarter)) - Math.min(...values.slice(quarter, 2 * quarter));
          return { name, measure, mb };
        }),
      );
  }
}

async function probe({ child, up, paused }: Part): Promise<Reading | undefined> {
  if (!up || paused) return undefined;
  let said = "";
  const read = (chunk) => (said += chunk);
  child.stderr.on("data", read);
  child.kill("SIGUSR2");
  const found = () => /memory-probe (.*)\n/.exec(said)?.[1];
  for (let tries = 0; tries < 200 && !found(); tries++) await sleep(100);
  child.stderr.off("data", read);
  return found() && JSON.parse(found());
}
