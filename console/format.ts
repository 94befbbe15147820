export function usd(amount: number | null): string {
  if (amount === null) return "unknown";
  const digits = amount > 0 && amount < 1 ? 4 : 2;
  return `$${amount.toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits: digits })}`;
}

export function costOf({ cost_usd, cost_estimated }: { cost_usd: number | null; cost_estimated?: boolean }): string {
  return `${cost_estimated && cost_usd !== null ? "up to " : ""}${usd(cost_usd)}`;
}

export function number(value: number): string {
  return value.toLocaleString("en-US");
}

export function percent(rate: number | null): string {
  return rate === null ? "–" : `${String(Math.round(rate * 100))}%`;
}

export function duration(ms: number): string {
  const seconds = Math.max(0, ms / 1000);
  const whole = (value: number): string => String(Math.floor(value));
  if (seconds < 60) return `${seconds < 10 ? seconds.toFixed(1) : whole(seconds)}s`;
  if (seconds < 3600) return `${whole(seconds / 60)}m ${whole(seconds % 60)}s`;
  return seconds < 48 * 3600 ? `${whole(seconds / 3600)}h` : `${whole(seconds / 86_400)}d`;
}

export function between(start: string, end: string): number {
  return Date.parse(end) - Date.parse(start);
}

export function dateTime(time: string): string {
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
}

/** `gate_failed` as "Gate failed". */
export function words(name: string): string {
  return name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
}

export function firstLine(text: string): string {
  return text.trim().split("\n", 1)[0] ?? "";
}

/** A checkout's name is its whole path. */
export function repositoryName(repository: string): string {
  return repository.slice(repository.lastIndexOf("/") + 1);
}
