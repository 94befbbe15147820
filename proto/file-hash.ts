import { readFileSync } from "node:fs";
import { sha256 } from "./hash.js";

/** `absent` for a file that cannot be read. Whatever needs its contents will say why. */
export function fileHash(path: string): string {
  try {
    return sha256(readFileSync(path));
  } catch {
    return "absent";
  }
}
