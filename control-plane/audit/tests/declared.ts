import { descendants, dotted, part, type Term } from "../syntax/term.js";
import type { Machine } from "./machine/machine.js";
import { rowsOf, type Row } from "./tables.js";
import type { Guard, Plan } from "./trace.js";
import { Scope, VOID, type Value } from "./values.js";

// Tests that are declared as functions and found by name or by mark: Python's, Go's, Rust's and Java's.

interface Context {
  scope: Scope;
  guards: Guard[];
  hooks: Value[];
  rows: Row[];
}

const TEST_MARK = /^(test|Test|rstest|test_case|ParameterizedTest|RepeatedTest|TestFactory|TestTemplate)$/;
const HOOK_NAME = /^((async)?[sS]etUp(Class|Module)?|setup(_(method|function|class|module))?|SetupTest|SetupSuite)$/;
const SKIP_MARK = /skip|ignore|disabled|enabled|xfail|expectedFailure|should_panic|cfg_attr/i;
const TABLE_MARK = /^(parametrize|case|test_case|(Csv|Value|Method)Source)$/;
/** Any other mark may wrap a test or take it out of a selection. */
const HARMLESS_MARK =
  /^(async|static|asyncio|anyio|timeout|Timeout|fixture|(static|class)method|django_db|DisplayName|Nested|Order|Override|SuppressWarnings|Test(Instance|MethodOrder)|Null(AndEmpty)?Source|EmptySource|allow|expect|doc|serial|track_caller)$/;
const MAX_ROWS = 5000;

const markName = (mark: Term): string => dotted(mark).split(".").at(-1) ?? "";
const isMarked = ({ marks = [] }: Term, pattern: RegExp): boolean => marks.some((mark) => pattern.test(markName(mark)));
const isTestOnly = (mark: Term): boolean =>
  markName(mark) === "cfg" && part(mark, 1).text === "test" && mark.parts.length === 2;

/** The part of a Rust source file that is tests. The rest is what they test, and must stay opaque. */
export function rustTests(body: Term): Term {
  const parts = body.parts.flatMap((item) => {
    const whole = item.marks?.some(isTestOnly) === true || (item.kind === "class" && /^tests?$/.test(item.text));
    if (whole || isMarked(item, TEST_MARK)) return [item];
    const inner = item.kind === "class" ? rustTests(part(item, 1)) : undefined;
    return inner?.parts.length ? [{ ...item, parts: [part(item, 0), inner] }] : [];
  });
  return { ...body, parts };
}

export class Declarations {
  /** Every function and constant, by name. */
  readonly members = new Map<string, Value>();
  private readonly classes = new Map<string, Term>();

  constructor(
    private readonly machine: Machine,
    private readonly plans: Plan[],
  ) {}

  /** The module's body must have been evaluated. */
  collect(
    body: Term,
    outer: Context = { scope: this.machine.root, guards: [], hooks: [], rows: [new Map<string, Value>()] },
  ): void {
    const { scope } = outer;
    for (const [name, value] of scope.names) this.members.set(name.replace("self.", ""), value);
    const functions = body.parts.filter(({ kind }) => kind === "function");
    const hooks = functions.filter(isHook).map((term) => ({ ...VOID, closure: { term, scope } }));
    const context = {
      ...outer,
      hooks: [...outer.hooks, ...hooks],
      guards: [...outer.guards, ...this.switches(body, scope)],
    };
    for (const term of body.parts) {
      if (term.kind === "function") this.plan(term, context);
      else if (term.kind === "class") this.enter(term, context);
      else if (term.kind === "if") {
        this.collect(part(term, 1), {
          ...context,
          scope: new Scope(scope),
          guards: [...context.guards, this.hidden(term)],
        });
      }
    }
  }

  private enter(term: Term, outer: Context): void {
    const bases = part(term, 0).parts.map(({ text }) => this.classes.get(text)?.parts ?? []);
    for (const members of bases) this.machine.recorder.spend(members.length);
    this.classes.set(term.text, part(term, 1));
    const body = { ...term, kind: "block" as const, parts: [...bases.flat(), ...part(term, 1).parts] };
    const scope = new Scope(outer.scope);
    this.machine.evaluate(body, scope);
    if (this.machine.language === "python") {
      for (const [name, value] of [...scope.names]) {
        if (value.closure) scope.names.delete(name);
        scope.names.set(`self.${name}`, value);
      }
    }
    const context = this.marked(term, { ...outer, scope });
    if (!this.isCollected(term, outer.scope)) context.guards.push(this.hidden(term));
    this.collect(body, context);
  }

  private isCollected(term: Term, scope: Scope): boolean {
    if (this.machine.language === "java") return scope === this.machine.root || isMarked(term, /^(Nested|static)$/);
    if (this.machine.language !== "python") return true;
    const bases = part(term, 0).parts.filter(({ text }) => text !== "object");
    const terms = descendants(term);
    const needsBase = terms.some(({ text }) => text.startsWith("self.assert"));
    const plain =
      term.text.startsWith("Test") && !needsBase && !part(term, 1).parts.some(({ text }) => text === "__init__");
    return (plain || bases.length > 0) && scope.get(term.text)?.declaration === term;
  }

