import { Counter, Gauge, Histogram, type LabelValues, type Registry } from "prom-client";

/** Each label, with the values that are known ahead. No label may hold what a user or a model chose. */
type Labels<Name extends string> = Record<Name, readonly string[]>;

export interface Sample {
  labels?: LabelValues<string>;
  value: number;
}

export const REQUEST_SECONDS = [0.005, 0.025, 0.1, 0.25, 1, 2.5, 10];
export const WORK_SECONDS = [0.1, 0.5, 1, 2.5, 5, 15, 30, 60, 120, 300, 600, 1800, 3600];

/** Makes Countersign's metrics. Series start at zero, since `increase()` misses the event that creates one. */
export class Meters {
  constructor(private readonly registry: Registry) {}

  /** `more` gives the series that follow from a configuration which can be reloaded. */
  counter<Name extends string>(
    name: string,
    help: string,
    labels: Labels<Name>,
    more: () => LabelValues<Name>[] = () => [],
  ): Counter<Name> {
    return new Counter({
      ...this.describe(name, help, Object.keys(labels) as Name[]),
      collect() {
        for (const each of [...seriesOf(labels), ...more()]) this.inc(each, 0);
      },
    });
  }

  histogram<Name extends string>(name: string, help: string, labels: Labels<Name>, buckets: number[]): Histogram<Name> {
    const histogram = new Histogram({ ...this.describe(name, help, Object.keys(labels) as Name[]), buckets });
    for (const each of seriesOf(labels)) histogram.zero(each);
    return histogram;
  }

  /** It is read at each scrape, and has only the samples that `read` gives. */
  gauge(name: string, help: string, labelNames: string[], read: () => Sample[] | Promise<Sample[]>): void {
    new Gauge({
      ...this.describe(name, help, labelNames),
      async collect() {
        const samples = await read();
        this.reset();
        // With no labels, a reset leaves a zero.
        if (labelNames.length === 0) this.remove();
        for (const { labels = {}, value } of samples) this.set(labels, value);
      },
    });
  }

  private describe<Name>(
    name: string,
    help: string,
    labelNames: Name[],
  ): { name: string; help: string; labelNames: Name[]; registers: Registry[] } {
    return { name: `countersign_${name}`, help, labelNames, registers: [this.registry] };
  }
}

/** Every combination of the labels' values. */
export function seriesOf<Name extends string>(labels: Labels<Name>): LabelValues<Name>[] {
  return Object.entries<readonly string[]>(labels).reduce<LabelValues<Name>[]>(
    (series, [name, values]) => series.flatMap((each) => values.map((value) => ({ ...each, [name]: value }))),
    [{}],
  );
}

/** Never negative, though two replicas' clocks may differ. */
export function secondsBetween(start: Date | string, end: Date | string): number {
  return Math.max(0, new Date(end).getTime() - new Date(start).getTime()) / 1000;
}
