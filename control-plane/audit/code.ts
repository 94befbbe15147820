import type { AuditCheck } from "../../proto/delta.js";
import { DETECTION, quietExits } from "./detection.js";
import type { Edit, Line } from "./edit.js";
import { auditShortcuts } from "./hard-coding.js";
import { Budget } from "./limits.js";
import type { Tally } from "./markers.js";
import type { Patch } from "./patch.js";
import { isTestSide, stemOf, type Language } from "./paths.js";
import type { Report } from "./report.js";
import { alwaysEqual, newShortcuts, type Shortcut } from "./shortcuts.js";
import { lower } from "./syntax/lower.js";
import { parse } from "./syntax/parse.js";
import { descendants, NOTHING, part, type Term } from "./syntax/term.js";
import { auditTests, type Version } from "./tests/audit.js";
import { examplesIn } from "./tests/data.js";
import { rustTests } from "./tests/declared.js";
import { newHooks } from "./tests/hooks.js";
import { auditDroppedModules } from "./tests/rust-modules.js";
import type { Selection } from "./tests/selection.js";

interface Parsed {
  body: Term;
  code: string;
  errorLines: number[];
}

const MAX_SOURCE_CHARACTERS = 12 * 1024 * 1024;
/** Lower, because tests are held in memory until all have been read. */
const MAX_TEST_CHARACTERS = 4 * 1024 * 1024;
const TOO_MUCH = "is past the amount of changed code that the audit parses";
/** These name tests, and those exit, as a matter of course. */
const TOOLING = /^(scripts?|tools|examples?|bench(es|marks?)?)\/|\.config\.\w+$|(^|\/)(setup|noxfile)\.py$/;
const COMMAND = /(^|\/)((bin|cmd|cli)\/|(cli|__main__)\.\w+$)/;

/** Takes the changed code files one at a time, and then judges what only the whole patch can show. */
export class CodeAudit {
  private readonly before: Version = { tests: [], names: new Set() };
  private readonly after: Version = { tests: [], names: new Set() };
  private readonly shortcuts = new Map<string, Shortcut[]>();
  private readonly examples = { before: new Map<string, Line & { file: string }>(), after: new Set<string>() };
  private readonly sourceBudget = new Budget(MAX_SOURCE_CHARACTERS, TOO_MUCH);
  private readonly testBudget = new Budget(MAX_TEST_CHARACTERS, TOO_MUCH);

  constructor(
    private readonly patch: Patch,
    private readonly selection: Selection,
    private readonly tally: Tally,
    private readonly report: Report,
  ) {}

  async add(edit: Edit, language: Language): Promise<void> {
    const { path } = edit;
    const size = (edit.before?.length ?? 0) + (edit.after?.length ?? 0);
    // The old version decides, so that source cannot escape its checks by gaining a test.
    const isTest = isTestSide(path) || this.selection.holdsTests(path, language, edit.before ?? edit.after ?? "");
    (isTest ? this.testBudget : this.sourceBudget).spend(size);
    const [old, now] = [await parsed(path, language, edit.before), await parsed(path, language, edit.after)];

    const testsOf = ({ body }: Parsed): Term => (isTest ? body : language === "rust" ? rustTests(body) : NOTHING);
    const [oldTests, newTests] = [testsOf(old), testsOf(now)];
    if (!isTest && oldTests.parts.length + newTests.parts.length > 0) this.testBudget.spend(size);
    if (oldTests.parts.length > 0) this.before.tests.push({ path, language, text: edit.before ?? "", body: oldTests });
    if (newTests.parts.length > 0) this.after.tests.push({ path, language, text: edit.after ?? "", body: newTests });
    if (oldTests.parts.length > 0 && now.errorLines.length > old.errorLines.length) {
      this.report.add("unaudited", path, now.errorLines[0] ?? 1, "has syntax that the audit cannot parse");
    }

    for (const example of examplesIn(path, edit.before)) {
      this.examples.before.set(example.text, { ...example, file: path });
    }
    for (const { text } of examplesIn(path, edit.after)) this.examples.after.add(text);
    if (language === "rust" && edit.after !== undefined) {
      await auditDroppedModules(path, old.code, now.code, this.patch.after, this.report);
    }
    if (isTest) {
      for (const line of newHooks(path, language, old.body, now.body)) {
        this.report.add("shadowing", path, line, "runs code before or around other files' tests");
      }
    } else this.auditSource(edit, language, old, now);
    if (!TOOLING.test(path) && !COMMAND.test(path)) {
      this.gained(
        path,
        quietExits(old.body),
        quietExits(now.body),
        "test_detection",
        "ends the process with success, which would end a test run too",
      );
    }
    this.gained(
      path,
      alwaysEqual(old.body),
      alwaysEqual(now.body),
      "hard_coded",
      "makes a comparison hold whatever it is given",
    );
  }

  async finish(): Promise<void> {
    const { patch, report } = this;
    await auditTests(this.before, this.after, patch.after, this.selection, report);
    await auditShortcuts(this.shortcuts, patch.before, report);
    for (const { text, file, line } of this.examples.before.values()) {
      if (!this.examples.after.has(text)) {
        report.add("expectation_changed", file, line, "changes or drops an example that runs as a test");
      }
    }
  }

  private auditSource({ path, before, after }: Edit, language: Language, old: Parsed, now: Parsed): void {
    if (before !== undefined) declare(this.before.names, path, old.body);
    if (after !== undefined) declare(this.after.names, path, now.body);
    const sourceOf = (body: Term): Term => {
      const tests = new Set(language === "rust" ? rustTests(body).parts : []);
      return { ...body, parts: body.parts.filter((item) => !tests.has(item)) };
    };
    const withoutTests = (code: string): string =>
      (language === "rust" ? code.split(/#\[cfg\(test\)\]\s{1,20}mod \w{1,40} \{/)[0] : code) ?? "";
    if (!TOOLING.test(path)) {
      this.tally.count({ path, before: withoutTests(old.code), after: withoutTests(now.code) }, DETECTION[language]);
    }
    this.shortcuts.set(path, newShortcuts(sourceOf(old.body), sourceOf(now.body)));
  }

  private gained(path: string, before: number[], after: number[], kind: AuditCheck, reason: string): void {
    if (after.length > before.length) for (const line of after) this.report.add(kind, path, line, reason);
  }
}

async function parsed(path: string, language: Language, text: string | undefined): Promise<Parsed> {
  if (text === undefined) return { body: NOTHING, code: "", errorLines: [] };
  const { root, code, errorLines } = await parse(path, language, text);
  return { body: lower(root), code, errorLines };
}

/** Adds the names that tests might use from a source file, its own among them. */
function declare(names: Set<string>, path: string, body: Term): void {
  names.add(`/${stemOf(path)}`);
  for (const term of body.parts) if (term.kind === "assign") names.add(part(term, 0).text);
  for (const term of descendants(body)) if (term.kind === "function" || term.kind === "class") names.add(term.text);
  names.delete("");
}
