import { folderOf, hasTestName, languageOf, nameOf } from "../paths.js";
import type { Reaches } from "./compare.js";
import type { Selection } from "./selection.js";

// Whether a runner would find a test that has moved to another file.

const PASSED_OVER =
  /^([._].*|node_modules|vendor|testdata|(__)?fixtures(__)?|build|dist|target|venv|.*(disabled|skip|ignore|manual|legacy|archive|quarantine).*)$/;
const GO_PLATFORM =
  /_(windows|darwin|freebsd|openbsd|netbsd|plan9|solaris|aix|android|ios|js|wasip1|wasm|386|arm|arm64|mips\w{0,4}|ppc64(le)?|riscv64|s390x)_test\.go$/;

/** The convention that a file's name follows. A runner is often set to only one. */
function convention(path: string): string {
  const name = nameOf(path);
  switch (languageOf(path)) {
    case "javascript":
      return /[._-](test|spec|cy)\./.exec(name)?.[1] ?? (hasTestName(path) ? "prefix" : "");
    case "python":
      return name.startsWith("test_")
        ? "test_"
        : name.endsWith("_test.py")
          ? "_test"
          : name.startsWith("test")
            ? "test"
            : "";
    case "go":
      return name.endsWith("_test.go") && !/^[._]/.test(name) ? (GO_PLATFORM.exec(name)?.[0] ?? "test") : "";
    case "java":
      return /^Test|(Tests?|TestCase)\.java$/.test(name) ? "test" : "";
    default:
      return "";
  }
}

/** `orphans` are Rust files that no module declares. */
export function discovery(selection: Selection, orphans: Set<string>): Reaches {
  const answers = new Map<string, boolean>();

  const reaches: Reaches = (from, to) => {
    const language = languageOf(to);
    if (language !== languageOf(from) || orphans.has(to)) return false;
    const [old, now] = [folderOf(from).split("/"), folderOf(to).split("/")];
    if (now.some((name) => !old.includes(name) && name !== "__tests__" && PASSED_OVER.test(name))) return false;
    if (language === "rust") return true;
    if (!selection.keeps(from, to)) return false;
    if (convention(to) !== convention(from) && convention(from) !== "") return false;
    if (language === "java") {
      return to.includes("src/test/java/") || (old[0] === now[0] && !from.includes("src/test/java/"));
    }
    const conventional = convention(to) !== "" && now.some((name) => /^(tests?|__tests__)$/.test(name));
    return selection.names(from) || language === "go" || old[0] === now[0] || conventional;
  };
  return (from, to) => {
    const answer = answers.get(`${from}\0${to}`) ?? reaches(from, to);
    answers.set(`${from}\0${to}`, answer);
    return answer;
  };
}
