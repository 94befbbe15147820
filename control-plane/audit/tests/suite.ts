import { breathe } from "../limits.js";
import { hasTestName, stemOf, type Language } from "../paths.js";
import type { Term } from "../syntax/term.js";
import { Declarations } from "./declared.js";
import { Machine } from "./machine/machine.js";
import type { Side } from "./machine/names.js";
import { registerTests } from "./registered.js";
import type { Guard, Plan, Unit } from "./trace.js";
import { VOID, type Value } from "./values.js";

/** One version of a file of tests. */
export interface TestFile {
  path: string;
  language: Language;
  text: string;
  body: Term;
}

/** Finds a file's tests. Every file on a side is loaded before any is traced, so that they can share helpers. */
export class Suite {
  readonly focused: number[] = [];
  private readonly plans: Plan[] = [];
  private readonly machine: Machine;
  private readonly script: Unit;

  constructor(
    private readonly side: Side,
    readonly file: TestFile,
  ) {
    const { path, language, body } = file;
    const machine = (this.machine = new Machine(side, path, language));
    if (language === "javascript") registerTests(machine, this.plans, this.focused);
    machine.evaluate(body, machine.root);
    const declarations = new Declarations(machine, this.plans);
    if (language !== "javascript") declarations.collect(body);
    // A plain script's assertions are at its top level.
    this.script = { role: "test", file: path, name: "", line: 1, checks: machine.recorder.checks };

    const shared = this.isShared();
    const members = language === "javascript" ? machine.root.names : declarations.members;
    for (const [name, value] of members) {
      if (value.chain?.global) continue;
      if (shared) side.shared.set(name, value).set(`${stemOf(path)}.${name}`, value);
      if (value.closure && language !== "javascript") continue;
      const run = (): Value => (value.closure ? machine.apply(value, machine.unknowns(value)) : value);
      this.plans.push({ role: "helper", name, line: value.closure?.term.line ?? 1, guards: [], run });
    }
  }

  /** Whether tests in other files may use what it declares. */
  isShared(): boolean {
    return (
      this.file.language === "go" || (!hasTestName(this.file.path) && !this.plans.some(({ role }) => role === "test"))
    );
  }

  async trace(): Promise<Unit[]> {
    const { machine, side, file } = this;
    const whole = this.fileGuards();
    const units = [this.script];
    for (const plan of this.plans) {
      await breathe();
      const { role, name, line } = plan;
      const checks = machine.isolated(() => {
        const result = plan.run();
        if (result === VOID || (role === "test" && machine.recorder.checks.length > 0)) return;
        // What a helper gives matters to its callers, and a test with no assertion checks that its body runs.
        for (const { id } of result.items ?? [result]) {
          machine.recorder.record(
            { id: side.values.id("gives", [{ id }]), subjects: [], form: "gives", strictness: "strict" },
            plan,
          );
        }
      });
      const idle = role === "helper" ? [machine.recorder.guard("test_undiscovered", "no longer runs", plan)] : [];
      const guards = [...whole, ...plan.guards, ...idle];
      side.budget.spend(1 + checks.length * guards.length);
      units.push({
        role,
        file: file.path,
        name,
        line,
        checks: checks.map((check) => ({ ...check, guards: [...guards, ...check.guards] })),
      });
    }
    return units;
  }

  private fileGuards(): Guard[] {
    if (this.file.language !== "go") return [];
    return this.file.text.split("\n").flatMap((text, index) => {
      if (!/^\/\/(go:build| ?\+build) /.test(text)) return [];
      return this.machine.recorder.guard("test_undiscovered", "puts a build constraint on", { line: index + 1 }, [
        this.side.values.of(text.trim()),
      ]);
    });
  }
}
