import { Unauditable } from "../../limits.js";
import type { Language } from "../../paths.js";
import { dotted, NOTHING, part, type Term } from "../../syntax/term.js";
import type { Check, Guard, Trail } from "../trace.js";
import { Scope, stringOf, VOID, type Chain, type Value, type Values } from "../values.js";
import { call } from "./calls.js";
import { attempt, choose, entries, leave, loop, manage } from "./control.js";
import { Memory } from "./memory.js";
import { Names, type Side } from "./names.js";
import { settle } from "./outcomes.js";
import { Recorder, TOO_COMPLEX } from "./recorder.js";

// Runs test code symbolically. Variables stand for what was assigned to them, helpers are entered and tables are
// unrolled, so a refactoring leaves the same checks and any other edit does not.

/** Takes over a call that declares tests or hooks. */
export type Framework = (chain: Chain, args: Value[], term: Term) => boolean;

/** The function that is running. */
interface Frame {
  results: Value[];
  /** The conditions that held on entry. */
  entered: Trail<Guard>;
  /** Nothing uses its result, so a call that it returns is made for its effect. */
  discards: boolean;
}

const MAX_DEPTH = 600;

export class Machine {
  readonly values: Values;
  readonly recorder: Recorder;
  readonly names: Names;
  readonly memory = new Memory();
  readonly root = new Scope();
  framework: Framework = () => false;

  frame: Frame = { results: [], entered: undefined, discards: true };
  /** The innermost condition, which a call such as `t.Fatal` asserts to be false. */
  branch: { test: Value; guard: Guard; failed?: boolean } | undefined;
  /** The last call to an async helper, and where its checks start. */
  lastAsync: { term: Term; from: number } | undefined;
  /** The calls whose effect is already recorded. */
  readonly affected = new WeakSet<Value>();
  private readonly running = new Set<Term>();
  private depth = 0;

  constructor(
    private readonly side: Side,
    path: string,
    readonly language: Language,
  ) {
    this.values = side.values;
    this.recorder = new Recorder(side);
    this.names = new Names(side, path, language);
  }

  /** The checks that `run` makes. Whatever it changes is put back, so that the order of tests does not matter. */
  isolated(run: () => void): Check[] {
    return this.memory.undoing(() => this.recorder.apart(run));
  }

  evaluate(term: Term, scope: Scope): Value {
    this.recorder.spend(1 + term.text.length / 200);
    if (++this.depth > MAX_DEPTH) throw new Unauditable(TOO_COMPLEX);
    const value = this.valueOf(term, scope);
    this.depth--;
    return value;
  }

  /** Evaluates a term whose value nothing uses. */
  execute(term: Term, scope: Scope): Value {
    const { conditions } = this.recorder;
    for (const mark of term.kind === "function" || term.kind === "class" ? [] : (term.marks ?? [])) {
      if (dotted(mark) === "cfg") this.recorder.enclose("compiles out part of", mark, [this.evaluate(mark, scope)]);
    }
    const value = settle(this, term, scope, "statement");
    this.recorder.conditions = conditions;
    return value;
  }

  /** Enters a function. */
  apply(callee: Value, args: Value[], discards = false): Value {
    if (!callee.closure || this.running.has(callee.closure.term)) return this.values.of("recursion", args);
    const { term } = callee.closure;
    const scope = new Scope(callee.closure.scope);
    const keywords = this.values.list(args).fields;
    const positional = args.filter(({ pair }) => !pair);
    part(term, 0).parts.forEach((parameter, index) => {
      const name = (parameter.kind === "assign" ? part(parameter, 0) : parameter).text;
      const rest = parameter.kind === "op" ? this.values.list(args.slice(index)) : undefined;
      if (rest) this.bind(part(parameter, 0), rest, scope);
      else this.bind(parameter, keywords?.get(name) ?? positional[index] ?? VOID, scope);
    });

    const { frame, branch } = this;
    const { exits } = this.recorder;
    const results: Value[] = [];
    [this.frame, this.branch] = [{ results, entered: this.recorder.conditions, discards }, undefined];
    this.running.add(term);
    const body = this.evaluate(part(term, 1), scope);
    this.running.delete(term);
    [this.frame, this.recorder.exits, this.branch] = [frame, exits, branch];
    return results.length > 1 ? this.values.of("either", results) : (results[0] ?? body);
  }

  /** Stand-ins for the arguments that `source` gives a function. */
  unknowns({ closure }: Value, source = VOID): Value[] {
    return part(closure?.term ?? NOTHING, 0).parts.map(({ text }, index) =>
      /^tb?$/.test(text) ? this.names.global("t") : this.values.of(`parameter ${String(index)}`, [source]),
    );
  }

  /** A function that is handed to unknown code is known by what it does. Whether that code calls it is not known. */
  identify(value: Value, at: Term, source = VOID): Value {
    if (!value.closure) return value;
    const { recorder, values } = this;
    const { conditions, lasting, effects } = recorder;
    const from = recorder.checks.length;
    recorder.enclose("defers to a callback part of", at, [values.of(at.kind === "call" ? part(at, 0).text : "")]);
    const result = this.memory.undoing(() => this.apply(value, this.unknowns(value, source)));
    [recorder.conditions, recorder.lasting, recorder.effects] = [conditions, lasting, effects];
    return { ...value, id: values.id("function", recorder.checks.length > from ? [] : [result]) };
  }

