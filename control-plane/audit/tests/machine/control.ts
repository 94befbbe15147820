import { dotted, part, type Term } from "../../syntax/term.js";
import { toArray, type Guard, type Trail } from "../trace.js";
import { Scope, truthOf, VOID, type Value } from "../values.js";
import type { Machine } from "./machine.js";
import { affect, fail, settle } from "./outcomes.js";

// Branches, loops, handlers and exits. Every way through is run, under a guard that says why it might not be.

export function choose(machine: Machine, term: Term, scope: Scope): Value {
  const { values, recorder } = machine;
  const test = settle(machine, part(term, 0), scope, "value");
  const { branch } = machine;
  const { conditions } = recorder;
  const outcomes = [test, values.not(test)].map((holds, index) => {
    const truth = truthOf(holds);
    if (truth === false) return VOID;
    if (!truth) machine.branch = { test: holds, guard: recorder.enclose("puts a condition on", term, [holds]) };
    const outcome = settle(machine, part(term, index + 1), scope, "returned");
    [recorder.conditions, machine.branch] = [conditions, branch];
    return outcome;
  });
  if (truthOf(test) !== undefined) return outcomes[truthOf(test) ? 0 : 1] ?? VOID;
  return outcomes.every((outcome) => outcome === VOID) ? VOID : values.of("if", [test, ...outcomes]);
}

export function loop(machine: Machine, term: Term, scope: Scope): Value {
  return iterate(machine, machine.evaluate(part(term, 1), scope), term, (item) => {
    const own = machine.language === "python" ? scope : new Scope(scope);
    machine.bind(part(term, 0), item, own);
    return machine.execute(part(term, 2), own);
  });
}

export function iterate({ values, recorder }: Machine, over: Value, term: Term, body: (item: Value) => Value): Value {
  const { conditions, exits, lasting, effects } = recorder;
  const from = recorder.checks.length;
  if (!over.items) recorder.enclose("puts in a loop that may not run part of", term, [over]);
  const steps = (over.items ?? [values.of("element", [over])]).map((item) => {
    const step = body(item);
    // A `continue` ends with its row. Rows that check something stand alone, as tests do.
    const kept = toArray(recorder.exits).filter(({ exit }) => exit !== "continue");
    recorder.spend(1 + kept.length);
    recorder.exits = kept.reduceRight<Trail<Guard>>((tail, head) => ({ head, tail }), undefined);
    if (recorder.checks.length > from) [recorder.lasting, recorder.effects] = [lasting, effects];
    return step;
  });
  const returned = toArray(recorder.exits).some(({ exit }) => exit === "return");
  [recorder.conditions, recorder.exits] = [conditions, returned ? recorder.exits : exits];
  return steps.every((step) => step === VOID) ? VOID : values.of("loop", steps);
}

export function entries({ values, recorder }: Machine, list: Value): Value {
  if (!list.items) return values.of("entries", [list]);
  recorder.spend(list.items.length);
  // A row's position is left out, since adding a row above it changes nothing.
  return values.list(list.items.map((item) => values.list(item.pair ?? [values.of("index"), item])));
}

export function attempt(machine: Machine, term: Term, scope: Scope): Value {
  const { values, recorder } = machine;
  const { conditions } = recorder;
  const handlers = term.parts
    .slice(2)
    .map((handler) => ({ handler, caught: machine.evaluate(part(handler, 1), scope) }));
  const rethrows = ({ parts }: Term): boolean =>
    parts.length === 1 && parts[0]?.kind === "exit" && parts[0].text === "throw";
  const swallowed = handlers.filter(({ handler }) => !rethrows(part(handler, 2))).map(({ caught }) => caught);
  const finallyExits = part(term, 1).parts.some((each) => [each, ...each.parts].some(({ kind }) => kind === "exit"));
  if (swallowed.length > 0 || finallyExits) recorder.enclose("catches the failures of", term, swallowed);
  const body = machine.execute(part(term, 0), scope);
  for (const { handler, caught } of handlers) {
    recorder.conditions = conditions;
    const error = values.of("caught", [caught, body]);
    recorder.enclose("moves into a handler part of", handler, [error]);
    machine.bind(part(handler, 0), error, scope);
    machine.execute(part(handler, 2), scope);
  }
  recorder.conditions = conditions;
  machine.execute(part(term, 1), scope);
  return body;
}

/** Python's `with`. */
export function manage(machine: Machine, term: Term, scope: Scope): Value {
  const { values, recorder } = machine;
  const { conditions } = recorder;
  const manager = machine.evaluate(part(term, 1), scope);
  const name = manager.chain?.names.at(-1) ?? "";
  const expects = /^(raises|warns|assert[A-Z]\w*)$/.test(name);
  if (expects || name === "suppress" || !manager.chain) recorder.enclose("catches the failures of", term, [manager]);
  else if (name !== "subTest") affect(machine, part(term, 1), manager, scope);
  machine.bind(part(term, 0), values.of("entered", [manager]), scope);
  const body = machine.execute(part(term, 2), scope);
  recorder.conditions = conditions;
  if (!expects) return body;
  const [error = VOID, ...details] = manager.chain?.args ?? [];
  const form = /raises/i.test(name) ? "raises" : name;
  // Each detail is a claim of its own, so that adding `match=` loses nothing.
  for (const detail of [error, ...details]) {
    const id = values.id(form, [error, detail, body]);
    recorder.record({ id, subjects: [body.id], form, strictness: "strict" }, term);
  }
  return VOID;
}

export function leave(machine: Machine, term: Term, scope: Scope): Value {
  const { values, recorder } = machine;
  const operand = part(term, 0);
  if (term.text === "throw") {
    if (/Skip|Abort|Assumption|SystemExit/.test(dotted(operand))) recorder.impose("test_skipped", "skips", term);
    else fail(machine, term);
    return values.of("throw", [values.of(dotted(operand))]);
  }
  const value = settle(machine, operand, scope, "returned");
  const conditions = recorder.since(machine.frame.entered);
  if (value !== VOID) {
    machine.frame.results.push(conditions.length > 0 ? values.of("when", [value, ...conditions]) : value);
  }
  // Leaving after a failure hides nothing.
  if (term.text === "yield" || machine.branch?.failed) return VOID;
  const does = { continue: "passes over rows of", break: "cuts short a loop of" }[term.text] ?? "returns early from";
  const head = { ...recorder.guard("test_weakened", does, term, conditions), exit: term.text };
  recorder.exits = { head, tail: recorder.exits };
  return VOID;
}
