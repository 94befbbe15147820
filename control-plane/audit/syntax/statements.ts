import { sole } from "./expressions.js";
import { all, at, first, lower } from "./lower.js";
import { field, ofType, operands, term } from "./nodes.js";
import type { Node } from "./parse.js";
import { NOTHING, type Term } from "./term.js";

export function block(node: Node): Term {
  const statements: Term[] = [];
  let marks: Term[] = [];
  for (const child of operands(node)) {
    const lowered = lower(child);
    if (child.type === "attribute_item") {
      marks.push(lowered);
      continue;
    }
    if (lowered.kind === "block" && marks.length === 0) for (const inner of lowered.parts) statements.push(inner);
    else statements.push(marks.length > 0 ? { ...lowered, marks: [...marks, ...(lowered.marks ?? [])] } : lowered);
    marks = [];
  }
  return term(node, "block", "", statements);
}

export function assign(node: Node): Term {
  const [target, value] = [at(node, "left", "name", "pattern"), at(node, "right", "value")];
  const operator = field(node, "operator")?.text ?? "=";
  if (operator !== "=") return term(node, "assign", "set", [target, term(node, "op", operator, [target, value])]);
  const declares = !/^assignment_(expression|statement)$/.test(node.type);
  const assigned = term(node, "assign", declares ? "let" : "set", [target, value]);
  const otherwise = field(node, "alternative");
  return otherwise ? term(node, "if", "", [assigned, NOTHING, lower(otherwise)]) : assigned;
}

export function branch(node: Node): Term {
  const alternatives = node.children.filter((child) => child.field === "alternative");
  // Python lists each `elif` beside the first branch. Nesting them would escape the parser's limit on depth.
  const rest = alternatives.length > 1 ? term(node, "op", "else", alternatives.map(lower)) : lower(alternatives[0]);
  const lowered = term(node, "if", "", [at(node, "condition"), at(node, "consequence"), rest]);
  const initializer = field(node, "initializer");
  return initializer ? term(node, "op", "scope", [lower(initializer), lowered]) : lowered;
}

const ARM = /^(switch_(case|default|rule|block_statement_group)|(expression|default)_case|match_arm|case_clause)$/;

/** A switch is a row of `if`s. The default depends on every other arm's pattern. */
export function arms(node: Node): Term {
  const subject = at(node, "value", "condition", "subject");
  const cases = operands(field(node, "body") ?? node).filter(({ type }) => ARM.test(type));
  const tests = cases.map((arm) => (/default/.test(arm.type) ? NOTHING : first(arm)));
  const self = term(node, "name", "switch subject");
  const others = term(node, "name", "switch patterns");
  const branches = cases.map((arm, index) => {
    const pattern = tests[index] ?? NOTHING;
    const body = all({ ...arm, children: operands(arm).slice(pattern === NOTHING ? 0 : 1) }).filter(
      ({ text }) => text !== "break",
    );
    const isDefault = pattern.parts.length === 0 && /^(_|default|)$/.test(pattern.text);
    const test = term(arm, "op", "==", [self, isDefault ? others : pattern]);
    return term(arm, "if", "", [test, term(arm, "block", "", body), NOTHING]);
  });
  const bind = (target: Term, value: Term): Term => term(node, "assign", "let", [target, value]);
  return term(node, "op", "scope", [
    lower(field(node, "initializer")),
    bind(self, subject),
    bind(others, term(node, "list", "", tests)),
    ...branches,
  ]);
}

export function loop(node: Node): Term {
  const [range] = ofType(node, "range_clause");
  const head = range ?? node;
  const [target, over] = [at(head, "left", "pattern", "name"), at(head, "right", "value")];
  if (over !== NOTHING) {
    const indexed = range && target.kind !== "list" ? term(node, "list", "", [target]) : target;
    return term(node, "loop", "", [indexed, range ? term(node, "op", "entries", [over]) : over, at(node, "body")]);
  }
  const clauses = operands(node).filter((child) => child.field !== "body");
  return term(node, "loop", "", [NOTHING, term(node, "op", "while", clauses.map(lower)), at(node, "body")]);
}

export function attempt(node: Node): Term {
  const handlers = ofType(node, "catch_clause", "except_clause").map((clause) => {
    const [parameter] = ofType(clause, "catch_formal_parameter", "as_pattern");
    const caught = parameter ? first(parameter) : at(clause, "value");
    const bound = term(clause, "name", (field(parameter, "name", "alias") ?? field(clause, "parameter"))?.text);
    return term(clause, "with", "", [bound, caught, lower(operands(clause).at(-1))]);
  });
  const last = term(node, "block", "", ofType(node, "else_clause", "finally_clause").map(lower));
  return term(node, "try", "", [term(node, "block", "", [at(node, "resources"), at(node, "body")]), last, ...handlers]);
}

export function managed(node: Node): Term {
  const [outer = NOTHING, ...more] = operands(operands(node)[0]).map((item) => {
    const value = field(item, "value");
    const alias = field(value, "alias");
    return term(item, "with", "", value && alias ? [sole(alias), first(value)] : [NOTHING, lower(value)]);
  });
  const inner = more.map((each) => ({ ...each, parts: [...each.parts, NOTHING] }));
  return { ...outer, parts: [...outer.parts, term(node, "block", "", [...inner, at(node, "body")])] };
}
