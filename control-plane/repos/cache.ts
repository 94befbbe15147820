import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { BareRepository } from "../../git/bare.js";

const MARKS = "cached";
const USED = "used";

export function cacheFolder(home: string): string {
  return join(home, "cache");
}

/** This replica's bare repositories, with a mark for each pack and whole tree that one holds. */
export class RepositoryCache {
  private readonly folder: string;

  constructor(home: string) {
    this.folder = cacheFolder(home);
  }

  pathOf(id: string): string {
    return join(this.folder, id);
  }

  open(id: string): BareRepository {
    return BareRepository.open(this.pathOf(id));
  }

  has(id: string, name: string): boolean {
    return existsSync(join(this.folder, id, MARKS, name));
  }

  mark(id: string, names: string[]): void {
    const folder = join(this.folder, id, MARKS);
    mkdirSync(folder, { recursive: true });
    for (const name of names) writeFileSync(join(folder, name), "");
  }

  /** A copy from before a clean-up is dropped, or it would vouch for trees that no other replica can rebuild. */
  use(id: string, trimmedAt: Date | null): void {
    const era = trimmedAt ? [`trimmed-${String(trimmedAt.getTime())}`] : [];
    if (era.some((name) => !this.has(id, name))) rmSync(this.pathOf(id), { recursive: true, force: true });
    this.mark(id, [...era, USED]);
  }

  /** The cache's other folders have no marks. */
  list(): string[] {
    const names = existsSync(this.folder) ? readdirSync(this.folder) : [];
    return names.filter((name) => existsSync(join(this.folder, name, MARKS)));
  }

  isIdle(id: string, since: Date): boolean {
    const marks = join(this.folder, id, MARKS);
    return [marks, join(marks, USED)].every((path) => (statSync(path, { throwIfNoEntry: false })?.mtime ?? 0) < since);
  }

  /** Moved aside first, so that whoever comes next finds no half of it. */
  async remove(id: string): Promise<void> {
    BareRepository.close(this.pathOf(id));
    const aside = join(this.folder, `${randomUUID()}.removed`);
    if (existsSync(this.pathOf(id))) renameSync(this.pathOf(id), aside);
    await rm(aside, { recursive: true, force: true });
  }
}
