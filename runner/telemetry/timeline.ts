import type { Manifest, Outcome } from "../../proto/invocation.js";

export const STEPS = ["environment", "sandbox", "agent", "gates"] as const;

export interface Step {
  name: (typeof STEPS)[number];
  start: Date;
  end: Date;
  failed: boolean;
}

/** What one invocation spent its time on, for logs, metrics and traces. */
export class Timeline {
  readonly start = new Date();
  readonly steps: Step[] = [];
  /** Known once its manifest has come. */
  kind?: Manifest["kind"];
  /** Absent if its lease ended first. */
  outcome?: Outcome;

  constructor(readonly invocation: string) {}

  /** An invocation's id is its task's, and a number. */
  get task(): string {
    return this.invocation.replace(/-\d+$/, "");
  }

  async time<T>(name: Step["name"], work: Promise<T>): Promise<T> {
    const start = new Date();
    let failed = true;
    try {
      const result = await work;
      failed = false;
      return result;
    } finally {
      this.steps.push({ name, start, end: new Date(), failed });
    }
  }
}
