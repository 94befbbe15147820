import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { dateTime, duration } from "../format.js";

const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
] as const;

function useSince(time: string, every: number): number {
  const [, setTick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTick(Date.now()), every);
    return () => clearInterval(timer);
  }, [every]);
  return Date.now() - Date.parse(time);
}

export function Ago({ time }: { time: string }): VNode {
  const ms = useSince(time, 30_000);
  const unit = UNITS.find(([, length]) => ms >= length);
  return (
    <time dateTime={time} title={dateTime(time)}>
      {unit ? `${String(Math.floor(ms / unit[1]))}${unit[0]} ago` : "just now"}
    </time>
  );
}

export function Elapsed({ since }: { since: string }): VNode {
  return <>{duration(useSince(since, 1000))}</>;
}
