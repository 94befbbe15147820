import { Duplex } from "node:stream";
import type { PGlite } from "@electric-sql/pglite";

const TERMINATE = "X".charCodeAt(0);
/** Nothing analyses PGlite's tables, so a plan that was made for a small one would last as it grew. */
const REPLAN_AFTER = 5000;

const ignore = (): void => undefined;

/** Stands in for `pg`'s socket. Through a real one, each of a statement's messages takes a system call and a turn of its own. */
export class Wire extends Duplex {
  private exchanges = 0;

  constructor(private readonly pglite: PGlite) {
    super();
  }

  connect(): void {
    // PGlite has one session, which outlives each connection.
    this.pglite.exec("ROLLBACK; DEALLOCATE ALL").then(() => this.emit("connect"), this.destroy.bind(this));
  }

  // What `pg` asks of a socket, and means nothing here.
  readonly setNoDelay = ignore;
  readonly ref = ignore;
  readonly unref = ignore;

  override _read(): void {
    // Replies are pushed as they are made.
  }

  /** `pg` writes whole messages, and all of a statement's at once. */
  override _writev(writes: { chunk: Buffer }[], done: (error?: Error) => void): void {
    const messages = Buffer.concat(writes.map(({ chunk }) => chunk).filter(([type]) => type !== TERMINATE));
    // A loop of queries must leave timers and sockets their turn.
    setImmediate(() => {
      this.exchange(messages).then(() => {
        done();
      }, done);
    });
  }

  override _final(done: () => void): void {
    this.push(null);
    done();
  }

  private async exchange(messages: Buffer): Promise<void> {
    if (this.destroyed || messages.length === 0) return;
    if (++this.exchanges > REPLAN_AFTER && !this.pglite.isInTransaction()) {
      this.exchanges = 0;
      await this.pglite.exec("DISCARD PLANS");
    }
    const replies: Buffer[] = [];
    await this.pglite.execProtocolRawStream(messages, { onRawData: (data) => replies.push(Buffer.from(data)) });
    this.push(Buffer.concat(replies));
  }
}
