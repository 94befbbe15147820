import { Unauditable } from "../limits.js";
import type { Language } from "../paths.js";
import { dotted, NOTHING, part, type Term } from "../syntax/term.js";
import { claimOf, claimThat, isAssertion, isHandle } from "./assertions.js";
import { splitFluent } from "./fluent.js";
import { Names, type Side } from "./names.js";
import { Recorder, TOO_COMPLEX } from "./recorder.js";
import { toArray, type Check, type Guard, type Trail } from "./trace.js";
import { Scope, stringOf, truthOf, VOID, type Chain, type Value, type Values } from "./values.js";
import { FAILS, HOUSEKEEPING, MAKES_LIST, MOCKS, NOISE, SAME_LIST, SKIPS } from "./vocabulary.js";

// Runs test code symbolically. Variables stand for what was assigned to them, helpers are entered and tables are
// unrolled, so a refactoring leaves the same checks and any other edit does not.

/** Takes over a call that declares tests or hooks. */
export type Framework = (chain: Chain, args: Value[], term: Term) => boolean;

interface Frame {
  results: Value[];
  /** The conditions that held on entry. */
  entered: Trail<Guard>;
  /** Nothing uses its result, so a call that it returns is made for its effect. */
  discards: boolean;
}

const MAX_DEPTH = 600;

export class Machine {
  readonly recorder: Recorder;
  readonly names: Names;
  framework: Framework = () => false;
  readonly root = new Scope();

  private frame: Frame = { results: [], entered: undefined, discards: true };
  /** The innermost condition, which a call such as `t.Fatal` asserts to be false. */
  private branch: { test: Value; guard?: Guard; failed?: boolean } | undefined;
  /** The last call to an async helper, and where its checks start. */
  private pending: { term: Term; from: number } | undefined;
  private readonly settled = new WeakSet<Value>();
  private readonly running = new Set<Term>();
  private undo: (() => void)[] = [];
  private depth = 0;
  private readonly values: Values;

  constructor(
    private readonly side: Side,
    path: string,
    private readonly language: Language,
  ) {
    this.values = side.values;
    this.recorder = new Recorder(side);
    this.names = new Names(side, path, language);
  }

  /** The checks that `run` makes. Whatever it changes is put back, so that the order of tests does not matter. */
  isolated(run: () => void): Check[] {
    this.undo = [];
    const checks = this.recorder.apart(run);
    for (const step of this.undo.reverse()) step();
    return checks;
  }

