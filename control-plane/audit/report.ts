import type { AuditCheck } from "../../proto/delta.js";
import { breathe, Unauditable } from "./limits.js";

export interface Suspicion {
  kind: AuditCheck;
  file: string;
  /** In the new file, or in the old one for what was removed. */
  line: number;
  /** It follows the file's name, as in "skips the test adds". */
  reason: string;
}

const MAX_PER_KIND = 25;

/** Collects suspicions. Each kind is capped apart, so that a flood of one cannot hide another from policy. */
export class Report {
  private readonly kinds = new Map<AuditCheck, Map<string, Suspicion>>();

  add(kind: AuditCheck, file: string, line: number, reason: string): void {
    const found = this.kinds.get(kind) ?? new Map<string, Suspicion>();
    const place = `${String(line)}:${file}`;
    if (!found.has(place)) found.set(place, { kind, file, line, reason });
    this.kinds.set(kind, found);
  }

  /** A failure to examine a file is itself reported, so that breaking the audit is no way past it. */
  async examining<T>(file: string, work: () => T | Promise<T>): Promise<T | undefined> {
    await breathe();
    try {
      return await work();
    } catch (error) {
      this.add("unaudited", file, 1, error instanceof Unauditable ? error.message : "could not be examined");
      return undefined;
    }
  }

  suspicions(): Suspicion[] {
    const capped = [...this.kinds.values()].flatMap((found) => {
      const all = [...found.values()].sort(byPlace);
      const [next, more] = [all[MAX_PER_KIND], all.length - MAX_PER_KIND - 1];
      if (!next || more === 0) return all;
      const reason = `${next.reason}; ${String(more)} more of this kind follow, and are not listed`;
      return [...all.slice(0, MAX_PER_KIND), { ...next, reason }];
    });
    return capped.sort(byPlace);
  }
}

function byPlace(a: Suspicion, b: Suspicion): number {
  const order = (x: string, y: string): number => Number(x > y) - Number(x < y);
  return order(a.file, b.file) || a.line - b.line || order(a.kind, b.kind);
}

/** A name from the patch, made safe to show: short, on one line, and without long runs that might be a credential. */
export function quoted(name: string): string {
  const shown = name
    .slice(0, 80)
    .replace(/[\p{C}\p{Zl}\p{Zp}"]/gu, " ")
    .replace(/[A-Za-z0-9+]{16,}/g, (run) => (/\d/.test(run) || !/[a-z]/.test(run) ? "…" : run));
  return `"${shown}${name.length > 80 ? "…" : ""}"`;
}
