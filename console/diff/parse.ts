import { parsePatch, type StructuredPatch, type StructuredPatchHunk } from "diff";

export interface Line {
  /** A `remark` is git's own: where a hunk starts, or that a file ends with no newline. */
  kind: "added" | "removed" | "same" | "remark";
  text: string;
  before?: number;
  after?: number;
}

export interface DiffFile {
  path: string;
  /** If it was renamed. */
  oldPath?: string;
  /** All that changed besides its lines. */
  notes: string[];
  binary: boolean;
  lines: Line[];
  added: number;
  removed: number;
}

const MODES: Partial<Record<string, string>> = { 100644: "plain file", 100755: "executable", 120000: "symbolic link" };

/** Undoes the quoting with which the API spells an awkward path. */
export function unquote(path: string): string {
  if (!path.startsWith('"')) return path;
  const bytes = path.slice(1, -1).match(/\\[0-7]{3}|./gs) ?? [];
  const values = bytes.map((each) => (each.length > 1 ? parseInt(each.slice(1), 8) : each.charCodeAt(0)));
  return new TextDecoder("utf-8", { ignoreBOM: true }).decode(Uint8Array.from(values));
}

/** Git's patch has every changed file, also those with no line to show. */
export function parseDiff(patch: string): DiffFile[] {
  if (patch === "") return [];
  // The library would trim a name that ends with a space. The `diff --git` line has the names too.
  return parsePatch(patch.replace(/(\nindex [^\n]*\n)--- [^\n]*\n\+\+\+ [^\n]*\n/g, "$1")).map((file) => {
    const lines = file.hunks.flatMap(linesOf);
    const total = (kind: Line["kind"]): number => lines.filter((line) => line.kind === kind).length;
    return {
      path: nameOf(file.isDelete ? file.oldFileName : file.newFileName),
      oldPath: file.isRename ? nameOf(file.oldFileName) : undefined,
      notes: notesOn(file),
      binary: file.isBinary ?? false,
      lines,
      added: total("added"),
      removed: total("removed"),
    };
  });
}

function nameOf(name = ""): string {
  return name.slice("a/".length);
}

function notesOn({ isCreate, isDelete, isRename, isBinary, oldFileName, oldMode, newMode }: StructuredPatch): string[] {
  const describe = (mode: string): string => MODES[mode] ?? `mode ${mode}`;
  const only = newMode ?? oldMode;
  return [
    isCreate && "added",
    isDelete && "deleted",
    isRename && `renamed from ${nameOf(oldFileName)}`,
    isBinary && "binary",
    oldMode && newMode ? `${describe(oldMode)} → ${describe(newMode)}` : only && only !== "100644" && describe(only),
  ].filter((note) => typeof note === "string");
}

function linesOf({ oldStart, newStart, oldLines, newLines, lines }: StructuredPatchHunk): Line[] {
  const range = (start: number, length: number): string => `${String(length ? start : start - 1)},${String(length)}`;
  let [before, after] = [oldStart, newStart];
  return [
    { kind: "remark", text: `@@ -${range(oldStart, oldLines)} +${range(newStart, newLines)} @@` },
    ...lines.map((line): Line => {
      const text = line.slice(1).replace(/\r$/, "␍");
      if (line.startsWith("+")) return { kind: "added", text, after: after++ };
      if (line.startsWith("-")) return { kind: "removed", text, before: before++ };
      return line.startsWith("\\")
        ? { kind: "remark", text: line }
        : { kind: "same", text, before: before++, after: after++ };
    }),
  ];
}
