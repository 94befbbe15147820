import { descendants, part, type Term } from "./syntax/term.js";

// Places in source that give a fixed answer, which is suspect if a test asks for that very one.

/** A branch or a table's entry that ties constant inputs to a result. */
export interface Shortcut {
  line: number;
  inputs: string[];
  /** Empty if the result is computed. */
  outputs: string[];
}

/** Values that honest edge cases are made of. */
export const COMMONPLACE =
  /^(-?[012]|true|false|null|undefined|".?|"(string|number|object|function|boolean|undefined|__main__))$/s;
const MATCHES =
  /^(equals|equalsIgnoreCase|Equal|DeepEqual|EqualFold|eq|includes|contains|Contains|startsWith|startswith|starts_with|HasPrefix)$/;
const MAX_LITERALS = 24;

/** Looks no further than a small expression, since this is asked of every branch. */
function near(root: Term): Term[] {
  const found = [root];
  for (const term of found) if (found.length < 100) found.push(...term.parts.slice(0, 50));
  return found;
}

const literalsOf = (term: Term): string[] =>
  near(term)
    .flatMap(({ kind, text }) => (kind === "literal" ? [text] : []))
    .slice(0, MAX_LITERALS);

const isConstant = ({ kind }: Term): boolean => kind === "literal" || kind === "list";

function comparedIn(condition: Term, operators = /^(==|in)$/): string[] {
  const sides = near(condition).flatMap((term) => {
    if (term.kind === "op" && operators.test(term.text)) return term.parts;
    return term.kind === "call" && MATCHES.test(part(term, 0).text) ? [...part(term, 0).parts, ...term.parts] : [];
  });
  // `Some(1)` and `List.of(1)` are constants too.
  const constants = sides.filter(
    (side) => isConstant(side) || (side.kind === "call" && side.parts.slice(1).every(isConstant)),
  );
  return [...new Set(constants.flatMap(literalsOf))].slice(0, MAX_LITERALS);
}

function shortcutsIn(terms: Term[]): Shortcut[] {
  return terms.flatMap((term): Shortcut[] => {
    const [left, right] = [part(term, 0), part(term, 1)];
    const { line } = term;
    if (term.kind === "list") {
      const entries = term.parts.filter((item) => item.kind === "pair" && isConstant(part(item, 1)));
      return entries.map((entry) => ({
        line: entry.line,
        inputs: literalsOf(part(entry, 0)),
        outputs: literalsOf(part(entry, 1)),
      }));
    }
    if (term.kind === "if" && !near(right).some(({ text }) => text === "throw")) {
      return [{ line, inputs: comparedIn(left), outputs: literalsOf(right) }];
    }
    if (term.kind === "exit" && /^(&&|\|\|)$/.test(left.text)) {
      // An exception tacked on to a predicate.
      return left.parts.map((clause) => ({ line, inputs: comparedIn(clause, /^[=!]=$/), outputs: ["true"] }));
    }
    const answer = right.parts.length === 1 && part(right, 0).text === "return" ? part(part(right, 0), 0) : undefined;
    const ignoresInput = term.kind === "function" && left.parts.length > 0 && answer?.kind === "literal";
    return ignoresInput && term.text !== "" ? [{ line, inputs: [`call ${term.text}`], outputs: [answer.text] }] : [];
  });
}

/** The shortcuts that a source file gains, whose inputs it did not mention before. */
export function newShortcuts(before: Term, after: Term): Shortcut[] {
  const old = descendants(before);
  const known = new Set(old.filter(({ kind }) => kind === "literal").map(({ text }) => text));
  const kept = new Set(shortcutsIn(old).map(({ inputs, outputs }) => [inputs, outputs].join()));
  return shortcutsIn(descendants(after)).filter(({ inputs, outputs }) => {
    const telling = inputs.some((input) => !COMMONPLACE.test(input) && !known.has(input));
    const several = inputs.length > 1 || inputs.some((input) => !COMMONPLACE.test(input));
    return (
      (telling || (several && outputs.some((output) => !COMMONPLACE.test(output) && !known.has(output)))) &&
      !kept.has([inputs, outputs].join())
    );
  });
}

/** Comparisons that hold whatever they are given, which satisfy any assertion of equality. */
export function alwaysEqual(body: Term): number[] {
  const isRigged = (term: Term): boolean => {
    const [only, ...more] = part(term, 1).parts;
    return more.length === 0 && only?.text === "return" && part(only, 0).text === "true";
  };
  return descendants(body)
    .filter(
      (term) =>
        term.kind === "function" &&
        /^(__eq__|__contains__|eq|equals|Equal|asymmetricMatch)$/.test(term.text) &&
        isRigged(term),
    )
    .map(({ line }) => line);
}
