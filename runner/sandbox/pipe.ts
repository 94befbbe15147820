import { createServer, type ServerHttp2Session } from "node:http2";
import { Duplex, Readable, type Writable } from "node:stream";
import type { Output, PipeHandler, Role } from "./sandbox.js";

const PING_MS = 10_000;
const MISSED_PINGS = 9;
/** A model call is buffered whole, so a worker gets few. An installer keeps many connections open. */
const MAX_STREAMS = { sandbox: 16, setup: 512 };

/** The runner's end of a sandbox's only way out: HTTP/2 over the container's standard input and output. */
export class Pipe {
  readonly handlers = new Map<string | undefined, PipeHandler | undefined>();
  /** Resolves once the shim is listening. */
  readonly ready: Promise<void>;
  private session?: ServerHttp2Session;
  private readonly pinger: NodeJS.Timeout;
  private stderr = "";

  constructor(
    private readonly socket: Writable,
    private readonly output: Output,
    role: Role,
    onBroken: (cause: string) => void,
  ) {
    const broken = (cause: string): void => {
      onBroken(this.stderr.trim() || cause);
    };
    const server = createServer({
      maxSessionMemory: role === "setup" ? 256 : 10,
      settings: { maxConcurrentStreams: MAX_STREAMS[role] },
    });
    server.on("session", (session) => {
      this.session = session;
      session.on("close", () => {
        broken("its container ended");
      });
    });
    this.ready = new Promise((resolve) => {
      server.on("stream", (stream, headers) => {
        // Each open stream emits an error when the pipe closes, and its handler learns of that from `close`.
        stream.on("error", () => undefined);
        if (headers[":path"] === "/ready") resolve();
        // The caller has already hung up, and answering would throw.
        if (stream.destroyed || stream.closed) return;
        const handler = this.handlers.get(headers[":path"]);
        if (handler) handler(stream, headers);
        else stream.resume().respond({ ":status": headers[":path"] === "/ready" ? 204 : 403 }, { endStream: true });
      });
    });
    const duplex = Duplex.from({
      readable: Readable.from(this.stdout(broken), { objectMode: false }),
      writable: socket,
    });
    duplex.on("error", () => {
      broken("its container ended");
    });
    server.emit("connection", duplex);

    // Stray bytes stall a session without any error. The shim needs the pings too, to know that we are here.
    let missed = 0;
    this.pinger = setInterval(() => {
      if (++missed > MISSED_PINGS) broken("its shim stopped answering");
      else if (this.session?.destroyed === false) this.session.ping((error) => (missed = error ? missed : 0));
    }, PING_MS);
  }

  close(): void {
    clearInterval(this.pinger);
    this.session?.destroy();
    this.socket.destroy();
  }

  private async *stdout(broken: (cause: string) => void): AsyncGenerator<Buffer> {
    for await (const [stream, chunk] of this.output) {
      if (stream === "stdout") yield chunk;
      else this.stderr = (this.stderr + chunk.toString()).slice(-1000);
    }
    broken("its container ended");
    // Node crashes if a session writes, even its goodbye, to a stream that it has begun to shut down for having ended.
    this.session?.destroy();
  }
}
