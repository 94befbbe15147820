import { Budget } from "../../limits.js";
import type { Claim } from "./assertions.js";
import type { Side } from "./names.js";
import { toArray, type Check, type Effect, type Guard, type Trail } from "../trace.js";
import type { Value } from "../values.js";

const MAX_STEPS = 300_000;
export const TOO_COMPLEX = "has tests that are too complex to compare";

/** Keeps the checks that running test code makes, each with all that could keep it from failing. */
export class Recorder {
  checks: Check[] = [];
  /** What encloses the current statement. */
  conditions: Trail<Guard>;
  /** What lasts to the end of the test: skips and mocks. */
  lasting: Trail<Guard>;
  /** What lasts to the end of the function or the iteration: returns, breaks and continues. */
  exits: Trail<Guard>;
  effects: Trail<Effect>;
  /** While in another file's helper, the line of this file that led there. */
  site: number | undefined;
  private steps = new Budget(MAX_STEPS, TOO_COMPLEX);

  constructor(private readonly side: Side) {}

  /** The checks that `run` makes, within a budget of its own. */
  apart(run: () => void): Check[] {
    const { conditions, lasting } = this;
    [this.checks, this.effects, this.exits] = [[], undefined, undefined];
    this.steps = new Budget(MAX_STEPS, TOO_COMPLEX);
    run();
    [this.conditions, this.lasting] = [conditions, lasting];
    return this.checks;
  }

  guards(): Guard[] {
    const guards = [this.lasting, this.conditions, this.exits].flatMap(toArray);
    this.spend(guards.length);
    return guards;
  }

  guard(kind: Guard["kind"], does: string, { line }: { line: number }, parts: { id: number }[] = []): Guard {
    return { id: this.side.values.id(does, parts), kind, does, line: this.site ?? line };
  }

  /** The guard holds for the rest of the test, under the conditions that it was reached in. */
  impose(kind: Guard["kind"], does: string, at: { line: number }, parts: Value[] = []): void {
    const guard = this.guard(kind, does, at, [...parts, ...this.since(undefined)]);
    const unconditional = kind === "test_skipped" && !this.conditions && parts.length === 0;
    this.lasting = { head: { ...guard, unconditional }, tail: this.lasting };
  }

  record(claim: Claim, { line }: { line: number }, guards = this.guards()): void {
    this.checks.push({ ...claim, line: this.site ?? line, guards, effects: this.effects });
  }

  since(start: Trail<Guard>): Guard[] {
    const guards: Guard[] = [];
    for (let rest = this.conditions; rest && rest !== start; rest = rest.tail) guards.push(rest.head);
    this.spend(guards.length);
    return guards;
  }

  /** The guard holds until the caller puts `conditions` back. */
  enclose(does: string, at: { line: number }, parts: Value[]): Guard {
    const guard = this.guard("test_weakened", does, at, parts);
    this.conditions = { head: guard, tail: this.conditions };
    return guard;
  }

  spend(amount: number): void {
    this.steps.spend(amount);
    this.side.budget.spend(amount);
  }
}
