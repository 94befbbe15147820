import { isMap, isScalar, visit, type Document } from "yaml";

// What people get wrong in YAML and JSON, in words that say how to put it right.

export interface Mistake {
  offset: number;
  message: string;
}

const BACKSLASH = "between double quotes a backslash starts an escape; in a path, write / in its place";
/** As in "src\", whose last quote closes nothing. The parser notices only later. */
const ESCAPED_QUOTE = /(?<=[\s[,:])"[^\s"]*[^\s"\\]\\"[ \t]*(?:[,\]}]|$)/m;

const BY_CODE: Partial<Record<string, string>> = {
  BAD_DQ_ESCAPE: BACKSLASH,
  BLOCK_AS_IMPLICIT_KEY: "a value that holds a colon and a space needs quotes",
  TAB_AS_INDENT: "this line is indented with a tab; use spaces",
  TAG_RESOLVE_FAILED: "a value that starts with ! needs quotes",
};

export function explainSyntax(text: string, { offset, code, message }: Mistake & { code: string }): Mistake {
  const unclosed = text.search(ESCAPED_QUOTE);
  if (unclosed >= 0 && unclosed <= offset) return { offset: unclosed, message: BACKSLASH };
  const line = text.slice(text.lastIndexOf("\n", offset - 1) + 1, offset + 1);
  const reserved = /^\s*(?:- +|[\w-]+: +)+([*@`%])/.exec(line)?.[1];
  return {
    offset,
    message: reserved ? `a value that starts with ${reserved} needs quotes` : (BY_CODE[code] ?? message),
  };
}

/** YAML reads these without complaint, but not as their writer meant them. */
export function findTrap(document: Document, text: string): Mistake | undefined {
  let trap: Mistake | undefined;
  visit(document, {
    Node(_, node) {
      const [offset = 0, end = 0] = node.range ?? [];
      if (isScalar(node) && node.type === "PLAIN" && /^ #\d/.test(text.slice(end, end + 3))) {
        trap ??= { offset, message: "a # after a space starts a comment; put the value in quotes to keep it" };
      }
      // `{ usd: 1,000 }` is one dollar, and a key with no value.
      const pairs = isMap(node) && node.flow ? node.items : [];
      const cut = pairs.find((pair, at) => isScalar(pair.value) && pairs[at + 1]?.value === null)?.value;
      if (isScalar(cut) && cut.type === "PLAIN" && cut.source) {
        const message = `between { and }, a comma ends the value at "${cut.source}"; put text in quotes, and a list in [ and ]`;
        trap ??= { offset: cut.range?.[0] ?? offset, message };
      }
    },
  });
  return trap;
}
