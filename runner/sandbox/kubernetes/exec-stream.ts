import { once } from "node:events";
import { Writable, type Duplex } from "node:stream";
import { createWebSocketStream, WebSocket, type ClientOptions } from "ws";
import * as z from "zod";
import { parseJson } from "../../../proto/json.js";
import type { Output } from "../sandbox.js";

/** The first version in which input can end while output goes on. It came with Kubernetes 1.30. */
const PROTOCOL = "v5.channel.k8s.io";
/** The first byte of each message. */
const CHANNEL = { stdin: 0, stdout: 1, stderr: 2, status: 3, close: 255 };
const MAX_MESSAGE_BYTES = 256 * 1024;
/** Load balancers cut a connection that has been quiet for a minute. */
const KEEP_ALIVE_MS = 20_000;

const Status = z.object({
  message: z.string().optional(),
  details: z.object({ causes: z.array(z.object({ reason: z.string().optional(), message: z.string() })) }).optional(),
});

/** One exec. The client library's own has no back-pressure in either direction. */
export class ExecStream {
  readonly stdin: Writable;
  private readonly messages: Duplex;
  private status = "";

  private constructor(private readonly socket: WebSocket) {
    this.messages = createWebSocketStream(socket, { readableObjectMode: true }).on("error", () => undefined);
    const keepAlive = setInterval(() => {
      // A ping to a server that has finished resets the connection, and output that is still unread would be lost.
      if (socket.readyState === WebSocket.OPEN && !socket.isPaused) socket.ping();
    }, KEEP_ALIVE_MS);
    socket.on("close", () => {
      clearInterval(keepAlive);
    });
    const send = (chunk: Buffer, done: (error?: Error | null) => void): void => {
      const message = Buffer.concat([Buffer.of(CHANNEL.stdin), chunk.subarray(0, MAX_MESSAGE_BYTES)]);
      socket.send(message, (error) => {
        if (error || chunk.length <= MAX_MESSAGE_BYTES) done(error);
        else send(chunk.subarray(MAX_MESSAGE_BYTES), done);
      });
    };
    this.stdin = new Writable({
      write: (chunk: Buffer, _, done) => {
        send(chunk, done);
      },
      final: (done) => {
        socket.send(Buffer.of(CHANNEL.close, CHANNEL.stdin), done);
      },
    }).on("error", () => undefined);
  }

  static async open(url: string, options: ClientOptions): Promise<ExecStream> {
    const socket = new WebSocket(url, PROTOCOL, { ...options, perMessageDeflate: false });
    const stream = new ExecStream(socket);
    await once(socket, "open");
    return stream;
  }

  async *output(): Output {
    for await (const message of this.messages as AsyncIterable<Buffer>) {
      const data = message.subarray(1);
      if (data.length === 0) continue;
      if (message[0] === CHANNEL.stdout) yield ["stdout", data];
      else if (message[0] === CHANNEL.stderr) yield ["stderr", data];
      else if (message[0] === CHANNEL.status) {
        this.status = data.toString();
        return;
      }
    }
  }

  /** Once the output has ended. Throws unless the runtime gave a status other than 0: pod.sh says why. */
  exitCode(): number {
    const status = Status.safeParse(parseJson(this.status)).data;
    const code = Number(status?.details?.causes.find(({ reason }) => reason === "ExitCode")?.message);
    if (code > 0) return code;
    throw new Error(status?.message ?? "its connection broke");
  }

  close(): void {
    this.socket.terminate();
    this.stdin.destroy();
    this.messages.destroy();
  }
}
