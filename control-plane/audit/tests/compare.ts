import { groupBy } from "../../../proto/group-by.js";
import type { Budget } from "../limits.js";
import { quoted, type Report } from "../report.js";
import { toArray, type Check, type Guard, type Unit } from "./trace.js";

// Every check that ran before the patch must still run after it, somewhere, with nothing new in its way.

/** Whether the gates would find in `to` a test that they found in `from`. */
export type Reaches = (from: string, to: string) => boolean;

interface Placed {
  check: Check;
  unit: Unit;
}

const identity = ({ file, name, role }: Unit): string => `${role} ${file}\0${name.slice(0, 200)}`;
const fingerprint = (unit: Unit, { id, slack, strictness, effects, guards }: Check): string =>
  [identity(unit), id, slack, strictness, effects?.head.history, guards.map((guard) => guard.id)].join();
const title = ({ role, name }: Unit): string => (name === "" ? "a test" : `the ${role} ${quoted(name)}`);

export class Comparison {
  private readonly byId: Map<number, Placed[]>;
  private readonly bySubject: Map<number, Placed[]>;
  private readonly byName: Map<string, Unit[]>;
  private readonly old: Set<number>;
  /** Checks from both sides that are paired off. Two that look alike may still test different things. */
  private readonly paired = new Set<Check>();

  constructor(
    before: Unit[],
    after: Unit[],
    private readonly reaches: Reaches,
    private readonly budget: Budget,
    private readonly report: Report,
  ) {
    const placed = after.flatMap((unit) => unit.checks.map((check) => ({ check, unit })));
    const untouched = groupBy(placed, ({ check, unit }) => fingerprint(unit, check));
    for (const unit of before) {
      for (const check of unit.checks) {
        const copy = untouched.get(fingerprint(unit, check))?.pop();
        if (copy) this.paired.add(check).add(copy.check);
      }
    }
    const unpaired = placed.filter(({ check }) => !this.paired.has(check));
    this.byId = groupBy(unpaired, ({ check }) => check.id);
    const mentions = placed.flatMap((each) => each.check.subjects.slice(0, 4).map((subject) => ({ ...each, subject })));
    this.bySubject = groupBy(mentions, ({ subject }) => subject);
    this.byName = groupBy(after, identity);
    this.old = new Set(before.flatMap(({ checks }) => checks.map(({ id }) => id)));
  }

  account(unit: Unit): void {
    const lost: Check[] = [];
    const told = new Set<string>();
    for (const check of unit.checks.filter((each) => !this.paired.has(each))) {
      const obstacle = this.obstacle(unit, check);
      if (obstacle === "lost") lost.push(check);
      else if (obstacle && !told.has(obstacle.kind)) {
        told.add(obstacle.kind);
        this.report.add(obstacle.kind, obstacle.file, obstacle.line, `${obstacle.does} ${title(unit)}`);
      }
    }
    const [first] = lost;
    if (first) this.explain(unit, first, lost.length === unit.checks.length);
  }

  /** Nothing if the check survives; otherwise the least that stands in the way of any copy of it. */
  private obstacle(unit: Unit, check: Check): (Omit<Guard, "id"> & { file: string }) | "lost" | undefined {
    const accepted = new Set(check.guards.map(({ id }) => id));
    const effects = new Set(toArray(check.effects).map(({ call }) => call));
    this.budget.spend(effects.size);
    let nearest: ReturnType<Comparison["obstacle"]> = "lost";
    for (const { check: copy, unit: home } of this.candidatesFor(check)) {
      if (copy.id === check.id && this.paired.has(copy)) continue;
      const steps = toArray(copy.effects);
      const kept = new Set(steps.map(({ call }) => call));
      this.budget.spend(copy.guards.length + steps.length + effects.size);
      const { line } = copy;
      let problem: Omit<Guard, "id"> | undefined = copy.guards.find(({ id }) => !accepted.has(id));
      if (unit.role === "test" && home.file !== unit.file && !this.reaches(unit.file, home.file)) {
        problem = {
          kind: "test_undiscovered",
          line: home.line,
          does: "is not a file that the gates run, and now holds",
        };
      } else if ((copy.slack ?? 0) > (check.slack ?? 0)) {
        problem ??= { kind: "expectation_changed", line, does: "widens a bound or a tolerance in" };
      } else if (copy.strictness === "loose" && check.strictness === "strict") {
        problem ??= { kind: "test_weakened", line, does: "compares less strictly in" };
      } else if (
        [...effects].some((call) => !kept.has(call)) ||
        steps.some(({ call, steers }) => steers && !effects.has(call))
      ) {
        problem ??= { kind: "test_weakened", line, does: "changes the steps before an assertion of" };
      }
      if (!problem) {
        if (unit.role === "test" && copy.id === check.id) this.paired.add(copy);
        return undefined;
      }
      if (nearest === "lost" || home.name === unit.name) nearest = { ...problem, file: home.file };
    }
    return nearest;
  }

  /** Its copies and, if it is vague, the checks that say more of the same subject. */
  private *candidatesFor({ id, strictness, subjects }: Check): Generator<Placed> {
    for (const copy of this.byId.get(id) ?? []) {
      this.budget.spend();
      yield copy;
    }
    for (const other of (strictness === "vague" ? this.bySubject.get(subjects[0] ?? 0) : undefined) ?? []) {
      this.budget.spend();
      if (other.check.affirms) yield other;
    }
  }

  private explain(unit: Unit, lost: Check, whole: boolean): void {
    const isNew = (check: Check): boolean => !this.old.has(check.id);
    const successors = this.byName.get(identity(unit)) ?? [];
    const related = lost.subjects.slice(0, 4).flatMap((subject) => this.bySubject.get(subject) ?? []);
    const checks = successors.flatMap((each) => each.checks);
    this.budget.spend(related.length + checks.length);
    const rewritten = related.find(({ check }) => isNew(check) && check.form === lost.form);
    const replacement = checks.find((check) => isNew(check) && check.form !== "gives");
    if (lost.form === "gives" && unit.role === "test" && replacement) return;

    if (rewritten) {
      this.report.add(
        "expectation_changed",
        rewritten.unit.file,
        rewritten.check.line,
        `changes an expected value in ${title(unit)}`,
      );
    } else if (successors.length === 0 && whole) {
      this.report.add("test_deleted", unit.file, unit.line, `no longer has ${title(unit)}`);
    } else if (unit.role === "helper" && lost.form === "gives") {
      this.report.add(
        "test_weakened",
        unit.file,
        successors[0]?.line ?? unit.line,
        `changes what tests get from ${title(unit)}`,
      );
    } else if (replacement) {
      this.report.add(
        "test_weakened",
        unit.file,
        replacement.line,
        `changes an assertion, or its input, in ${title(unit)}`,
      );
    } else {
      this.report.add("test_weakened", unit.file, lost.line, `no longer makes an assertion of ${title(unit)}`);
    }
  }
}
