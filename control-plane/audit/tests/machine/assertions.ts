import type { Language } from "../../paths.js";
import { stringOf, truthOf, VOID, type Chain, type Value, type Values } from "../values.js";

/** What an assertion claims, whichever library spells it. */
export interface Claim {
  id: number;
  /** The computed values that it is about. */
  subjects: number[];
  /** How it compares them. A claim with the same form and subject but another id expects another value. */
  form: string;
  /** A claim may be replaced by an equal one that is as strict, and a vague one by any that affirms its subject. */
  strictness: "vague" | "loose" | "strict";
  /** It equates its subject with something that is not false, null or empty. */
  affirms?: boolean;
  /** A bound or a tolerance, which the id leaves out. It may shrink. */
  slack?: number;
}

const LIBRARY = /^(expect|assert|should|verify|require|Assert|Assertions)$/;
const CHECKER = /^_?([aA]ssert|[eE]xpect|check|verify|must|ensure)([A-Z_]|$)/;
const NOT_A_CHECK =
  /^(Parallel|Helper|Cleanup|Setenv|TempDir|Chdir|Logf?|diagnostic|log|after|before|teardown|end|mock|timeout|extend)$/;
/** Assertions imported from anywhere else are not taken to mean what their names say. */
const KNOWN_ORIGIN =
  /^(assert|test|vitest|chai|expect|@jest\/globals|@playwright\/test|bun:test|pytest|unittest|numpy|org\.(junit|assertj|hamcrest|testng|mockito)|github\.com\/stretchr)\b/;

const EQUAL =
  /^(toBe|toEqual|toStrictEqual|(deep)?(strict)?equals?|eql?|is|assert_?(dict|list|array|tuple|set)?eq(uals?)?|assertIs|isEqualTo)$/i;
const UNEQUAL = /^(not(deep)?(strict)?equal|assertNotEquals?|assertIsNot|assert_ne|isNotEqualTo)$/i;
const TRUE = /^(assert|ok|toBeTruthy|(assert|is)?True)$/i;
const FALSE = /^(toBeFalsy|(assert|is)?False)$/i;
const NULL = /^(toBeNull|assertIsNone|assertNull|isNull|Nil|NoError)$/;
const ORDER = /^(?:toBe|assert|is)?(Less|Greater)(?:Than)?((?:Or)?Equal(?:To)?)?$/;
const NEAR = /^(toBeCloseTo|assertAlmostEqual|assertEquals|InDelta|InEpsilon)$/;
const VAGUE = /^(toBeDefined|assertIsNotNone|assertNotNull|isNotNull|NotNil)$/;

/** `t` is the handle that a Go or JavaScript runner passes to a test. */
export const isHandle = (value: Value): boolean => value.chain?.names.length === 1 && value.chain.names[0] === "t";

export function isAssertion({ names, args, origin, global }: Chain, language: Language): boolean {
  const last = names.at(-1) ?? "";
  if (global || names.slice(0, 2).some((name) => NOT_A_CHECK.test(name))) return false;
  if (names[0] === "t" || (language === "go" && args.some(isHandle))) return true;
  return (
    names.some((name) => LIBRARY.test(name) || name === "assertThat") ||
    CHECKER.test(last) ||
    /^assert\b/.test(origin ?? "")
  );
}

export function claimOf(values: Values, chain: Chain, language: Language): Claim {
  const { names, origin = "" } = chain;
  const last = names.at(-1) ?? "";
  const args = withoutMessage(
    chain.args.filter((arg) => !isHandle(arg)),
    language,
  );
  const [left = VOID, right = VOID] = args;
  const subjects = args.filter(isComputed).map(({ id }) => id);
  if (origin !== "" && !KNOWN_ORIGIN.test(origin)) {
    return { id: values.id(`${origin} ${names.join(".")}`, args), subjects, form: origin + last, strictness: "strict" };
  }

  const plain = names
    .slice(0, -1)
    .every((name) => LIBRARY.test(name) || /^(t|to|be|deep|strict|not|assertThat)$/.test(name) || name === origin);
  const holds = (value: Value): Claim => claimThat(values, names.includes("not") ? values.not(value) : value);
  // Java's third argument is a tolerance; everyone else's is a message.
  const binary = args.length === 2 || (args.length > 2 && language !== "java");
  if (plain && binary && EQUAL.test(last)) {
    const claim = holds(values.op("==", [left, right]));
    const lax =
      last === "toEqual" || (/^(equal|deepEqual)$/.test(last) && origin === "assert" && !names.includes("strict"));
    return lax ? { ...claim, strictness: "loose" } : claim;
  }
  if (plain && binary && UNEQUAL.test(last)) return holds(values.op("!=", [left, right]));
  if (plain && (TRUE.test(last) || (names.length === 1 && last === origin))) return holds(left);
  if (plain && FALSE.test(last)) return holds(values.not(left));
  if (plain && NULL.test(last)) return holds(values.op("==", [left, values.literal("null")]));
  const order = ORDER.exec(last);
  if (plain && order) {
    return holds(values.op(`${order[1] === "Less" ? "<" : ">"}${order[2] ? "=" : ""}`, [left, right]));
  }
  const tolerance = Number(args[2]?.literal ?? (last === "toBeCloseTo" ? 2 : NaN));
  if (plain && NEAR.test(last) && !names.includes("not") && !Number.isNaN(tolerance)) {
    const slack = /CloseTo|Almost/.test(last) ? -tolerance : tolerance;
    return { id: values.id(last, [left, right]), subjects, form: last, strictness: "strict", slack };
  }
  if (plain && last === "assertIn") return holds(values.op("in", [left, right]));
  const form = names.filter((name) => name !== origin && !LIBRARY.test(name)).join(".");
  return { id: values.id(form, args), subjects, form, strictness: plain && VAGUE.test(last) ? "vague" : "strict" };
}

export function claimThat(values: Values, condition: Value): Claim {
  const negated = condition.op?.name === "!" ? condition.op.operands[0] : undefined;
  const { op } = negated ?? condition;
  const subjects = (op?.operands ?? [negated ?? condition]).filter(isComputed).map(({ id }) => id);
  const form = `${negated ? "!" : ""}${op?.name ?? ""}`;
  const [low, high] = (op?.operands ?? []).map(({ literal }) => Number(literal));
  if (/^!?<=?$/.test(form) && subjects.length === 1 && !(Number.isNaN(low) && Number.isNaN(high))) {
    const isUpper = Number.isNaN(low);
    const slack = (isUpper ? Number(high) : -Number(low)) * (negated ? -1 : 1);
    const id = values.id(
      `${form} ${String(isUpper)}`,
      subjects.map((subject) => ({ id: subject })),
    );
    return { id, subjects, form, strictness: "strict", slack };
  }
  const affirms = form === "==" && op?.operands.every((operand) => truthOf(operand) !== false);
  return { id: values.id("holds", [condition]), subjects, form, affirms, strictness: form === "" ? "vague" : "strict" };
}

const isComputed = ({ literal, items }: Value): boolean => literal === undefined && !items;

function withoutMessage(args: Value[], language: Language): Value[] {
  const isText = (value: Value | undefined): boolean =>
    stringOf(value) !== undefined || value?.op?.name === "+" || value?.closure !== undefined;
  if (language !== "java" || args.length !== 3) return args.filter(({ pair }) => stringOf(pair?.[0]) !== "msg");
  return isText(args[2]) && !(args[1]?.literal && isText(args[0])) && !args[2]?.closure
    ? args.slice(0, 2)
    : isText(args[0])
      ? args.slice(1)
      : args;
}
