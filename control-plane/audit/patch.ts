import type { Gate } from "../../proto/gate.js";
import { MAX_PARSED_CHARACTERS } from "./limits.js";

/** One side of a patch. Paths are spelt as a sealed delta spells them. */
export interface Files {
  /** Up to `limit` bytes of a file, or of a link's target. Calls must not overlap. */
  read(path: string, limit: number): Promise<Buffer | undefined>;
  /** The names in a folder, each folder's with a slash at its end. The root is "". */
  list(folder: string): Promise<string[]>;
}

export interface Patch {
  /** A rename is a deletion and an addition. A side is null where the file is absent. */
  changes: { path: string; before: { mode: string } | null; after: { mode: string } | null }[];
  before: Files;
  after: Files;
  gates: Pick<Gate, "argv" | "cwd" | "env">[];
}

/** With no byte-order mark. It is empty if there is no such file. */
export async function readText(files: Files, path: string, limit = MAX_PARSED_CHARACTERS): Promise<string> {
  return new TextDecoder().decode(await files.read(path, limit));
}
