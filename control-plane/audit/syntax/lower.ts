import { callable, container } from "./definitions.js";
import {
  call,
  composite,
  constant,
  list,
  member,
  name,
  number,
  other,
  pair,
  shorthand,
  sole,
  string,
  unary,
} from "./expressions.js";
import { lowerImport } from "./imports.js";
import { field, ofType, operands, term } from "./nodes.js";
import type { Node } from "./parse.js";
import { arms, assign, attempt, block, branch, loop, managed } from "./statements.js";
import { NOTHING, type Term } from "./term.js";

// From the five grammars' nodes to terms. What has no rule here is kept whole as an `op`, and so is still compared.
// The longer rules are in the files beside this one, and call back into it for a node's children.

type Rule = (node: Node) => Term;

export function lower(node: Node | undefined): Term {
  return node ? (RULES.get(node.type) ?? other)(node) : NOTHING;
}

export const all = (node: Node | undefined): Term[] => operands(node).map(lower);
export const at = (node: Node, ...names: string[]): Term => lower(field(node, ...names));
export const first: Rule = (node) => lower(operands(node)[0]);

const exit =
  (how: string): Rule =>
  (node) =>
    term(node, "exit", how, [first(node)]);

const GROUPS: [string, Rule][] = [
  [
    "program module source_file block statement_block statement_list class_body declaration_list constructor_body " +
      "lexical_declaration variable_declaration var_declaration var_spec_list const_declaration export_statement " +
      "expression_statement else_clause finally_clause resource_specification",
    block,
  ],
  [
    "local_variable_declaration field_declaration",
    (node) => term(node, "block", "", ofType(node, "variable_declarator").map(lower)),
  ],
  [
    "string template_string interpreted_string_literal raw_string_literal string_literal char_literal character_literal rune_literal",
    string,
  ],
  [
    "number integer float int_literal float_literal integer_literal decimal_integer_literal decimal_floating_point_literal",
    number,
  ],
  ["true false null none nil undefined null_literal boolean_literal", constant],
  ["regex", (node) => term(node, "literal", node.text)],
  [
    "parenthesized_expression non_null_expression as_expression satisfies_expression literal_element reference_expression reference_pattern decorator attribute_item generic_type generic_function",
    first,
  ],
  ["expression_list pattern_list", sole],
  ["match_pattern case_pattern switch_label", (node) => (operands(node).length > 0 ? sole(node) : name(node))],
  ["unary_expression unary_operator", unary],
  ["await await_expression", (node) => (node.named ? term(node, "op", "await", all(node)) : name(node))],
  [
    "array object list tuple set dictionary array_expression tuple_expression array_initializer literal_value element_value_array_initializer array_pattern object_pattern tuple_pattern list_pattern field_initializer_list",
    list,
  ],
  ["array_creation_expression", (node) => (field(node, "value") ? at(node, "value") : other(node))],
  ["composite_literal", composite],
  ["struct_expression", (node) => ({ ...at(node, "body"), text: field(node, "name")?.text ?? "" })],
  ["pair pair_pattern keyword_argument keyed_element element_value_pair field_initializer", pair],
  ["shorthand_property_identifier shorthand_property_identifier_pattern", shorthand],
  [
    "member_expression selector_expression field_expression field_access",
    (node) => member(node, field(node, "object", "operand", "value"), field(node, "property", "field")?.text ?? ""),
  ],
  // Python's `a.b`, and Rust's `#[a(b)]`.
  [
    "attribute",
    (node) =>
      field(node, "object")
        ? member(node, field(node, "object"), field(node, "attribute")?.text ?? "")
        : call(node, first(node)),
  ],
  // A Rust module's path changes when a test moves, and a type's does not.
  [
    "scoped_identifier",
    (node) => {
      const path = field(node, "path");
      return member(
        node,
        /^[A-Z]/.test((field(path, "name") ?? path)?.text ?? "") ? path : undefined,
        field(node, "name")?.text ?? "",
      );
    },
  ],
  [
    "call call_expression new_expression object_creation_expression",
    (node) => call(node, at(node, "function", "constructor", "type")),
  ],
  ["method_invocation", (node) => call(node, member(node, field(node, "object"), field(node, "name")?.text ?? ""))],
  ["annotation marker_annotation", (node) => call(node, at(node, "name"))],
  ["macro_invocation", (node) => term(node, "call", "", [first(node), ...ofType(node, "token_tree").map(lower)])],
  ["macro_definition", (node) => term(node, "assign", "let", [at(node, "name"), other(node)])],
  ["inner_attribute_item", (node) => term(node, "op", "mark", all(node))],
  ["assert_statement", (node) => term(node, "call", "", [term(node, "name", "assert"), first(node)])],
  ["try_expression", (node) => term(node, "call", "", [term(node, "member", "unwrap", all(node))])],
  [
    "arrow_function function_expression function_declaration generator_function generator_function_declaration method_definition function_definition lambda func_literal method_declaration function_item closure_expression lambda_expression",
    callable,
  ],
  ["class_declaration class_definition mod_item impl_item", container],
  [
    "decorated_definition",
    (node) => {
      const definition = at(node, "definition");
      return { ...definition, marks: [...ofType(node, "decorator").map(lower), ...(definition.marks ?? [])] };
    },
  ],
  [
    "variable_declarator assignment_expression augmented_assignment_expression assignment augmented_assignment compound_assignment_expr assignment_pattern short_var_declaration assignment_statement var_spec const_spec let_declaration let_condition const_item static_item resource",
    assign,
  ],
  ["delete_statement", (node) => term(node, "assign", "let", [first(node), term(node, "literal", "null")])],
  ["if_statement if_expression elif_clause ternary_expression", branch],
  [
    "conditional_expression",
    (node) => {
      const [then = NOTHING, test = NOTHING, otherwise = NOTHING] = all(node);
      return term(node, "if", "", [test, then, otherwise]);
    },
  ],
  ["switch_statement switch_expression expression_switch_statement match_expression match_statement", arms],
  ["for_statement for_in_statement for_expression enhanced_for_statement while_statement while_expression", loop],
  ["try_statement try_with_resources_statement", attempt],
  ["with_statement", managed],
  ["return_statement return_expression", exit("return")],
  ["yield", exit("yield")],
  ["throw_statement raise_statement", exit("throw")],
  ["break_statement break_expression", exit("break")],
  ["continue_statement continue_expression", exit("continue")],
  ["import_statement import_from_statement import_declaration", lowerImport],
  [
    "pass_statement use_declaration package_clause package_declaration type_alias_declaration interface_declaration",
    () => NOTHING,
  ],
];

const RULES = new Map(GROUPS.flatMap(([types, rule]) => types.split(" ").map((type) => [type, rule] as const)));
