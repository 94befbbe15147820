import { all, lower } from "./lower.js";
import { field, ofType, operands, term } from "./nodes.js";
import type { Node } from "./parse.js";
import { part, type Term } from "./term.js";

const OPERATORS = new Map(
  Object.entries({ "===": "==", "!==": "!=", is: "==", "is not": "!=", and: "&&", or: "||", not: "!" }),
);
const CONSTANTS = new Map(Object.entries({ True: "true", False: "false", None: "null", nil: "null" }));

const key = (node: Node, text: string): Term => term(node, "literal", `"${text}`);

export function name(node: Node): Term {
  return term(node, "name", node.text);
}

export function constant(node: Node): Term {
  return term(node, "literal", CONSTANTS.get(node.text) ?? node.text);
}

export function list(node: Node): Term {
  return term(node, "list", "", all(node));
}

/** A list of one is that one. */
export function sole(node: Node): Term {
  const [only, ...more] = operands(node);
  return only && more.length === 0 ? lower(only) : list(node);
}

/** `{ a }` is `{ a: a }`. */
export function shorthand(node: Node): Term {
  return term(node, "pair", "", [key(node, node.text), name(node)]);
}

export function other(node: Node): Term {
  if (node.children.length === 0) return name(node);
  const tokens = node.children.filter((child) => !child.named && !/^[()[\]{},;]$/.test(child.type));
  const label = tokens.map(({ type }) => OPERATORS.get(type) ?? type).join(" ");
  return term(node, "op", label || node.type, all(node));
}

export function string(node: Node): Term {
  const unquoted = (text: string): string => text.replace(/\\(["'`])/g, "$1");
  if (ofType(node, "interpolation", "template_substitution").length > 0) {
    const pieces = operands(node).filter(({ type }) => type !== "string_start" && type !== "string_end");
    return term(
      node,
      "op",
      "text",
      pieces.map((each) => (each.children.length > 0 ? other(each) : key(each, each.text))),
    );
  }
  const [opening = "", hashes = "", quote = ""] = /^[a-zA-Z]{0,2}(#*)("""|'''|["'`])/.exec(node.text) ?? [];
  return key(node, unquoted(node.text.slice(opening.length, node.text.length - quote.length - hashes.length)));
}

export function number(node: Node): Term {
  const digits = node.text.replaceAll("_", "");
  return term(node, "literal", Math.abs(Number(digits)) < Number.MAX_SAFE_INTEGER ? String(Number(digits)) : digits);
}

export function unary(node: Node): Term {
  const lowered = other(node);
  const operand = part(lowered, 0);
  if (lowered.text === "-" && operand.kind === "literal") return { ...operand, text: `-${operand.text}` };
  return ["void", "&", "*"].includes(lowered.text) ? operand : lowered;
}

export function member(node: Node, object: Node | undefined, property: string): Term {
  if (object && /^(self|cls|this)$/.test(object.text)) return term(node, "name", `self.${property}`);
  return object ? term(node, "member", property, [lower(object)]) : term(node, "name", property);
}

export function call(node: Node, callee: Term): Term {
  const given = field(node, "arguments");
  const args = given && /argument|token_tree/.test(given.type) ? all(given) : given ? [lower(given)] : [];
  const [module] = args;
  const loads = (callee.text === "require" || callee.text === "import") && callee.kind === "name";
  if (loads && module?.kind === "literal") return term(node, "import", module.text.slice(1));
  return term(node, "call", "", [callee, ...args, ...ofType(node, "class_body").map(lower)]);
}

export function pair(node: Node): Term {
  const [left, right] = operands(node);
  const label = lower(left);
  const isLabel = label.kind === "name" && !(node.type === "pair" && left?.type === "identifier");
  return term(node, "pair", "", [isLabel ? key(node, label.text) : label, lower(right)]);
}

/** Go's rows may give their fields by position. They are named here, as the loop over them names them. */
export function composite(node: Node): Term {
  const type = field(node, "type");
  const columns = operands(operands(field(type, "element", "value"))[0]).flatMap((declaration) =>
    declaration.children.filter((child) => child.field === "name"),
  );
  const labelled = (cell: Term, column: Node | undefined): Term =>
    column && cell.kind !== "pair" ? term(cell, "pair", "", [key(column, column.text), cell]) : cell;
  const row = (item: Term): Term =>
    item.kind === "pair"
      ? { ...item, parts: [part(item, 0), row(part(item, 1))] }
      : { ...item, parts: item.parts.map((cell, index) => labelled(cell, columns[index])) };
  const items = all(field(node, "body"));
  return term(
    node,
    "list",
    type?.type === "qualified_type" ? type.text : "",
    columns.length > 0 ? items.map(row) : items,
  );
}