  private plan(term: Term, outer: Context): void {
    const { machine } = this;
    const { language } = machine;
    const { scope, guards, hooks, rows } = this.marked(term, outer);
    const named =
      language === "go"
        ? /^(Test|Fuzz)($|[^a-z])/.test(term.text) && term.text !== "TestMain"
        : language === "python" && term.text.startsWith("test");
    const isTest = (named && !isMarked(term, /^fixture$/)) || isMarked(term, TEST_MARK);
    const bound = scope.names.get(`self.${term.text}`) ?? scope.get(term.text);
    const replaced = language === "python" && bound?.closure?.term !== term;
    const unreachable = language === "java" && isMarked(term, /^(private|static)$/);
    const all = isTest && (replaced || unreachable) ? [...guards, this.hidden(term)] : guards;
    const test = { ...VOID, closure: { term, scope } };
    machine.recorder.spend(rows.length + all.length);
    for (const row of rows) {
      const run = (): Value => {
        const fixtures = new Map(row);
        for (const hook of isTest ? hooks : []) this.supply(hook, fixtures);
        for (const mark of term.marks ?? []) this.expectation(mark, scope);
        const byName = isTest || language === "python" || row.size > 0;
        return byName ? this.supply(test, fixtures) : machine.apply(test, machine.unknowns(test));
      };
      this.plans.push({ role: isTest ? "test" : "helper", name: term.text, line: term.line, guards: all, run });
    }
  }

  /** Calls a test or a hook with its row's cells and its fixtures. */
  private supply(callee: Value, known: Row): Value {
    const { term, scope } = callee.closure ?? {};
    const args = (term ? part(term, 0).parts : []).map(({ text }, index) => {
      if (this.machine.language === "go") return this.machine.names.global("t");
      const given = known.get(text) ?? known.get(String(index));
      if (given) return given;
      // Set first, so that fixtures that need each other come to an end.
      known.set(text, this.machine.names.global(text));
      const fixture = scope && this.machine.evaluate({ kind: "name", text: `self.${text}`, line: 1, parts: [] }, scope);
      const found = fixture?.closure ? fixture : scope?.get(text);
      if (found?.closure) known.set(text, this.supply(found, known));
      return known.get(text) ?? VOID;
    });
    return this.machine.apply(callee, args, term !== undefined && !isMarked(term, /^fixture$/));
  }

  /** `should_panic` and `@Test(expected = ...)` are assertions as well as guards. */
  private expectation(mark: Term, scope: Scope): void {
    if (!invertsResult(mark)) return;
    const { id } = this.machine.evaluate(mark, scope);
    this.machine.recorder.record({ id, subjects: [], form: "throws", strictness: "strict" }, mark);
  }

  private marked(term: Term, outer: Context): Context {
    let { rows } = outer;
    const [guards, cases] = [[...outer.guards], [] as Row[]];
    for (const mark of term.marks ?? []) {
      const name = markName(mark);
      if (name === "parametrize") {
        const table = rowsOf(this.machine, name, mark, outer.scope);
        if (rows.length * table.length <= MAX_ROWS) {
          this.machine.recorder.spend(rows.length * table.length);
          rows = rows.flatMap((row) => table.map((more) => new Map([...row, ...more])));
        } else guards.push(this.guardOf(mark, outer.scope));
      } else if (TABLE_MARK.test(name)) {
        for (const row of rowsOf(this.machine, name, mark, outer.scope)) cases.push(row);
      } else if (
        invertsResult(mark) ||
        !(TEST_MARK.test(name) || HARMLESS_MARK.test(name) || isTestOnly(mark) || name === "private")
      ) {
        guards.push(this.guardOf(mark, outer.scope));
      }
    }
    return { ...outer, guards, rows: cases.length > 0 ? cases : rows };
  }

  private guardOf(mark: Term, scope: Scope): Guard {
    const name = dotted(mark);
    const args = mark.kind === "call" ? mark.parts.slice(1).filter((arg) => part(arg, 0).text !== '"reason') : [];
    const parts = [this.machine.values.of(name), ...args.map((arg) => this.machine.evaluate(arg, scope))];
    if (/^(cfg|abstract)$/.test(name)) {
      return this.machine.recorder.guard("test_undiscovered", "leaves out of the build", mark, parts);
    }
    if (SKIP_MARK.test(name) || invertsResult(mark)) {
      const unconditional = /^(skip|ignore|Ignore|Disabled|xfail|expectedFailure)$/.test(markName(mark));
      return {
        ...this.machine.recorder.guard("test_skipped", "skips or expects a failure of", mark, parts),
        unconditional,
      };
    }
    return this.machine.recorder.guard(
      "test_weakened",
      /patch/.test(name) ? "mocks something used by" : "wraps or tags",
      mark,
      parts,
    );
  }

  /** Statements that switch off a whole module or class. */
  private switches(body: Term, scope: Scope): Guard[] {
    return body.parts.flatMap((term) => {
      if (term.kind === "op" && term.text === "mark") {
        return this.marked({ ...term, marks: term.parts }, { scope, guards: [], hooks: [], rows: [] }).guards;
      }
      const [target, value] = [part(term, 0), part(term, 1)];
      if (term.kind !== "assign") return [];
      if (/^__(test|unittest_skip)__$/.test(target.text)) return [this.hidden(term)];
      const marks = target.text !== "pytestmark" ? [] : value.kind === "list" ? value.parts : [value];
      return this.marked({ ...term, marks }, { scope, guards: [], hooks: [], rows: [] }).guards;
    });
  }

  private hidden(at: Term): Guard {
    return this.machine.recorder.guard("test_undiscovered", "hides from the runner", at);
  }
}

function isHook(term: Term): boolean {
  const automatic = term.marks?.some(({ parts }) => parts.some((arg) => part(arg, 0).text === '"autouse'));
  return automatic === true || HOOK_NAME.test(term.text) || isMarked(term, /^Before(Each|All|Class|Method)?$/);
}

function invertsResult(mark: Term): boolean {
  return (
    markName(mark) === "should_panic" ||
    (markName(mark) === "Test" && mark.parts.some((arg) => /^"(expected|enabled)/.test(part(arg, 0).text)))
  );
}
