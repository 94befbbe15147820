import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { Mirror, type RemoteRefs } from "../../git/mirror.js";
import { Failure } from "../../proto/status.js";
import { Turns } from "../../proto/turns.js";
import type { Link } from "./link.js";
import type { Remote } from "./registry.js";

export interface Fetched extends RemoteRefs {
  mirror: Mirror;
  defaultBranch: string;
}

/** This replica's copies of registered repositories. They are a cache: whatever is deleted is fetched again. */
export class Mirrors {
  private readonly folder: string;
  private readonly opened = new Map<string, { mirror: Mirror; turns: Turns }>();

  constructor(home: string) {
    this.folder = join(home, "cache", "mirrors");
  }

  /** Asks the remote for its refs, and fetches nothing. */
  async list(link: Link): Promise<RemoteRefs> {
    const refs = await link.reach((connection) => this.open("empty").mirror.listRemote(connection));
    if (/^[0-9a-f]{64}/.test(refs.listing)) {
      throw new Failure("needs_context", `${link.location.address} uses sha256 objects; only SHA-1 is supported.`);
    }
    return refs;
  }

  /** The repository's branches and tags as they are now, with their history. */
  async fetch({ id, link }: Remote): Promise<Fetched> {
    const refs = await this.list(link);
    const { defaultBranch } = refs;
    if (defaultBranch === undefined) {
      throw new Failure(
        "needs_context",
        `${link.location.address} has no default branch: it is empty, or its HEAD names a branch that does not exist.\nNext: push a first commit to it, or set its default branch`,
      );
    }
    return this.inTurn(join(id, "history"), async (mirror) => {
      if (!(await mirror.matches(refs))) await link.reach((connection) => mirror.fetchAll(connection));
      return { ...refs, defaultBranch, mirror };
    });
  }

  /** Submodules and LFS files are kept apart, so that none of their commits can pass for the repository's own. */
  withFillings<T>({ id }: Remote, work: (mirror: Mirror) => Promise<T>): Promise<T> {
    return this.inTurn(join(id, "fillings"), work);
  }

  remove(id: string): void {
    rmSync(join(this.folder, id), { recursive: true, force: true, maxRetries: 3 });
  }

  /** Two fetches into one repository would fail on each other's locks. */
  private inTurn<T>(name: string, work: (mirror: Mirror) => Promise<T>): Promise<T> {
    const { mirror, turns } = this.open(name);
    return turns.take(() => work(mirror));
  }

  private open(name: string): { mirror: Mirror; turns: Turns } {
    const folder = join(this.folder, name);
    const kept = existsSync(folder) ? this.opened.get(name) : undefined;
    const entry = kept ?? { mirror: new Mirror(folder), turns: new Turns() };
    this.opened.set(name, entry);
    return entry;
  }
}