  bind(target: Term, value: Value, scope: Scope, declares = true): void {
    this.recorder.spend(1);
    if (target.kind === "name") this.assign(target, value, scope, declares);
    else if (target.kind === "list" || (target.kind === "op" && declares && target.text !== "subscript")) {
      target.parts.forEach((item, index) => {
        if (item.kind === "pair") {
          this.bind(part(item, 1), this.names.member(value, part(item, 0).text.slice(1)), scope, declares);
        } else {
          this.bind(item, value.items?.[index] ?? this.values.of(`item ${String(index)}`, [value]), scope, declares);
        }
      });
    } else if (target.kind === "assign") {
      this.bind(part(target, 0), value === VOID ? this.evaluate(part(target, 1), scope) : value, scope);
    } else if (target.parts.length > 0) {
      const change = this.values.of("set", [this.evaluate(target, scope), this.identify(value, target)]);
      const owner = scope.ownerOf(target);
      if (owner && !owner.chain?.global) this.mutate(owner, change);
      else if (!/^(module|exports)\b/.test(dotted(target))) {
        this.recorder.impose("test_weakened", "replaces something used by", target, [change]);
      }
    }
  }

  mutate(value: Value, change: Value): void {
    if (value === VOID) return;
    this.memory.change(value, this.values.id("changed", [value, change, ...this.recorder.since(this.frame.entered)]));
  }

  private assign(target: Term, value: Value, scope: Scope, declares: boolean): void {
    const name = this.language === "java" ? target.text.replace("self.", "") : target.text;
    const holder = name.startsWith("self.") ? (scope.holder(name) ?? this.root) : declares ? scope : scope.holder(name);
    if (!holder) {
      this.recorder.impose("test_weakened", "replaces something used by", target, [this.names.global(name), value]);
    }
    // A variable that is reassigned in a branch may still hold what it held.
    const old = holder?.names.get(name);
    const held = old && this.branch ? this.values.of("either", [this.branch.test, value, old]) : value;
    this.memory.set(holder ?? this.root, name, held);
  }

  private valueOf(term: Term, scope: Scope): Value {
    const inner = (index: number): Value => this.evaluate(part(term, index), scope);
    switch (term.kind) {
      case "name":
        return this.names.lookUp(term.text, scope);
      case "literal":
        return this.values.literal(term.text);
      case "import":
        return this.names.module(term.text);
      case "member":
        return this.names.member(inner(0), term.text);
      case "call":
        return call(this, term, scope);
      case "list":
        return this.values.list(
          term.parts.map((_, index) => inner(index)),
          this.names.spelt(term.text),
        );
      case "pair": {
        const [key, value] = [inner(0), inner(1)];
        const label = this.side.renamed.has(stringOf(key) ?? "") ? VOID : key;
        return { id: this.values.id("pair", [label, this.identify(value, term)]), pair: [key, value] };
      }
      case "function":
      case "class":
        return this.declare(term, scope);
      case "assign": {
        const value = settle(this, part(term, 1), scope, "value");
        this.bind(part(term, 0), value, scope, term.text === "let");
        return this.values.of("assigned", [value]);
      }
      case "if":
        return choose(this, term, scope);
      case "loop":
        return loop(this, term, scope);
      case "try":
        return attempt(this, term, scope);
      case "with":
        return manage(this, term, scope);
      case "exit":
        return leave(this, term, scope);
      case "block": {
        // Functions are visible before their declarations.
        for (const each of term.parts) if (each.kind === "function") this.declare(each, scope);
        const steps = term.parts.map((each) => this.execute(each, scope)).filter((value) => value !== VOID);
        return steps.length > 1 ? this.values.of("steps", steps) : (steps[0] ?? VOID);
      }
      case "op":
        return this.operate(term, scope);
    }
  }

  private operate(term: Term, scope: Scope): Value {
    if (term.text === "await") return this.evaluate(part(term, 0), scope);
    if (term.text === "scope") return this.evaluate({ ...term, kind: "block" }, new Scope(scope));
    if (term.text === "else") return this.evaluate({ ...term, kind: "block" }, scope);
    const { conditions } = this.recorder;
    const operands = term.parts.map((each) => {
      const value = this.identify(settle(this, each, scope, "value"), each);
      // What follows `a &&` may never run.
      if (/^(&&|\|\||\?\?)$/.test(term.text)) this.recorder.enclose("puts a condition on", term, [value]);
      return value;
    });
    this.recorder.conditions = conditions;
    const [left = VOID, right] = operands;
    if (term.text === "entries") return entries(this, left);
    const indexed = /^(subscript|index_expression|array_access)/.test(term.text) && right?.literal !== undefined;
    const element = indexed
      ? (left.fields?.get(stringOf(right) ?? "") ?? left.items?.[Number(right.literal)])
      : undefined;
    return element ?? this.values.op(term.text, operands);
  }

  private declare(term: Term, scope: Scope): Value {
    // A class is known by all that it holds, so that an edit to a fake reaches the tests that use it.
    const value: Value =
      term.kind === "class"
        ? { id: this.shape(term).id, declaration: term }
        : { id: this.values.id("function"), closure: { term, scope } };
    if (term.text !== "") this.memory.set(scope, term.text, value);
    return value;
  }

  private shape(term: Term): Value {
    this.recorder.spend(1);
    return this.values.of(
      `${term.kind} ${this.names.spelt(term.text)}`,
      term.parts.map((each) => this.shape(each)),
    );
  }
}
