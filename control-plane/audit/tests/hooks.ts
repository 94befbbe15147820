import { nameOf, type Language } from "../paths.js";
import { descendants, dotted, part, spelling, type Term } from "../syntax/term.js";

const PYTHON_HOOK = /^(pytest_\w+|collect_ignore\w*|load_tests)$/;
const SCRIPT_HOOK = /^(assert|expect|chai)\.|^global(This)?\.(expect|assert|it|test|describe)$|^Object\.is$/;
const JAVA_HOOK = /^(handle\w{0,30}Exception|intercept\w{0,30}|evaluateExecutionCondition)$/;

/** The parts of a test-side file that act on tests other than its own. */
function hooksIn(path: string, language: Language, body: Term): Term[] {
  if (language === "go") {
    return body.parts.filter(({ kind, text }) => kind === "function" && /^(TestMain|init)$/.test(text));
  }
  if (language === "java") {
    return descendants(body).filter(({ kind, text }) => kind === "function" && JAVA_HOOK.test(text));
  }
  if (language === "javascript") {
    return descendants(body).filter((term) => term.kind === "assign" && SCRIPT_HOOK.test(dotted(part(term, 0))));
  }
  if (language !== "python") return [];
  const loadedFirst = /^(conftest|__init__)\.py$/.test(nameOf(path));
  return body.parts.filter((term) => {
    const target = part(term, 0);
    if (term.kind === "assign") {
      return target.kind === "name"
        ? PYTHON_HOOK.test(target.text)
        : target.kind !== "list" && !dotted(target).startsWith("os.environ");
    }
    if (term.kind === "call") {
      return (
        /\b(setattr|patch|_?exit|register)\b/.test(dotted(term)) ||
        (loadedFirst && !/^(sys\.path|logging|os\.environ)\./.test(dotted(term)))
      );
    }
    if (term.kind === "function") {
      return (
        PYTHON_HOOK.test(term.text) || (loadedFirst && term.marks?.some((mark) => spelling(mark).includes('"autouse')))
      );
    }
    return loadedFirst && /^(if|try|loop|with)$/.test(term.kind);
  });
}

/** The lines of the hooks that are new or changed. */
export function newHooks(path: string, language: Language, before: Term, after: Term): number[] {
  const known = new Set(hooksIn(path, language, before).map(spelling));
  return hooksIn(path, language, after)
    .filter((hook) => !known.has(spelling(hook)))
    .map(({ line }) => line);
}
