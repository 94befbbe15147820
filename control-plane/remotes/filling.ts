import { readExternal, storedLfsFile, storeLfsFile, type External } from "../../git/external.js";
import type { Pointer } from "../../git/lfs.js";
import type { Mirror } from "../../git/mirror.js";
import { formatPack, TREE_MODE } from "../../git/objects.js";
import { Tree } from "../../git/tree.js";
import { fillingPath, type Filling } from "../../git/view.js";
import { withoutUser } from "../../proto/git-url.js";
import { fromRaw, type RawPath } from "../../proto/path.js";
import { EMPTY_TREE } from "../../proto/snapshot.js";
import { messageOf } from "../../proto/status.js";
import { listSome } from "../../proto/text.js";
import type { Services } from "../services.js";
import { isHttp, locate } from "./hosts.js";
import { BATCH_SIZE, LfsServer, type Offer } from "./lfs-server.js";
import { Moved, type Link } from "./link.js";

const MAX_SUBMODULES = 1000;
const MAX_MOVES = 3;
const MAX_NOTES = 20;

/** A tree, the mirror that holds it, and the repository that it came from. */
export interface Source {
  link: Link;
  mirror: Mirror;
  tree: string;
}

/** Builds the `filled` tree of git/view.ts in `store`. What cannot be fetched is left as it is, with a note. */
export async function fill(
  services: Services,
  store: Mirror,
  source: Source,
): Promise<{ filled: string | undefined; notes: string[] }> {
  const filler = new Filler(services, store);
  const found = await filler.fillingsOf(source, "");
  const placed = found.map((each) => ({ ...each, path: fillingPath(each.path, each.replaces) }));
  return { filled: found.length > 0 ? await filler.graft(EMPTY_TREE, placed) : undefined, notes: filler.notes() };
}

class Filler {
  /** Paths, by why they were left out. */
  private readonly missing = new Map<string, string[]>();
  private submodulesLeft = MAX_SUBMODULES;
  private bytesLeft: number;

  constructor(
    private readonly services: Services,
    private readonly store: Mirror,
  ) {
    this.bytesLeft = services.config.forges.lfs_limit_mb * 2 ** 20;
  }

  notes(): string[] {
    const notes = [...this.missing].map(
      ([why, paths]) => `Not fetched, so the sandbox lacks ${listSome(paths)}: ${why}`,
    );
    return notes.length > MAX_NOTES ? [...notes.slice(0, MAX_NOTES), "Others were not fetched either."] : notes;
  }

  async fillingsOf({ link, mirror, tree }: Source, prefix: RawPath): Promise<Filling[]> {
    const external = await readExternal(mirror, tree);
    const found = await this.lfsFiles(link, external, prefix);
    for (const { path, commit, url } of external.submodules) {
      const oid = await this.attempt(prefix + path, () => this.submodule(link, url, commit, `${prefix}${path}/`));
      if (oid) found.push({ path, replaces: commit, entry: { mode: TREE_MODE, oid } });
    }
    return found;
  }

  async graft(onto: string, fillings: Filling[]): Promise<string> {
    if (fillings.length === 0) return onto;
    using objects = this.store.bare.objects();
    const tree = new Tree(objects, onto);
    for (const { path, entry } of fillings) await tree.graft(path, entry);
    const written = tree.write();
    await this.store.bare.addPack([await formatPack(written.objects)]);
    return written.oid;
  }

  /** The submodule's tree, with its own submodules and LFS files filled in. */
  private async submodule(parent: Link, url: string | undefined, commit: string, prefix: RawPath): Promise<string> {
    if (url === undefined) throw new Error(".gitmodules gives it no URL");
    if (this.submodulesLeft-- <= 0) throw new Error(`there are more than ${String(MAX_SUBMODULES)} submodules`);
    const { store } = this;
    const { link, tree } = await this.fetch(parent, resolveAddress(parent.location.address, url), commit);
    if (!tree) throw new Error(`${link.location.address} does not have the commit ${commit}`);
    return this.graft(tree, await this.fillingsOf({ link, mirror: store, tree }, prefix));
  }

  /** The place to which a repository has moved is checked like any other. */
  private async fetch(from: Link, address: string, commit: string, moves = 0): Promise<{ link: Link; tree?: string }> {
    const link = from.towards(locate(this.services, address));
    try {
      return { link, tree: await link.reach((connection) => this.store.fetchCommit(connection, commit)) };
    } catch (error) {
      if (!(error instanceof Moved) || moves === MAX_MOVES) throw error;
      return this.fetch(link, error.to, commit, moves + 1);
    }
  }

  private async lfsFiles(link: Link, { lfsFiles, lfsUrl }: External, prefix: RawPath): Promise<Filling[]> {
    const found: Filling[] = [];
    const smallestFirst = lfsFiles.toSorted((a, b) => a.pointer.size - b.pointer.size);
    let server: LfsServer | undefined;
    for (let start = 0; start < smallestFirst.length; start += BATCH_SIZE) {
      const batch = smallestFirst.slice(start, start + BATCH_SIZE);
      let offers: Promise<Map<string, Offer>> | undefined;
      const download = async (pointer: Pointer): Promise<string> => {
        server ??= this.lfsServer(link, lfsUrl);
        offers ??= server.ask(batch.map((file) => file.pointer));
        const reply = await server.download((await offers).get(pointer.sha256));
        return storeLfsFile(this.store, pointer, reply).finally(() => reply.destroy());
      };
      for (const { path, entry, pointer } of batch) {
        const oid = await this.attempt(prefix + path, async () => {
          if (pointer.size > this.bytesLeft) throw new Error("the LFS files come to more than forges.lfs_limit_mb");
          return storedLfsFile(this.store, pointer) ?? download(pointer);
        });
        if (!oid) continue;
        this.bytesLeft -= pointer.size;
        found.push({ path, replaces: entry.oid, entry: { mode: entry.mode, oid } });
      }
    }
    return found;
  }

  private lfsServer(link: Link, configured: string | undefined): LfsServer {
    const target = configured === undefined ? link : link.towards(locate(this.services, withoutUser(configured)));
    if (!isHttp(target.location.url)) throw new Error("LFS files are fetched only over http or https");
    const own = `${target.location.address.replace(/\.git$/, "")}.git/info/lfs`;
    return new LfsServer(target, configured?.startsWith("http") ? withoutUser(configured).replace(/\/+$/, "") : own);
  }

  private async attempt(path: RawPath, work: () => Promise<string>): Promise<string | undefined> {
    try {
      return await work();
    } catch (error) {
      const why = messageOf(error).replace("\nNext:", " To fetch it:");
      const paths = this.missing.get(why) ?? [];
      paths.push(fromRaw(path));
      this.missing.set(why, paths);
      return undefined;
    }
  }
}

/** As git does it: `../lib` is beside the parent repository, and `./lib` is below it. */
function resolveAddress(parent: string, url: string): string {
  const step = /^\.\.?\//.exec(url)?.[0];
  if (step === undefined) return withoutUser(url);
  const folder = step === "./" ? parent : parent.replace(/\/?[^/:]*$/, "");
  const rest = url.slice(step.length);
  return /^\.\.?\//.test(rest) ? resolveAddress(folder, rest) : `${folder}${folder.endsWith(":") ? "" : "/"}${rest}`;
}
