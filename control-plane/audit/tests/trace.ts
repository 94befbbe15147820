import type { AuditCheck } from "../../../proto/delta.js";
import type { Claim } from "./machine/assertions.js";
import type { Value } from "./values.js";

/** Something that can keep an assertion from failing: a skip, a condition, a catch, a mock. */
export interface Guard {
  id: number;
  kind: AuditCheck;
  line: number;
  /** It comes between the file's name and the test's, as in "skips". */
  does: string;
  /** A skip that no platform or setting lifts. */
  unconditional?: boolean;
  /** For a statement that leaves early: return, break or continue. */
  exit?: string;
}

/** A list that shares its tail, since every assertion keeps the one that it was reached under. */
export type Trail<T> = { head: T; tail: Trail<T> } | undefined;

export function toArray<T>(trail: Trail<T>): T[] {
  const items: T[] = [];
  for (let rest = trail; rest; rest = rest.tail) items.push(rest.head);
  return items;
}

export interface Effect {
  call: number;
  /** Stands for this call and all that came before it. */
  history: number;
  /** Whether it may put the code under test into another state. */
  steers: boolean;
}

export interface Check extends Claim {
  line: number;
  guards: Guard[];
  /** The calls made before it for their effect on anything outside the test. */
  effects: Trail<Effect>;
}

/** A test, or a helper or constant that tests in other files may rely on. */
export interface Unit {
  role: "test" | "helper";
  file: string;
  name: string;
  line: number;
  checks: Check[];
}

/** A unit that has been found and not yet run. */
export interface Plan extends Pick<Unit, "role" | "name" | "line"> {
  guards: Guard[];
  run: () => Value;
}
