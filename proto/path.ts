import { isUtf8 } from "node:buffer";

// Git allows any bytes in a name, and JSON, PostgreSQL and terminals do not. So an awkward path travels
// in double quotes with octal escapes, which git reads too. Each byte string has exactly one spelling.

const AWKWARD = /[\p{Cc}"\\\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/u;

export function encodePath(bytes: Buffer): string {
  const text = bytes.toString("utf8");
  if (isUtf8(bytes) && !AWKWARD.test(text)) return text;
  const escaped = bytes
    .toString("latin1")
    .replace(/[^ -~]|["\\]/g, (char) => `\\${char.charCodeAt(0).toString(8).padStart(3, "0")}`);
  return `"${escaped}"`;
}

export function decodePath(path: string): Buffer {
  if (!path.startsWith('"')) return Buffer.from(path);
  const latin1 = path
    .slice(1, -1)
    .replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(parseInt(octal, 8)));
  return Buffer.from(latin1, "latin1");
}

/** One character per byte, so that a path can be split, compared and used as a key without losing any. */
export type RawPath = string;

export const toRaw = (path: string): RawPath => decodePath(path).toString("latin1");
export const fromRaw = (raw: RawPath): string => encodePath(Buffer.from(raw, "latin1"));

/** What a file system that ignores case and Unicode normalisation takes the name for. */
export function foldName(name: RawPath): string {
  const bytes = Buffer.from(name, "latin1");
  if (!isUtf8(bytes)) return `\0${name.replace(/[A-Z]/g, (letter) => letter.toLowerCase())}`;
  return bytes
    .toString()
    .replace(/[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]/g, "")
    .toUpperCase()
    .toLowerCase()
    .normalize("NFC");
}

/** True for `.git` under any name that macOS or Windows would open as `.git`. */
export function isGitDirectory(name: RawPath): boolean {
  return /(^|\\)(\.git|git~1)[. ]*($|[\\:])/.test(foldName(name).replace("\0", ""));
}

/** Why a path may never be written to a checkout, whatever the checkout holds. */
export function unsafePathReason(path: RawPath): string | undefined {
  const names = path.split("/");
  if (names.some((name) => name === "" || name === "." || /(^|\\)\.\.($|\\)/.test(name))) {
    return "leaves the repository";
  }
  if (names.some(isGitDirectory)) return "enters .git";
  if (path.length > 4000 || names.some((name) => name.length > 255)) return "is too long for a file system";
  return undefined;
}
