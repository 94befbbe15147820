import { visible } from "../../proto/text.js";
import { paint } from "../output.js";

/** Hidden characters are spelt out, so that a patch cannot paint over itself. */
export function renderPatch(patch: Buffer): string {
  let inHunk = false;
  const lines = patch.toString().replace(/\n$/, "").split("\n");
  return lines
    .map((line) => {
      inHunk = line.startsWith("@@") || (inHunk && !line.startsWith("diff "));
      const text = line.replace(/\r$/, "␍");
      if (!inHunk) return paint("bold", text);
      return line.startsWith(" ")
        ? visible(text)
        : paint(line.startsWith("+") ? "green" : line.startsWith("-") ? "red" : "cyan", text);
    })
    .join("\n");
}
