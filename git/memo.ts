import fs from "node:fs";
import { dirname } from "node:path";
import { ByteReader } from "../proto/streams.js";
import { MemoDocument, type SentTree } from "../proto/memo.js";
import { readHashing } from "./lfs.js";

const KEPT = { digests: 10_000, sent: 8 };
/** A file that changed more lately than this could change again and keep its dates. */
const SETTLED_MS = 2000;

/** A cache in one file, or with no `file` in memory. Losing it costs only time. */
export class Memo {
  private loaded?: MemoDocument;
  private changed = false;

  constructor(private readonly file?: string) {}

  get sent(): SentTree[] {
    return this.document.sent;
  }

  recordSent(sent: SentTree): void {
    if (this.sent[0]?.tree === sent.tree) return;
    this.document.sent = [sent, ...this.sent.filter(({ tree }) => tree !== sent.tree)].slice(0, KEPT.sent);
    this.changed = true;
  }

  async sha256(location: Buffer): Promise<string> {
    const { dev, ino, size, mtimeNs, ctimeNs, ctimeMs } = fs.statSync(location, { bigint: true });
    const key = [dev, ino, size, mtimeNs, ctimeNs].join(" ");
    const known = this.document.digests[key];
    if (known) return known;
    const settled = Date.now() - Number(ctimeMs) > SETTLED_MS;
    const { chunks, digest } = readHashing(location);
    await new ByteReader(chunks).drain();
    if (!settled) return digest();
    this.changed = true;
    return (this.document.digests[key] = digest());
  }

  save(): void {
    if (!this.file || !this.changed) return;
    const digests = Object.fromEntries(Object.entries(this.document.digests).slice(-KEPT.digests));
    const temporary = `${this.file}.${String(process.pid)}`;
    try {
      fs.mkdirSync(dirname(this.file), { recursive: true, mode: 0o700 });
      fs.writeFileSync(temporary, JSON.stringify({ ...this.document, digests }));
      fs.renameSync(temporary, this.file);
    } catch {
      // A home that cannot be written fails no task.
    }
  }

  private get document(): MemoDocument {
    try {
      return (this.loaded ??= MemoDocument.parse(JSON.parse(fs.readFileSync(this.file ?? "", "utf8"))));
    } catch {
      return (this.loaded = { version: 1, digests: {}, sent: [] });
    }
  }
}
