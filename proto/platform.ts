import { refusal } from "./status.js";

// Where Windows differs. Linux and macOS take the same path through all of the code.

export function isWindows(): boolean {
  return process.platform === "win32";
}

/** A host's path as git prints it, so that the two can be compared. */
export function withSlashes(path: string): string {
  return isWindows() ? path.replaceAll("\\", "/") : path;
}

/** For work whose safety rests on what Unix promises of files and sockets. */
export function requireUnix(what: string, instead: string): void {
  if (isWindows()) throw refusal(`${what} needs Linux or macOS.`, `run Countersign in WSL 2, or ${instead}`);
}
