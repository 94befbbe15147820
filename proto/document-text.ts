import { isUtf8 } from "node:buffer";
import { parseJson } from "./json.js";
import { Failure } from "./status.js";

/** A file's text, less what saving or pasting did to it. Every line keeps its number. */
export function documentText(name: string, bytes: Buffer): string {
  const text = decode(name, bytes)
    // A Markdown fence around the whole file.
    .replace(/^(\s*)```\w* *(\n[^]*\n)```\s*$/, "$1$2")
    // No-break spaces from a web page, in the indentation or after a key.
    .replace(/^[ \u00a0]*(-[ \u00a0]+)?("?[\w.-]+"?:[ \u00a0]+)?/gm, (start) => start.replaceAll("\u00a0", " "));
  return withoutJsonComments(text);
}

const STRING_OR_COMMENT = /"(?:[^"\\\n]|\\.)*"?|\/\/.*|\/\*[^]*?(?:\*\/|$)/g;

function withoutJsonComments(text: string): string {
  const uncommented = text.replace(/^[ \t]*\/\/.*/gm, "");
  if (!/^\s*([{[]|\/\*)/.test(uncommented)) return text;
  const blanked = text.replace(STRING_OR_COMMENT, (part) =>
    part.startsWith('"') ? part : part.replace(/[^\n]/g, " "),
  );
  // Between YAML's own braces, a URL or a glob needs no quotes, and holds no comment.
  const isJson = blanked !== text && parseJson(blanked.replace(/,(?=\s*[}\]])/g, "")) !== undefined;
  return isJson ? blanked : uncommented;
}

export function encodingOf([first, second]: Buffer): "utf-8" | "utf-16le" | "utf-16be" {
  if ((first === 0xff && second === 0xfe) || (first !== 0 && second === 0)) return "utf-16le";
  return (first === 0xfe && second === 0xff) || first === 0 ? "utf-16be" : "utf-8";
}

/** Any file's text, or undefined if it is binary. What is neither UTF-8 nor marked as UTF-16 is read as Windows-1252. */
export function textOf(bytes: Buffer): string | undefined {
  const marked = { fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)];
  const text = new TextDecoder(marked ?? (isUtf8(bytes) ? "utf-8" : "windows-1252")).decode(bytes);
  return text.includes("\0") || text.startsWith("%PDF-") ? undefined : text.replaceAll("\r\n", "\n");
}

function decode(name: string, bytes: Buffer): string {
  const encoding = encodingOf(bytes);
  if (encoding === "utf-8" && !isUtf8(bytes)) {
    const line = bytes.toString().split("\ufffd", 1).join().split("\n").length;
    throw new Failure(
      "needs_context",
      `${name}, line ${String(line)}: this is not UTF-8 text. Save the file as UTF-8.`,
    );
  }
  return new TextDecoder(encoding).decode(bytes).replace(/\r\n?/g, "\n");
}
