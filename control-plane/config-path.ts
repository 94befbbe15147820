import { homedir } from "node:os";
import { dirname, resolve } from "node:path";

/** A file that the configuration names, which is relative to the configuration's own. */
export function besideConfig(configPath: string, file: string): string {
  return resolve(dirname(configPath), file.replace(/^~(?=\/)/, homedir()));
}
