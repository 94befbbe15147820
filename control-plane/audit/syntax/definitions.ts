import { name } from "./expressions.js";
import { all, at, first, lower } from "./lower.js";
import { field, ofType, operands, term } from "./nodes.js";
import type { Node } from "./parse.js";
import { NOTHING, type Term } from "./term.js";

// Functions and classes.

function parameters(node: Node): Term[] {
  const declared = field(node, "parameters", "parameter");
  if (declared?.type === "identifier") return [name(declared)];
  return operands(declared).flatMap((each) => {
    const names = each.children.filter((child) => child.field === "name" || child.field === "pattern");
    const [fallback, bare] = [field(each, "value"), each.type === "typed_parameter" ? first(each) : undefined];
    const targets = names.length > 0 ? names.map(lower) : [bare ?? lower(each)];
    if (/^(self|cls)$/.test(targets[0]?.text ?? "")) return [];
    return fallback ? targets.map((target) => term(each, "assign", "let", [target, lower(fallback)])) : targets;
  });
}

function modifiers(node: Node): Term[] {
  const words = [...node.children, ...ofType(node, "modifiers").flatMap(({ children }) => children)];
  return words
    .filter(({ type }) => /annotation$|^(async|private|static|abstract|\*)$/.test(type) && type !== "type_annotation")
    .map(lower);
}

export function callable(node: Node): Term {
  const source = field(node, "body");
  let body = lower(source);
  const last = operands(source).at(-1);
  const returned = (value: Term): Term => term(value, "exit", "return", [value]);
  if (body.kind !== "block") body = term(body, "block", "", [returned(body)]);
  else if (node.type === "function_item" && last && !/statement$|declaration$|item$/.test(last.type)) {
    body = { ...body, parts: [...body.parts.slice(0, -1), returned(body.parts.at(-1) ?? NOTHING)] };
  }
  const label = node.type === "function_expression" ? "" : (field(node, "name")?.text ?? "");
  return { ...term(node, "function", label, [term(node, "list", "", parameters(node)), body]), marks: modifiers(node) };
}

export function container(node: Node): Term {
  const bases = term(node, "list", "", all(field(node, "superclasses", "superclass")));
  const label = field(node, "name", "type")?.text ?? "";
  return { ...term(node, "class", label, [bases, at(node, "body")]), marks: modifiers(node) };
}
