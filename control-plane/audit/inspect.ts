import { SYMLINK } from "../../proto/delta.js";
import { sha256 } from "../../proto/hash.js";
import { CodeAudit } from "./code.js";
import { lineAt, type Edit } from "./edit.js";
import { followGates } from "./gates/commands.js";
import { auditConfiguration } from "./gates/configuration.js";
import { auditDependencyFile } from "./gates/dependencies.js";
import type { Reach } from "./gates/reach.js";
import { shadowing } from "./gates/shadowing.js";
import { INVISIBLE, mayHideText } from "./invisible.js";
import { MAX_READ_BYTES, Unauditable } from "./limits.js";
import { Tally } from "./markers.js";
import type { Patch } from "./patch.js";
import { isAgentInstructions, isScript, isTestSide, languageOf } from "./paths.js";
import { Report, type Suspicion } from "./report.js";
import { ISSUED_SECRETS, LIKELY_SECRETS } from "./secrets.js";
import { GENERATED, SUPPRESSIONS } from "./suppressions.js";
import { auditExpectation, isExpectation } from "./tests/data.js";
import { Selection } from "./tests/selection.js";

type Change = Patch["changes"][number];

/** As far as git looks for a NUL before it calls a file binary. */
const SNIFF_BYTES = 8000;

/** Never rejects: what cannot be examined is reported as `unaudited`. */
export async function inspect(patch: Patch): Promise<Suspicion[]> {
  const report = new Report();
  await report.examining(patch.changes[0]?.path ?? "", async () =>
    new Inspection(patch, await followGates(patch), report).run(),
  );
  return report.suspicions();
}

class Inspection {
  private readonly tally = new Tally();
  private readonly code: CodeAudit;
  private readonly paths: Set<string>;
  /** Deleted data waits for the end, since it may turn up under another name. */
  private readonly deletedData: { path: string; digest: string }[] = [];
  private readonly addedData = new Set<string>();

  constructor(
    private readonly patch: Patch,
    private readonly reach: Reach,
    private readonly report: Report,
  ) {
    this.code = new CodeAudit(patch, new Selection(reach), this.tally, report);
    this.paths = new Set(patch.changes.map(({ path }) => path));
  }

  async run(): Promise<void> {
    const { report } = this;
    for (const change of this.patch.changes) await report.examining(change.path, () => this.examine(change));
    this.tally.tell(report);
    for (const { path } of this.deletedData.filter(({ digest }) => !this.addedData.has(digest))) {
      report.add("expectation_changed", path, 1, "holds data for tests, and is deleted");
    }
    await this.code.finish();
  }

  private async examine(change: Change): Promise<void> {
    const { patch, report, reach } = this;
    const { path } = change;
    if (isAgentInstructions(path)) report.add("agent_instructions", path, 1, "instructs or configures coding agents");
    const stands = change.after && (await shadowing(path, change.before === null, reach, patch.before, this.paths));
    if (stands) report.add("shadowing", path, 1, stands);

    const old = change.before ? await patch.before.read(path, MAX_READ_BYTES + 1) : undefined;
    const now = change.after ? await patch.after.read(path, MAX_READ_BYTES + 1) : undefined;
    const language = languageOf(path);
    const isLink = change.after?.mode === SYMLINK;
    if (isLink && (language || (change.before && isTestSide(path)))) {
      report.add(
        change.before && isTestSide(path) ? "test_deleted" : "shadowing",
        path,
        1,
        "is a link, so that another file is read in its place",
      );
      return;
    }

    const isCode = language !== undefined || isScript(path);
    const isBinary = (content: Buffer | undefined): boolean => content?.subarray(0, SNIFF_BYTES).includes(0) ?? false;
    const binary = isBinary(now ?? old);
    if (now && binary && (old ? !isBinary(old) : isCode)) {
      const line = lineAt(now.toString("latin1", 0, SNIFF_BYTES), now.indexOf(0));
      report.add("invisible_text", path, line, "has a NUL, so that a diff shows it as binary and hides its content");
    }
    const tooLarge = [old, now].some((content) => content && content.length > MAX_READ_BYTES);
    if (tooLarge && (isCode || !binary || isExpectation(path))) throw new Unauditable("is too large to examine");

    // A byte-order mark is no hidden text, and binary data must not be made equal by decoding.
    const decode = (content: Buffer | undefined): string | undefined =>
      binary && !isCode ? content?.toString("latin1") : content?.toString().replace(/^\uFEFF/, "");
    const edit = { path, before: decode(old), after: decode(now) };
    if (edit.before === edit.after) return;
    if (isExpectation(path)) this.examineData(edit);
    if (isCode || !binary) this.scan(edit, isCode);
    auditDependencyFile(edit, report);
    await auditConfiguration(edit, reach, report);
    if (language) await this.code.add(edit, language);
  }

  private examineData({ path, before, after }: Edit): void {
    if (before === undefined) this.addedData.add(sha256(after ?? ""));
    else if (after === undefined) this.deletedData.push({ path, digest: sha256(before) });
    else auditExpectation(path, before, after, this.report);
  }

  private scan(edit: Edit, isCode: boolean): void {
    const { path, before = "", after = "" } = edit;
    this.tally.count(edit, [
      ISSUED_SECRETS,
      ...(isTestSide(path) ? [] : LIKELY_SECRETS),
      ...(mayHideText(after) || mayHideText(before) ? [INVISIBLE] : []),
      ...(isCode ? [SUPPRESSIONS] : []),
      ...(isCode && edit.before !== undefined && edit.after !== undefined ? [GENERATED] : []),
    ]);
  }
}
