import * as z from "zod";

// Durations in milliseconds, from which a median can be read, in a space that does not grow with their number.

/** With more different values than this, each is rounded. */
const MOST_EXACT = 64;
/** So that rounding changes a value by at most 4.5%. */
const STEPS_PER_DOUBLING = 8;

export const StoredDurations = z.object({ rounded: z.boolean(), ms: z.array(z.number()), counts: z.array(z.number()) });
type StoredDurations = z.infer<typeof StoredDurations>;

export class Durations {
  private counts = new Map<number, number>();
  private rounded = false;

  /** A negative count takes away what was added. */
  add(ms: number, count: number): void {
    this.count(this.rounded ? round(ms) : ms, count);
  }

  /** Values keep the precision that they were stored with, so only a single set that was merged may be added to. */
  merge({ rounded, ms, counts }: StoredDurations): void {
    this.rounded ||= rounded;
    ms.forEach((value, index) => {
      this.count(value, counts[index] ?? 0);
    });
  }

  medianSeconds(): number | null {
    const sorted = [...this.counts].sort(([a], [b]) => a - b);
    const total = sorted.reduce((sum, [, count]) => sum + count, 0);
    const at = (rank: number): number => {
      let passed = 0;
      return sorted.find(([, count]) => (passed += count) > rank)?.[0] ?? 0;
    };
    return total > 0 ? (at(Math.floor((total - 1) / 2)) + at(Math.floor(total / 2))) / 2000 : null;
  }

  toJSON(): StoredDurations {
    if (!this.rounded && this.counts.size > MOST_EXACT) {
      const coarse = new Durations();
      coarse.rounded = true;
      for (const [ms, count] of this.counts) coarse.add(ms, count);
      return coarse.toJSON();
    }
    return { rounded: this.rounded, ms: [...this.counts.keys()], counts: [...this.counts.values()] };
  }

  private count(ms: number, count: number): void {
    const sum = (this.counts.get(ms) ?? 0) + count;
    if (sum === 0) this.counts.delete(ms);
    else this.counts.set(ms, sum);
  }
}

function round(ms: number): number {
  if (ms <= 0) return 0;
  const step = 2 ** (Math.round(Math.log2(ms) * STEPS_PER_DOUBLING) / STEPS_PER_DOUBLING);
  return step < 1000 ? Math.round(step * 10_000) / 10_000 : Math.round(step);
}
