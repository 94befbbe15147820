import { createHash, randomUUID } from "node:crypto";
import { mkdirSync, readdirSync, rmSync } from "node:fs";
import { open, rename, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import type { Store } from "../../environments/cache.js";
import { Stop } from "../sandbox.js";

/** The key, the id of the image that it was made on, its own hash, and the format's version. */
const NAME = /^(\w+)\.(\w+)\.(\w+)\.v1\.tgz$/;

/** The id of the node's image, for an environment's id or for itself. */
export function baseOf(id: string): string {
  return id.replace(/\+.*/, "");
}

/**
 * Environments as archives of the worker's folders, in the runner's own. An environment's id is its image's, a plus
 * sign, and the archive's hash. The runner never opens one: only a pod unpacks it, as the worker.
 */
export class Archives implements Store {
  constructor(private readonly folder: string) {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    for (const name of readdirSync(folder)) if (name.endsWith(".part")) rmSync(join(folder, name));
  }

  find(key: string): Promise<string | undefined> {
    return Promise.resolve(this.all().find((archive) => archive.key === key)?.id);
  }

  async measure(key: string): Promise<{ id: string; bytes: number }> {
    const archive = this.all().find((each) => each.key === key);
    if (!archive) throw gone();
    return { id: archive.id, bytes: (await stat(archive.file)).size };
  }

  async remove(key: string): Promise<void> {
    for (const archive of this.all()) if (archive.key === key) await this.discard(archive.file);
  }

  discard(file: string): Promise<void> {
    return rm(file, { force: true });
  }

  /** Undefined for an image with no environment. */
  fileOf(id: string): string | undefined {
    if (baseOf(id) === id) return undefined;
    const file = this.all().find((archive) => archive.id === id)?.file;
    if (file === undefined) throw gone();
    return file;
  }

  /** Nothing is kept unless `produce` resolves. */
  async write(
    key: string,
    image: string,
    produce: (write: (chunk: Buffer) => Promise<void>) => Promise<void>,
  ): Promise<void> {
    const part = join(this.folder, `${randomUUID()}.part`);
    const file = await open(part, "wx", 0o600);
    try {
      const hash = createHash("sha256");
      await produce((chunk) => {
        hash.update(chunk);
        return file.appendFile(chunk);
      });
      await file.sync();
      const name = `${key}.${baseOf(image).replace("sha256:", "")}.${hash.digest("hex")}.v1.tgz`;
      // Two invocations can lock the same dependencies at once, and the first one's may be in use.
      if (!this.all().some((archive) => archive.key === key)) await rename(part, join(this.folder, name));
    } finally {
      await file.close();
      await this.discard(part);
    }
  }

  private all(): { key: string; id: string; file: string }[] {
    return readdirSync(this.folder).flatMap((name) => {
      const [, key, base = "", hash = ""] = NAME.exec(name) ?? [];
      return key === undefined ? [] : [{ key, id: `sha256:${base}+sha256:${hash}`, file: join(this.folder, name) }];
    });
  }
}

function gone(): Stop {
  return new Stop("sandbox_lost", "its environment was removed just now");
}
