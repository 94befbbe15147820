import { pathMatcher } from "../../../proto/path-matcher.js";
import type { Reach } from "../gates/reach.js";
import { MAX_PARSED_CHARACTERS } from "../limits.js";
import type { Language } from "../paths.js";

// Which files the gates' arguments and the runners' settings pick out as tests.

type Matcher = (path: string) => boolean;

const MAX_MATCHERS = 200;
const MAX_WORD = 200;
const DOT_NAME = /(^|\/)\./;

/** A file must be one that some argument names, and one that some pattern fits, wherever there are such. */
export class Selection {
  private readonly named: Matcher[];
  private readonly patterns: Matcher[];

  constructor({ selectors, testPatterns }: Reach) {
    this.named = matchersOf([...new Set(selectors)]);
    this.patterns = matchersOf([...new Set(testPatterns)].slice(0, MAX_MATCHERS));
  }

  names(path: string): boolean {
    return this.named.some((matches) => matches(path));
  }

  /** Whether what picked out `from` picks out `to` as well. */
  keeps(from: string, to: string): boolean {
    const naming = this.named.filter((matches) => matches(from));
    return (naming.length === 0 || naming.some((matches) => matches(to))) && (!this.fits(from) || this.fits(to));
  }

  /** For a file whose path follows no convention. Linters are given source, so being picked out is not enough. */
  holdsTests(path: string, language: Language, text: string): boolean {
    const declares = DECLARES_TEST[language]?.test(text.slice(0, MAX_PARSED_CHARACTERS)) === true;
    return declares && (this.fits(path) || this.names(path));
  }

  private fits(path: string): boolean {
    return this.patterns.some((matches) => matches(path));
  }
}

/** The other languages' runners cannot be pointed at other names. */
const DECLARES_TEST: Partial<Record<Language, RegExp>> = {
  javascript: /^[ \t]{0,40}(?:describe|it|test)(?:\.\w{1,20})?\(["'`][^\n]{0,200}(?:=>|function)/m,
  python:
    /^class \w{1,100}\([\w.]{0,60}TestCase\)|^(?:async )?def test_\w{1,100}\([^]{0,500}?\n {1,20}(?:assert |with pytest\.)/m,
};

function matchersOf(words: string[]): Matcher[] {
  return words
    .filter((word) => word !== "" && word.length < MAX_WORD)
    .map((word) => {
      // Go spells a folder and all below it as `a/...`.
      const matches = pathMatcher([word.replace(/\/?\.\.\.$/, "")], { broad: false });
      // A shell's wildcards pass over names that start with a dot.
      const skipsDotNames = word.includes("*") && !DOT_NAME.test(word);
      return (path) => matches(path) && !(skipsDotNames && DOT_NAME.test(path));
    });
}
