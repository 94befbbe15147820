import { part, type Term } from "../../syntax/term.js";
import { VOID, type Scope, type Value } from "../values.js";
import { claimThat } from "./assertions.js";
import { entries, iterate } from "./control.js";
import type { Machine } from "./machine.js";
import { MAKES_LIST, MOCKS, SAME_LIST, SKIPS } from "./vocabulary.js";

// A helper is entered, a well-known function is imitated, and any other call stands for its unknown result.

export function call(machine: Machine, term: Term, scope: Scope): Value {
  const { values, recorder } = machine;
  const target = part(term, 0);
  if (machine.language === "rust" && target.kind === "member" && /^(unwrap|expect)$/.test(target.text)) {
    const unwrapped = values.of("unwrapped", [machine.evaluate(part(target, 0), scope)]);
    recorder.record(claimThat(values, unwrapped), term);
    return unwrapped;
  }
  const callee = machine.evaluate(target, scope);
  const args = term.parts.slice(1).map((each) => machine.evaluate(each, scope));
  if (callee.closure) return enter(machine, callee, args, term);
  return imitate(machine, callee, args, term) ?? callUnknown(machine, callee, args, term);
}

function enter(machine: Machine, callee: Value, args: Value[], term: Term): Value {
  const { recorder } = machine;
  const [from, site] = [recorder.checks.length, recorder.site];
  if (callee.closure?.scope.root !== machine.root) recorder.site ??= term.line;
  const result = machine.apply(callee, args);
  recorder.site = site;
  if (callee.closure?.term.marks?.some(({ text }) => text === "async")) machine.lastAsync = { term, from };
  return result;
}

/** For the functions that make tables, run over them, or declare tests. */
function imitate(machine: Machine, callee: Value, args: Value[], term: Term): Value | undefined {
  const [list] = callee.op?.operands ?? [];
  const [first = VOID] = args;
  if (list?.items && callee.op) {
    const { name } = callee.op;
    if (SAME_LIST.test(name)) return list;
    if (name === "items" || name === "entries") return entries(machine, list);
    if (first.closure && name === "forEach") {
      return iterate(machine, list, term, (item) => machine.apply(first, [item], true));
    }
  }
  const { names = [], origin, args: earlier = [] } = callee.chain ?? {};
  const name = names.join(".");
  if (MAKES_LIST.test(name)) return name === "Object.freeze" ? first : row(machine, args);
  if (name === "enumerate" || name === "Object.entries") return entries(machine, first);
  if (machine.framework({ names, origin, args: earlier, global: false }, args, term)) return VOID;
  return /^t\.(Run|test)$/.test(name) ? subtest(machine, args, term) : undefined;
}

function row({ values }: Machine, cells: Value[]): Value {
  const marks = values.list(cells).fields?.get("marks");
  const plain = values.list(cells.filter(({ pair }) => !pair));
  return marks ? values.of("marked", [plain, marks]) : plain;
}

function subtest(machine: Machine, args: Value[], term: Term): Value {
  const { recorder } = machine;
  const { lasting, effects } = recorder;
  if (args.some(({ fields }) => fields?.has("skip") === true || fields?.has("todo"))) {
    recorder.impose("test_skipped", "skips", term);
  }
  for (const body of args) if (body.closure) machine.apply(body, [machine.names.global("t")], true);
  [recorder.lasting, recorder.effects] = [lasting, effects];
  return VOID;
}

function callUnknown(machine: Machine, callee: Value, args: Value[], term: Term): Value {
  const { values, recorder, language } = machine;
  const { names = [], origin, args: earlier = [], calls: made = [] } = callee.chain ?? {};
  const source = values.of("source", [callee, ...args.filter(({ closure }) => !closure)]);
  const known = args.map((arg) => machine.identify(arg, term, source));
  recorder.spend(earlier.length + made.length);
  const calls = language === "java" ? [...made, { name: names.at(-1) ?? "", args: known }] : undefined;
  const value = {
    id: values.id("call", [callee, ...known]),
    chain: { names, origin, args: [...earlier, ...known], calls, global: false },
  };

  const name = names.join(".");
  const isGlobal = callee.chain?.global === true || names[0] === "t";
  if (language !== "go" && isMock(name)) recorder.impose("test_weakened", "mocks something used by", term, [value]);
  else if (isGlobal && SKIPS.test(name) && origin?.startsWith(".") !== true) {
    recorder.impose("test_skipped", "skips", term, /assume|importorskip/.test(name) ? known : []);
  }
  return value;
}

/** Making a mock function, reading its calls or restoring it replaces nothing. */
function isMock(name: string): boolean {
  const bare = name.replace(/^(unittest\.)?mock\.(?!patch|method|module)/, "");
  return MOCKS.test(bare) && !/\.(fn|calls|reset|restore)/.test(name);
}
