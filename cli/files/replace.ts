import fs from "node:fs";
import { dirname } from "node:path";
import { Failure, messageOf } from "../../proto/status.js";

/** A link stays a link, as in a folder of dotfiles, and the file keeps its owner and permissions. */
export function replaceFile(path: string, content: string | Buffer): void {
  const stats = fs.statSync(path, { throwIfNoEntry: false });
  const target = stats ? fs.realpathSync(path) : path;
  const temporary = `${target}.${String(process.pid)}.new`;
  try {
    if (stats) fs.accessSync(target, fs.constants.W_OK);
    fs.mkdirSync(dirname(target), { recursive: true });
    fs.writeFileSync(temporary, content, { mode: 0o600, flush: true });
    if (stats) {
      // Only root can give a file away, and anyone else only to a group of their own.
      const root = process.getuid?.() === 0;
      if (root || process.getgroups?.().includes(stats.gid)) fs.chownSync(temporary, root ? stats.uid : -1, stats.gid);
      fs.chmodSync(temporary, stats.mode);
    }
    fs.renameSync(temporary, target);
  } catch (error) {
    if (fs.existsSync(temporary)) fs.rmSync(temporary);
    throw new Failure("needs_context", `Cannot write ${path}, which is unchanged: ${messageOf(error)}.`);
  }
}
