import * as z from "zod";
import type { Tokens } from "../../proto/usage.js";
import { Durations, StoredDurations } from "./durations.js";
import type { CallFacts, PatchFacts } from "./facts.js";

// The sums behind one row of a report. Whatever was added to them can be taken away again.

/** A price depends on a prompt's size, so calls are summed in bands. Vendors' thresholds are multiples of this. */
const BAND_TOKENS = 8000;

const sum = z.number().default(0);

/** Amounts are in micro-dollars. */
const Bill = z.object({ calls: sum, cost: sum, estimated: sum, unpriced: sum, limits: sum });
const Work = z.object({ calls: sum, cost: sum, estimated: sum, unpriced: sum, reviews: sum, unpriced_reviews: sum });
const Outcomes = z.object({ tasks: sum, open: sum, accepted: sum, first_attempts: sum, first_passes: sum });

const Stored = z.object({
  version: z.literal(1),
  bill: Bill,
  work: Work,
  outcomes: Outcomes,
  call_times: StoredDurations,
  task_times: StoredDurations,
  /** For each band, one after another: its key, its calls, and their five kinds of token. */
  bands: z.array(z.number()),
});
const BAND_LENGTH = 7;

/** Workers' calls of about one size, with their mean tokens. */
interface Band {
  first: boolean;
  calls: number;
  mean: Tokens;
}

export type Sign = 1 | -1;

export class Tally {
  readonly bill = Bill.parse({});
  readonly work = Work.parse({});
  readonly outcomes = Outcomes.parse({});
  readonly callTimes = new Durations();
  readonly taskTimes = new Durations();
  /** By the band's number, which is negative for first attempts. */
  private readonly sizes = new Map<number, number[]>();

  addBill({ cost, estimated, limited, ms }: CallFacts, sign: Sign): void {
    const amount = cost ?? 0;
    const unpriced = cost === null;
    add(this.bill, { calls: 1, cost: amount, estimated: estimated && amount, unpriced, limits: limited }, sign);
    if (ms !== null) this.callTimes.add(ms, sign);
  }

  addWork({ cost, estimated, review, first, tokens }: CallFacts, sign: Sign): void {
    const amount = cost ?? 0;
    const unpriced = cost === null;
    const reviews = { reviews: review && amount, unpriced_reviews: review && unpriced };
    add(this.work, { calls: 1, cost: amount, estimated: estimated && amount, unpriced, ...reviews }, sign);
    if (review || !tokens?.some(Boolean)) return;
    const prompt = tokens.reduce((all, count) => all + count) - (tokens[1] ?? 0);
    const band = Math.ceil(prompt / BAND_TOKENS) + 1;
    this.addBand([first ? -band : band, 1, ...tokens], 0, sign);
  }

  /** Of a task that stepped up, the `first` route has the first pass, and the `last` its acceptance and latency. */
  addPatch(patch: PatchFacts, { first, last }: { first: boolean; last: boolean }, sign: Sign): void {
    const { open, accepted, first_pass, ms } = patch;
    const passes = { first_attempts: first && first_pass !== null, first_passes: first && first_pass === true };
    add(this.outcomes, { tasks: 1, open: last && open, accepted: last && accepted, ...passes }, sign);
    if (last && ms !== null) this.taskTimes.add(ms, sign);
  }

  merge(document: string): this {
    const { bill, work, outcomes, call_times, task_times, bands } = Stored.parse(JSON.parse(document));
    add(this.bill, bill, 1);
    add(this.work, work, 1);
    add(this.outcomes, outcomes, 1);
    this.callTimes.merge(call_times);
    this.taskTimes.merge(task_times);
    for (let at = 0; at < bands.length; at += BAND_LENGTH) this.addBand(bands, at, 1);
    return this;
  }

  isEmpty(): boolean {
    return this.bill.calls + this.work.calls + this.outcomes.tasks === 0;
  }

  bands(): Band[] {
    return this.filledBands().map(([key = 0, calls = 1, ...sums]) => {
      const [input = 0, output = 0, cache_read = 0, cache_write_5m = 0, cache_write_1h = 0] = sums.map(
        (n) => n / calls,
      );
      return { first: key < 0, calls, mean: { input, output, cache_read, cache_write_5m, cache_write_1h } };
    });
  }

  toJSON(): z.infer<typeof Stored> {
    const { bill, work, outcomes } = this;
    const times = { call_times: this.callTimes.toJSON(), task_times: this.taskTimes.toJSON() };
    return { version: 1, bill, work, outcomes, ...times, bands: this.filledBands().flat() };
  }

  private filledBands(): number[][] {
    return [...this.sizes.values()].filter(([, calls]) => calls !== 0);
  }

  private addBand(from: number[], at: number, sign: Sign): void {
    const key = from[at] ?? 0;
    let band = this.sizes.get(key);
    if (!band) this.sizes.set(key, (band = [key]));
    for (let n = 1; n < BAND_LENGTH; n++) band[n] = (band[n] ?? 0) + sign * (from[at + n] ?? 0);
  }
}

/** True counts as one. */
function add<Key extends string>(sums: Record<Key, number>, amounts: Record<Key, number | boolean>, sign: Sign): void {
  for (const key in amounts) sums[key] += sign * Number(amounts[key]);
}
