import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { canonicalJson, sha256 } from "../../proto/hash.js";
import { parseJson } from "../../proto/json.js";
import { onAbort, untilAborted } from "../../proto/signals.js";
import type { Lease } from "../lease.js";

const ABANDONED = new Error("the task that was building the environment ended");

/** The file's date is the image's last use. */
const Entry = z.object({
  version: z.literal(1),
  /** What the image adds to the one that it was made from. */
  bytes: z.number(),
  parent: z.string().optional(),
  notes: z.array(z.string()),
});

export interface Cached {
  id: string;
  /** Absent for an image that is not this cache's to remove. */
  key?: string;
  notes: string[];
}

/** Where the images themselves are. A sandbox's `save` puts one there. */
export interface Store {
  /** The image's id. */
  find(key: string): Promise<string | undefined>;
  /** `bytes` is what the image adds to `parent`, an id. */
  measure(key: string, parent: string): Promise<{ id: string; bytes: number }>;
  remove(key: string): Promise<void>;
}

/** A runner's environments: each built once, and removed by last use when together they pass the budget. */
export class ImageCache {
  private readonly building = new Map<string, Promise<unknown>>();
  private readonly users = new Map<Lease, Set<string>>();
  private evicting = Promise.resolve();

  constructor(
    private readonly store: Store,
    private readonly instance: string,
    private readonly folder: string,
    private readonly budgetMb: number,
  ) {
    mkdirSync(folder, { recursive: true });
  }

  /** `recipe` must hold all that decides the image's content, but for `parent`. */
  keyOf(parent: Cached, recipe: unknown): string {
    return sha256(canonicalJson([this.instance, parent.id, recipe])).slice(0, 32);
  }

  /** The image stays until the lease ends. `build` must save it, and returns what to tell each task that uses it. */
  async ensure(
    lease: Lease,
    parent: Cached,
    recipe: unknown,
    build: (key: string) => Promise<string[]>,
  ): Promise<Cached> {
    const key = this.keyOf(parent, recipe);
    this.hold(lease, key);
    for (;;) {
      const found = await this.find(key);
      const other = this.building.get(key);
      if (found) return found;
      if (!other) break;
      lease.log.add("note", "Waiting for the environment, which another task is building.");
      // Its failure would be ours too, unless it was that task that ended.
      await untilAborted(other, lease.signal).catch((error: unknown) => {
        if (lease.signal.aborted || error !== ABANDONED) throw error;
      });
    }
    const done = (async () => {
      try {
        return (await this.find(key)) ?? (await this.add(parent, key, await build(key)));
      } catch (error) {
        throw lease.signal.aborted ? ABANDONED : error;
      } finally {
        this.building.delete(key);
      }
    })();
    this.building.set(key, done);
    return done;
  }

  /** Takes in an image that has just been saved as `key`. */
  async add(parent: Cached, key: string, notes: string[]): Promise<Cached> {
    const { id, bytes } = await this.store.measure(key, parent.id);
    const entry: z.infer<typeof Entry> = { version: 1, bytes, parent: parent.key, notes };
    writeFileSync(join(this.folder, key), JSON.stringify(entry));
    void this.evictInTurn(this.budgetMb * 2 ** 20);
    return { id, key, notes };
  }

  /** Removes every image that no lease holds. */
  clear(): Promise<void> {
    return this.evictInTurn(-1);
  }

  hold(lease: Lease, key: string): void {
    const held = this.users.get(lease);
    this.users.set(lease, (held ?? new Set<string>()).add(key));
    if (!held) onAbort([lease.signal], () => this.users.delete(lease));
  }

  private async find(key: string): Promise<Cached | undefined> {
    await this.evicting;
    const entry = this.read(key);
    const id = entry && (await this.store.find(key));
    if (!entry || id === undefined) return undefined;
    utimesSync(join(this.folder, key), new Date(), new Date());
    return { id, key, notes: entry.notes };
  }

  private read(key: string): (z.infer<typeof Entry> & { key: string; used: number }) | undefined {
    const file = join(this.folder, key);
    const stats = statSync(file, { throwIfNoEntry: false });
    const entry = stats && Entry.safeParse(parseJson(readFileSync(file, "utf8"))).data;
    return entry && { ...entry, key, used: stats.mtimeMs };
  }

  private evictInTurn(budgetBytes: number): Promise<void> {
    // What cannot be removed now is tried again after the next build.
    return (this.evicting = this.evicting.then(() => this.evict(budgetBytes)).catch(() => undefined));
  }

  private async evict(budgetBytes: number): Promise<void> {
    let entries = readdirSync(this.folder)
      .flatMap((key) => this.read(key) ?? [])
      .sort((a, b) => a.used - b.used);
    const stuck = new Set<string>();
    while (entries.reduce((sum, { bytes }) => sum + bytes, 0) > budgetBytes) {
      const needed = new Set([
        ...stuck,
        ...entries.map(({ parent }) => parent),
        ...[...this.users.values()].flatMap((keys) => [...keys]),
      ]);
      const oldest = entries.find(({ key }) => !needed.has(key));
      if (!oldest) return;
      if (await this.remove(oldest.key)) entries = entries.filter((entry) => entry !== oldest);
      else stuck.add(oldest.key);
    }
  }

  private async remove(key: string): Promise<boolean> {
    try {
      await this.store.remove(key);
    } catch {
      return false;
    }
    rmSync(join(this.folder, key), { force: true });
    return true;
  }
}
