import { createHash } from "node:crypto";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { createDeflate } from "node:zlib";
import type { Bytes } from "../proto/streams.js";
import type { Checkout } from "./checkout.js";
import type { Git } from "./git.js";
import { formatPack, type GitObject } from "./objects.js";
import { Reach } from "./reach.js";

const SETTINGS = { "index.sparse": "false", "core.looseCompression": "0", "maintenance.auto": "false" };

// Ctrl-C must not leave copies of the user's files behind.
const inUse = new Set<Scratch>();
process.on("exit", () => {
  for (const scratch of inUse) scratch[Symbol.dispose]();
});

/** A temporary index and object folder, so that git can work on a checkout and leave the user's own untouched. */
export class Scratch implements Disposable {
  private readonly folder = fs.mkdtempSync(join(tmpdir(), "countersign-"));
  private readonly objects = join(this.folder, "objects");
  private names = 0;
  readonly index = join(this.folder, "index");
  /** Sees the scratch objects as well as the repository's. */
  readonly git: Git;

  constructor(readonly checkout: Checkout) {
    inUse.add(this);
    fs.mkdirSync(join(this.objects, "info"), { recursive: true });
    this.borrow(checkout);
    this.git = checkout.git.with({ GIT_INDEX_FILE: this.index, GIT_OBJECT_DIRECTORY: this.objects }, SETTINGS);
  }

  /** Makes another repository's objects readable. */
  borrow({ objects }: Checkout): void {
    fs.appendFileSync(join(this.objects, "info/alternates"), `"${objects.replace(/["\\]/g, "\\$&")}"\n`);
  }

  /** A path that nothing has yet. */
  newPath(): string {
    return join(this.folder, String(this.names++));
  }

  /**
   * Git with an empty index, in an empty working tree, and with no variable that points into the real one. It takes
   * attributes from that index, and a program that it starts finds none of the checkout's files.
   */
  apart({ git, root, gitDirectory, commonDirectory }: Checkout = this.checkout): { git: Git; folder: string } {
    const folder = this.newPath();
    fs.mkdirSync(folder);
    const variables = {
      ...new Reach(root, commonDirectory).variablesWithout(),
      GIT_DIR: gitDirectory,
      GIT_WORK_TREE: folder,
      GIT_INDEX_FILE: this.newPath(),
      GIT_OBJECT_DIRECTORY: this.objects,
    };
    return { git: git.in(folder).with(variables, { ...SETTINGS, "core.sparseCheckout": "false" }), folder };
  }

  async store(objects: GitObject[]): Promise<void> {
    if (objects.length > 0) await this.git.bytes(["index-pack", "--stdin"], await formatPack(objects));
  }

  /** Stores a blob of any size without holding it in memory, and without a process for each. Returns its id. */
  async storeBlob(size: number, content: Bytes): Promise<string> {
    const header = Buffer.from(`blob ${String(size)}\0`);
    const hash = createHash("sha1").update(header);
    async function* object(): AsyncGenerator<Buffer> {
      yield header;
      for await (const chunk of content) {
        hash.update(chunk);
        yield chunk;
      }
    }
    const temporary = this.newPath();
    await pipeline(object, createDeflate({ level: 0, chunkSize: 2 ** 18 }), fs.createWriteStream(temporary));
    const oid = hash.digest("hex");
    fs.mkdirSync(join(this.objects, oid.slice(0, 2)), { recursive: true });
    fs.renameSync(temporary, join(this.objects, oid.slice(0, 2), oid.slice(2)));
    return oid;
  }

  readonly [Symbol.dispose] = (): void => {
    inUse.delete(this);
    fs.rmSync(this.folder, { recursive: true, force: true, maxRetries: 3 });
  };
}
