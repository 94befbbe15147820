import type { TaskView } from "../../proto/task.js";
import { unquote, type DiffFile, type Line } from "./parse.js";

export type Finding = TaskView["findings"][number];

/** With no `line`, it is about the whole file, or about a line that the diff does not show. */
export interface Placed {
  finding: Finding;
  line?: Line;
}

/** A finding about what was removed counts lines in the old file, and only its words say so. */
const OF_REMOVED = /^(no longer|changes or drops) /;

/** The findings that belong to a file, each with its line. */
export function placeFindings({ path, oldPath, lines }: DiffFile, findings: Finding[]): Placed[] {
  const deleted = lines.every(({ after }) => after === undefined);
  return findings.flatMap((finding) => {
    const file = unquote(finding.file);
    if (file !== path && file !== oldPath) return [];
    const side = deleted || file !== path || OF_REMOVED.test(finding.reason) ? "before" : "after";
    return { finding, line: lines.find((line) => line[side] === finding.line) };
  });
}