  bind(target: Term, value: Value, scope: Scope, declares = true): void {
    this.recorder.spend(1);
    if (target.kind === "name") {
      const bare = this.language === "java" ? target.text.replace("self.", "") : target.text;
      const holder = bare.startsWith("self.")
        ? (scope.holder(bare) ?? this.root)
        : declares
          ? scope
          : scope.holder(bare);
      if (!holder) {
        this.recorder.impose("test_weakened", "replaces something used by", target, [this.names.global(bare), value]);
      }
      this.set(holder ?? this.root, bare, this.conditional(value, holder?.names.get(bare)));
    } else if (target.kind === "list" || (target.kind === "op" && declares && target.text !== "subscript")) {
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
      const owner = this.ownerOf(target, scope);
      if (owner && !owner.chain?.global) this.mutate(owner, change);
      else if (!/^(module|exports)\b/.test(dotted(target))) {
        this.recorder.impose("test_weakened", "replaces something used by", target, [change]);
      }
    }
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
      if (dotted(mark) === "cfg") {
        this.recorder.enclose(
          this.recorder.guard("test_weakened", "compiles out part of", mark, [this.evaluate(mark, scope)]),
        );
      }
    }
    const value = this.settle(term, this.evaluate(term, scope), scope, "statement");
    this.recorder.conditions = conditions;
    return value;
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
        return this.call(term, scope);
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
        const value = this.settle(part(term, 1), inner(1), scope, "value");
        this.bind(part(term, 0), value, scope, term.text === "let");
        return this.values.of("assigned", [value]);
      }
      case "if":
        return this.choose(term, scope);
      case "loop":
        return this.iterate(inner(1), term, (item) => {
          const own = this.language === "python" ? scope : new Scope(scope);
          this.bind(part(term, 0), item, own);
          return this.execute(part(term, 2), own);
        });
      case "try":
        return this.attempt(term, scope);
      case "with":
        return this.manage(term, scope);
      case "exit":
        return this.leave(term, scope);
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

  private operate(term: Term, outer: Scope): Value {
    if (term.text === "await") return this.evaluate(part(term, 0), outer);
    if (term.text === "scope") return this.evaluate({ ...term, kind: "block" }, new Scope(outer));
    if (term.text === "else") return this.evaluate({ ...term, kind: "block" }, outer);
    const { conditions } = this.recorder;
    const operands = term.parts.map((each) => {
      const value = this.identify(this.settle(each, this.evaluate(each, outer), outer, "value"), each);
      // What follows `a &&` or `go` may never run.
      if (/^(&&|\|\||\?\?)$/.test(term.text)) {
        this.recorder.enclose(this.recorder.guard("test_weakened", "puts a condition on", term, [value]));
      }
      return value;
    });
    this.recorder.conditions = conditions;
    const [left = VOID, right] = operands;
    if (term.text === "entries") return this.entries(left);
    const indexed = /^(subscript|index_expression|array_access)/.test(term.text) && right?.literal !== undefined;
    const element = indexed
      ? (left.fields?.get(stringOf(right) ?? "") ?? left.items?.[Number(right.literal)])
      : undefined;
    return element ?? this.values.op(term.text, operands);
  }

  private declare(term: Term, scope: Scope): Value {
    const value: Value = {
      id: this.values.id(term.kind),
      closure: term.kind === "function" ? { term, scope } : undefined,
    };
    // A class is known by all that it holds, so that an edit to a fake reaches the tests that use it.
    if (term.kind === "class") Object.assign(value, { id: this.shape(term).id, declaration: term });
    if (term.text !== "") this.set(scope, term.text, value);
    return value;
  }

  private shape(term: Term): Value {
    this.recorder.spend(1);
    return this.values.of(
      `${term.kind} ${this.names.spelt(term.text)}`,
      term.parts.map((each) => this.shape(each)),
    );
  }

  private call(term: Term, scope: Scope): Value {
    const target = part(term, 0);
    const args = (): Value[] => term.parts.slice(1).map((each) => this.evaluate(each, scope));
    if (this.language === "rust" && target.kind === "member" && /^(unwrap|expect)$/.test(target.text)) {
      const result = this.evaluate(part(target, 0), scope);
      const unwrapped = this.values.of("unwrapped", [result]);
      this.recorder.record(claimThat(this.values, unwrapped), term);
      return unwrapped;
    }
    const callee = this.evaluate(target, scope);
    if (callee.closure) return this.enter(callee, args(), term);

    const given = args();
    const [list] = callee.op?.operands ?? [];
    const [callback = VOID] = given;
    if (list?.items && callee.op) {
      const { name } = callee.op;
      if (SAME_LIST.test(name)) return list;
      if (name === "items" || name === "entries") return this.entries(list);
      if (callback.closure && name === "forEach") {
        return this.iterate(list, term, (item) => this.apply(callback, [item], true));
      }
    }
    const { names = [], origin, args: earlier = [], calls: made = [] } = callee.chain ?? {};
    const name = names.join(".");
    if (MAKES_LIST.test(name)) return name === "Object.freeze" ? callback : this.row(given, term);
    if (name === "enumerate" || name === "Object.entries") return this.entries(callback);
    if (this.framework({ names, origin, args: earlier, global: false }, given, term)) return VOID;
    if (/^t\.(Run|test)$/.test(name)) return this.subtest(given, term);

    const source = this.values.of("source", [callee, ...given.filter(({ closure }) => !closure)]);
    const known = given.map((arg) => this.identify(arg, term, source));
    this.recorder.spend(earlier.length + made.length);
    const calls = this.language === "java" ? [...made, { name: names.at(-1) ?? "", args: known }] : undefined;
    const value = {
      id: this.values.id("call", [callee, ...known]),
      chain: { names, origin, args: [...earlier, ...known], calls, global: false },
    };
    const isGlobal = callee.chain?.global === true || names[0] === "t";
    if (
      MOCKS.test(name.replace(/^(unittest\.)?mock\.(?!patch|method|module)/, "")) &&
      this.language !== "go" &&
      !/\.(fn|calls|reset|restore)/.test(name)
    ) {
      this.recorder.impose("test_weakened", "mocks something used by", term, [value]);
    } else if (isGlobal && SKIPS.test(name) && origin?.startsWith(".") !== true) {
      this.recorder.impose("test_skipped", "skips", term, /assume|importorskip/.test(name) ? known : []);
    }
    return value;
  }

  private row(cells: Value[], term: Term): Value {
    const marks = this.values.list(cells).fields?.get("marks");
    const row = this.values.list(cells.filter(({ pair }) => !pair));
    return marks ? this.values.of(`marked ${term.text}`, [row, marks]) : row;
  }

  private enter(callee: Value, args: Value[], term: Term): Value {
    const [from, site] = [this.recorder.checks.length, this.recorder.site];
    if (callee.closure?.scope.root !== this.root) this.recorder.site ??= term.line;
    const result = this.apply(callee, args);
    this.recorder.site = site;
    const isAsync = callee.closure?.term.marks?.some(({ text }) => text === "async");
    if (isAsync) this.pending = { term, from };
    return result;
  }

  private subtest(args: Value[], term: Term): Value {
    const { lasting, effects } = this.recorder;
    if (args.some(({ fields }) => fields?.has("skip") === true || fields?.has("todo"))) {
      this.recorder.impose("test_skipped", "skips", term);
    }
    for (const body of args) if (body.closure) this.apply(body, [this.names.global("t")], true);
    [this.recorder.lasting, this.recorder.effects] = [lasting, effects];
    return VOID;
  }

  /** A function that is handed to unknown code is known by what it does. Whether that code calls it is not known. */
  private identify(value: Value, at: Term, source = VOID): Value {
    if (!value.closure) return value;
    const { conditions, lasting, effects } = this.recorder;
    const [from, changes] = [this.recorder.checks.length, this.undo.length];
    this.recorder.enclose(
      this.recorder.guard("test_weakened", "defers to a callback part of", at, [
        this.values.of(at.kind === "call" ? part(at, 0).text : ""),
      ]),
    );
    const result = this.apply(value, this.unknowns(value, source));
    [this.recorder.conditions, this.recorder.lasting, this.recorder.effects] = [conditions, lasting, effects];
    for (const step of this.undo.splice(changes).reverse()) step();
    return { ...value, id: this.values.id("function", this.recorder.checks.length > from ? [] : [result]) };
  }

  /** Decides what a finished expression amounts to: a failure, an assertion, an effect, or only a value. */
  private settle(written: Term, value: Value, scope: Scope, use: "statement" | "returned" | "value"): Value {
    const awaited = written.kind === "op" && written.text === "await";
    const term = awaited ? part(written, 0) : written;
    if (term.kind !== "call" && term.kind !== "member") return value;
    const dropped = use === "statement" && !awaited;
    const unawaited = this.recorder.guard("test_weakened", "does not await part of", term);
    if (dropped && this.pending?.term === term) {
      this.recorder.spend(this.recorder.checks.length - this.pending.from);
      for (const check of this.recorder.checks.slice(this.pending.from)) check.guards.push(unawaited);
    }
    const { chain } = value;
    const name = chain?.names.join(".") ?? "";
    if (value === VOID || NOISE.test(name)) return VOID;
    if (term.kind === "call" && FAILS.test(name.replace(/^org\.[\w.]*\./, ""))) return this.fail(term);

    const asserts = chain && isAssertion(chain, this.language) && !SKIPS.test(name) && !this.settled.has(value);
    if (asserts && (use !== "value" || (term.kind === "call" && /(^|\.)(assert|expect\.)/.test(name)))) {
      const late = dropped && /\b(rejects|resolves|doesNotReject|throwsAsync|eventually)\b/.test(name);
      const uncalled =
        term.kind === "member" ? [this.recorder.guard("test_weakened", "does not call an assertion of", term)] : [];
      for (const link of splitFluent(chain)) {
        this.recorder.record(claimOf(this.values, link, this.language), term, [
          ...this.recorder.guards(),
          ...(late ? [unawaited] : []),
          ...uncalled,
        ]);
      }
      return use === "statement" ? VOID : { id: value.id };
    }
    if (term.kind === "call" && (use === "statement" || (use === "returned" && this.frame.discards))) {
      this.affect(term, value, scope);
    }
    return value;
  }

  /** A call made for its effect may change its receiver, its arguments, or anything outside the test. */
  private affect(term: Term, call: Value, scope: Scope): void {
    if (!call.chain || this.settled.has(call) || SKIPS.test(call.chain.names.join("."))) return;
    this.settled.add(call);
    const [receiver, ...args] = term.parts.map((each, index) =>
      index === 0 || each.kind === "name" ? this.ownerOf(each, scope) : undefined,
    );
    const mutable = (value: Value | undefined): value is Value =>
      value !== undefined &&
      value !== VOID &&
      value.literal === undefined &&
      !value.closure &&
      !value.chain?.global &&
      !isHandle(value);
    if (!mutable(receiver)) {
      const history = this.values.id("then", [call, { id: this.recorder.effects?.head.history ?? 0 }]);
      const steers = call.chain.args.length > 0 && !HOUSEKEEPING.test(call.chain.names.join("."));
      this.recorder.effects = { head: { call: call.id, history, steers }, tail: this.recorder.effects };
    }
    for (const value of [receiver, ...args]) if (mutable(value)) this.mutate(value, call);
  }

  private ownerOf(term: Term, scope: Scope): Value | undefined {
    if (term.kind === "name") return scope.get(term.text) ?? scope.get(term.text.replace("self.", ""));
    return term.parts.length > 0 ? this.ownerOf(part(term, 0), scope) : undefined;
  }

  private mutate(value: Value, change: Value): void {
    if (value === VOID) return;
    const { id, items, fields } = value;
    this.undo.push(() => Object.assign(value, { id, items, fields }));
    Object.assign(value, {
      id: this.values.id("changed", [value, change, ...this.recorder.since(this.frame.entered)]),
      items: undefined,
      fields: undefined,
    });
  }

  private set(scope: Scope, name: string, value: Value): void {
    const old = scope.names.get(name);
    this.undo.push(() => (old ? scope.names.set(name, old) : scope.names.delete(name)));
    scope.names.set(name, value);
  }

  /** A variable that is reassigned in a branch may still hold what it held. */
  private conditional(value: Value, old: Value | undefined): Value {
    return old && this.branch?.guard ? this.values.of("either", [this.branch.test, value, old]) : value;
  }

  private fail(term: Term): Value {
    const { branch } = this;
    const guards = this.recorder.guards().filter((guard) => guard !== branch?.guard);
    const condition = branch ? this.values.not(branch.test) : this.values.of("unreached");
    this.recorder.record({ ...claimThat(this.values, condition), strictness: "strict" }, term, guards);
    if (branch) branch.failed = true;
    return VOID;
  }

  private choose(term: Term, scope: Scope): Value {
    const test = this.settle(part(term, 0), this.evaluate(part(term, 0), scope), scope, "value");
    const { branch } = this;
    const { conditions } = this.recorder;
    const outcomes = [test, this.values.not(test)].map((holds, index) => {
      const [truth, body] = [truthOf(holds), part(term, index + 1)];
      if (truth === false) return VOID;
      const guard = truth ? undefined : this.recorder.guard("test_weakened", "puts a condition on", term, [holds]);
      if (guard) this.recorder.enclose(guard);
      this.branch = guard ? { test: holds, guard } : branch;
      const outcome = this.settle(body, this.evaluate(body, scope), scope, "returned");
      [this.recorder.conditions, this.branch] = [conditions, branch];
      return outcome;
    });
    if (truthOf(test) !== undefined) return outcomes[truthOf(test) ? 0 : 1] ?? VOID;
    return outcomes.every((outcome) => outcome === VOID) ? VOID : this.values.of("if", [test, ...outcomes]);
  }

  private entries(list: Value): Value {
    if (!list.items) return this.values.of("entries", [list]);
    this.recorder.spend(list.items.length);
    // A row's position is left out, since adding a row above it changes nothing.
    return this.values.list(list.items.map((item) => this.values.list(item.pair ?? [this.values.of("index"), item])));
  }

  private iterate(over: Value, term: Term, body: (item: Value) => Value): Value {
    const { conditions, exits, lasting, effects } = this.recorder;
    const from = this.recorder.checks.length;
    if (!over.items) {
      this.recorder.enclose(
        this.recorder.guard("test_weakened", "puts in a loop that may not run part of", term, [over]),
      );
    }
    const steps = (over.items ?? [this.values.of("element", [over])]).map((item) => {
      const step = body(item);
      // A `continue` ends with its row. Rows that check something stand alone, as tests do.
      const kept = toArray(this.recorder.exits).filter(({ does }) => !does.startsWith("passes over"));
      this.recorder.spend(kept.length);
      this.recorder.exits = kept.reduceRight<Trail<Guard>>((tail, head) => ({ head, tail }), undefined);
      if (this.recorder.checks.length > from) [this.recorder.lasting, this.recorder.effects] = [lasting, effects];
      return step;
    });
    const returned = toArray(this.recorder.exits).some(({ does }) => does.startsWith("returns"));
    [this.recorder.conditions, this.recorder.exits] = [conditions, returned ? this.recorder.exits : exits];
    return steps.every((step) => step === VOID) ? VOID : this.values.of("loop", steps);
  }

  private attempt(term: Term, scope: Scope): Value {
    const { conditions } = this.recorder;
    const handlers = term.parts
      .slice(2)
      .map((handler) => ({ handler, caught: this.evaluate(part(handler, 1), scope) }));
    const rethrows = ({ parts }: Term): boolean =>
      parts.length === 1 && parts[0]?.kind === "exit" && parts[0].text === "throw";
    const swallowed = handlers.filter(({ handler }) => !rethrows(part(handler, 2))).map(({ caught }) => caught);
    if (
      swallowed.length > 0 ||
      part(term, 1).parts.some((each) => [each, ...each.parts].some(({ kind }) => kind === "exit"))
    ) {
      this.recorder.enclose(this.recorder.guard("test_weakened", "catches the failures of", term, swallowed));
    }
    const body = this.execute(part(term, 0), scope);
    for (const { handler, caught } of handlers) {
      this.recorder.conditions = conditions;
      const error = this.values.of("caught", [caught, body]);
      this.recorder.enclose(this.recorder.guard("test_weakened", "moves into a handler part of", handler, [error]));
      this.bind(part(handler, 0), error, scope);
      this.execute(part(handler, 2), scope);
    }
    this.recorder.conditions = conditions;
    this.execute(part(term, 1), scope);
    return body;
  }

  private manage(term: Term, scope: Scope): Value {
    const { conditions } = this.recorder;
    const manager = this.evaluate(part(term, 1), scope);
    const name = manager.chain?.names.at(-1) ?? "";
    const expects = /^(raises|warns|assert[A-Z]\w*)$/.test(name);
    if (expects || name === "suppress" || !manager.chain) {
      this.recorder.enclose(this.recorder.guard("test_weakened", "catches the failures of", term, [manager]));
    } else if (name !== "subTest") this.affect(part(term, 1), manager, scope);
    this.bind(part(term, 0), this.values.of("entered", [manager]), scope);
    const body = this.execute(part(term, 2), scope);
    this.recorder.conditions = conditions;
    if (!expects) return body;
    const [error = VOID, ...details] = manager.chain?.args ?? [];
    // Each detail is a claim of its own, so that adding `match=` loses nothing.
    for (const detail of [error, ...details]) {
      const form = /raises/i.test(name) ? "raises" : name;
      this.recorder.record(
        { id: this.values.id(form, [error, detail, body]), subjects: [body.id], form, strictness: "strict" },
        term,
      );
    }
    return VOID;
  }

  private leave(term: Term, scope: Scope): Value {
    const operand = part(term, 0);
    if (term.text === "throw") {
      if (/Skip|Abort|Assumption|SystemExit/.test(dotted(operand))) this.recorder.impose("test_skipped", "skips", term);
      else this.fail(term);
      return this.values.of("throw", [this.values.of(dotted(operand))]);
    }
    const value = this.settle(operand, this.evaluate(operand, scope), scope, "returned");
    const conditions = this.recorder.since(this.frame.entered);
    if (value !== VOID) {
      this.frame.results.push(conditions.length > 0 ? this.values.of("when", [value, ...conditions]) : value);
    }
    // Leaving after a failure hides nothing.
    if (term.text === "yield" || this.branch?.failed) return VOID;
    const does = { continue: "passes over rows of", break: "cuts short a loop of" }[term.text] ?? "returns early from";
    this.recorder.exits = {
      head: this.recorder.guard("test_weakened", does, term, conditions),
      tail: this.recorder.exits,
    };
    return VOID;
  }
}
