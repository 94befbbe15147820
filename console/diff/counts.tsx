import type { VNode } from "preact";
import type { FileSummary } from "../../proto/delta.js";
import { number } from "../format.js";

export function LineCounts({ of }: { of: Pick<FileSummary, "added" | "removed">[] }): VNode {
  const sum = (key: "added" | "removed"): string => number(of.reduce((all, file) => all + (file[key] ?? 0), 0));
  return (
    <span class="counts">
      <span class="good">+{sum("added")}</span> <span class="bad">−{sum("removed")}</span>
    </span>
  );
}
