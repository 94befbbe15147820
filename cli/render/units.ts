import { formatUsd } from "../../proto/usage.js";

// Sizes, times and money, as people read them.

const BYTE_UNITS = ["B", "kB", "MB", "GB", "TB"];
const TIME_UNITS = Object.entries({ d: 86_400, h: 3600, m: 60 });

export function formatBytes(bytes: number): string {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), BYTE_UNITS.length - 1);
  return `${(bytes / 1000 ** power).toFixed(power > 0 ? 1 : 0)} ${String(BYTE_UNITS[power])}`;
}

export function duration(ms: number): string {
  const seconds = Math.max(0, ms / 1000);
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 1 : 0)}s`;
  if (seconds < 3600) {
    return `${String(Math.floor(seconds / 60))}m${String(Math.floor(seconds % 60)).padStart(2, "0")}s`;
  }
  return seconds < 48 * 3600 ? `${String(Math.floor(seconds / 3600))}h` : `${String(Math.floor(seconds / 86_400))}d`;
}

export function ago(time: string): string {
  const seconds = Math.max(0, (Date.now() - Date.parse(time)) / 1000);
  const [unit, length] = TIME_UNITS.find(([, each]) => seconds >= each) ?? ["s", 1];
  return `${String(Math.floor(seconds / length))}${unit} ago`;
}

export function formatPeriod(seconds: number): string {
  const [unit, size] = TIME_UNITS.find((each) => seconds % each[1] === 0) ?? ["s", 1];
  return `${String(seconds / size)}${unit}`;
}

/** To the minute, in UTC. */
export function when(time: string | null): string {
  return time === null ? "never" : time.slice(0, 16).replace("T", " ");
}

export function amount(usd: number | null, estimated: boolean): string {
  return usd === null ? "unknown" : `${estimated ? "up to " : ""}${formatUsd(usd)}`;
}
