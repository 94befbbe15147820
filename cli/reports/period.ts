import { Day } from "../../proto/report.js";
import { Failure } from "../../proto/status.js";
import { clip } from "../../proto/text.js";

const DAY_MS = 24 * 3600 * 1000;

export interface PeriodFlags {
  since?: string;
  until?: string;
}

/** The first and the last day, in UTC. A month stands for all of its days. */
export function periodOf({ since = "30d", until }: PeriodFlags, now: Date): { since: string; until: string } {
  const last = until === undefined ? dayOf(now.getTime()) : readDays("--until", until).last;
  const days = Number(/^(\d{1,5})d$/i.exec(since.trim())?.[1]);
  if (days > 0) return { since: dayOf(Math.max(0, Date.parse(last) - (days - 1) * DAY_MS)), until: last };
  return { since: readDays("--since", since).first, until: last };
}

/** The same, with no bound where there is no flag. */
export function boundsOf(flags: PeriodFlags, now: Date): Partial<ReturnType<typeof periodOf>> {
  const { since, until } = periodOf(flags, now);
  if (flags.since === undefined) return flags.until === undefined ? {} : { until };
  if (flags.until === undefined) return { since };
  if (since <= until) return { since, until };
  throw new Failure(
    "needs_context",
    `The period starts on ${since}, after its last day, ${until}.\nNext: give an earlier --since`,
  );
}

function readDays(flag: string, typed: string): { first: string; last: string } {
  const [, year = "", month = "", day] = /^(\d{4})[-/](\d\d?)(?:[-/](\d\d?))?$/.exec(typed.trim()) ?? [];
  const first = [year, month.padStart(2, "0"), (day ?? "1").padStart(2, "0")].join("-");
  if (!Day.safeParse(first).success) {
    const forms = `a day such as 2026-03-31${flag === "--since" ? ", a number of days such as 7d," : ""} or a month such as 2026-03`;
    throw new Failure(
      "needs_context",
      `${flag} must be ${forms}, not "${clip(typed, 40)}".\nNext: give ${flag} in one of those forms`,
    );
  }
  return { first, last: day === undefined ? dayOf(Date.UTC(Number(year), Number(month), 0)) : first };
}

function dayOf(ms: number): string {
  return new Date(ms).toISOString().slice(0, 10);
}
