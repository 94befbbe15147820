import { posix } from "node:path";
import picomatch from "picomatch";
import type { Gate } from "../../proto/gate.js";
import { encodePath } from "../../proto/path.js";
import { pathMatcher } from "../../proto/path-matcher.js";
import { messageOf } from "../../proto/status.js";
import { clip, plain } from "../../proto/text.js";
import type { TestCase } from "./test-case.js";

const MB = 2 ** 20;
const LIMITS = { reportMb: 16, totalMb: 64, tests: 100_000, readingMs: 30_000 };
const STDOUT = "(standard output)";
const OPENING = /<testsuites?[\s>]/;

/** The JUnit reports of one run of one gate. */
export class Reports {
  readonly tests: TestCase[] = [];
  readonly named: boolean;
  /** True once there is a report, readable or not. */
  found = false;
  private readonly covers: (path: string) => boolean;
  private unreadable?: string;
  private readonly spent = { bytes: 0, ms: 0 };
  /** Standard output from its first report on, or until then just enough to see a tag that two chunks share. */
  private printed = "";
  private printing = false;

  constructor(private readonly gate: Pick<Gate, "cwd" | "junit">) {
    this.named = typeof gate.junit === "string";
    const pattern = typeof gate.junit === "string" ? gate.junit : ".";
    // With the slash, `reports/*` covers the folders that it matches too.
    const plainly = pathMatcher([pattern, posix.join(pattern, "/")], { broad: false });
    // Unlike other globs, this one may have groups, such as `@(unit|e2e)`. Only backtracking can match those.
    const grouped = pattern.includes("(") ? picomatch([pattern, posix.join(pattern, "**")], { dot: true }) : undefined;
    this.covers = (path) => plainly(encodePath(Buffer.from(path))) || grouped?.(path) === true;
  }

  /** Where the observer is to look, as `workspace.sh changed` takes it. */
  search(): string[] {
    const { junit } = this.gate;
    if (junit === false) return [];
    const bytes = String(LIMITS.reportMb * MB + 1);
    if (junit === undefined) return [bytes, "", ""];
    // A folder of reports holds other files too, so there only those that look like one count.
    const name = /(^|\/)\**$/.test(junit) ? "" : posix.basename(junit).replace(/\{.*\}/, "*");
    return [bytes, junit.replace(/[^/]*([*?[{].*)?$/s, ""), name];
  }

  async addFile(found: string, content: Buffer): Promise<void> {
    const path = posix.normalize(found);
    if (!this.covers(path)) return;
    await this.add(path, content.toString(), content.length);
  }

  addOutput(text: string): void {
    if (this.gate.junit !== undefined || this.printed.length > LIMITS.reportMb * MB) return;
    this.printed += text;
    if (this.printing) return;
    const start = this.printed.search(OPENING);
    this.printing = start >= 0;
    this.printed = this.printed.slice(this.printing ? start : -"<testsuites".length);
  }

  /** One command may print several reports, among other text. */
  async endOutput(): Promise<void> {
    const { printed } = this;
    this.printed = "";
    if (printed.length > LIMITS.reportMb * MB) return this.add(STDOUT, printed, printed.length);
    for (const piece of printed.split(/(?<=<\/testsuites>)/)) {
      const [start, closing] = [piece.search(OPENING), piece.lastIndexOf("</testsuite")];
      if (start < 0 || closing < start) continue;
      await this.add(STDOUT, piece.slice(start, piece.indexOf(">", closing) + 1), piece.length);
    }
  }

  /** Why the tests may be fewer than those that ran. */
  problem(): string | undefined {
    const absent = this.named && !this.found;
    return absent ? `it wrote no JUnit report at ${String(this.gate.junit)}` : this.unreadable;
  }

  private async add(path: string, xml: string, bytes: number): Promise<void> {
    this.found = true;
    // Most gates write no report, and need not wait for the parser to load.
    const { parseReport } = await import("./parse.js");
    const started = performance.now();
    try {
      this.spent.bytes += bytes;
      if (bytes > LIMITS.reportMb * MB) throw new Error(`it is over ${String(LIMITS.reportMb)} MB`);
      if (this.spent.bytes > LIMITS.totalMb * MB) throw new Error(`the reports are over ${String(LIMITS.totalMb)} MB`);
      if (this.spent.ms > LIMITS.readingMs) throw new Error("the reports take too long to read");
      for (const test of parseReport(xml, { path, cwd: this.gate.cwd })) {
        if (this.tests.length >= LIMITS.tests) throw new Error(`there are over ${String(LIMITS.tests)} tests`);
        this.tests.push(test);
      }
    } catch (error) {
      const [name, cause] = [path, messageOf(error)].map((text) => clip(plain(text).replace(/\s+/g, " "), 200));
      this.unreadable ??= `its JUnit report ${String(name)} cannot be read: ${String(cause)}`;
    }
    this.spent.ms += performance.now() - started;
  }
}
