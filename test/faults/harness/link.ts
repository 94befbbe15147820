// The network between two parts: a relay on loopback that can be cut.
import { once } from "node:events";
import { connect, createServer, type NetConnectOpts, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

export class Link {
  port: number;
  /** While it is set, each NATS message arrives a second time, as many milliseconds later as it says. */
  echo?: () => number;
  /** While it is set, a connection is stranded as soon as it sends something that matches. */
  strandsOn?: RegExp;
  /** How many messages it has delivered twice. */
  echoes = 0;
  private readonly sockets = new Set<Socket>();
  private readonly stranded = new WeakSet<Socket>();
  private outage?: Promise<void>;
  private readonly server = createServer({ allowHalfOpen: true, noDelay: true }, (near) => void this.join(near));

  /** `target` is asked at each connection, so it can share them out as a load balancer does. */
  constructor(
    private readonly target: () => NetConnectOpts,
    private readonly protocol?: "nats",
  ) {}

  async open() {
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    this.port = (this.server.address() as { port: number }).port;
    return this;
  }

  /** Nothing passes and nobody is told, as when packets are dropped. Returns the function that mends it. */
  cut() {
    let mend;
    this.outage = new Promise((resolve) => (mend = resolve));
    return () => {
      this.outage = undefined;
      mend();
    };
  }

  /** Its connections carry nothing ever again, as when a firewall forgets them. New ones work. */
  strand() {
    for (const socket of this.sockets) this.stranded.add(socket);
  }

  /** Breaks each connection, and loses what it had not delivered. */
  reset() {
    for (const socket of this.sockets) socket.destroy();
  }

  close() {
    this.server.close();
    this.reset();
  }

  private async join(near: Socket) {
    const far = connect({ ...this.target(), allowHalfOpen: true, noDelay: true });
    for (const socket of [near, far]) {
      this.sockets.add(socket.on("error", () => {}).on("close", () => this.sockets.delete(socket)));
    }
    await Promise.all([this.carry(near, far), this.carry(far, near, this.protocol === "nats")]);
    for (const socket of [near, far]) socket.destroySoon();
  }

  private async carry(from: Socket, to: Socket, framed = false) {
    const chunks = from.iterator({ destroyOnReturn: false });
    try {
      for await (const chunk of framed ? natsFrames(chunks) : chunks) {
        await this.outage;
        if (!framed && this.strandsOn?.test(chunk.toString("latin1"))) this.stranded.add(from).add(to);
        if (this.stranded.has(from)) continue;
        if (framed && this.echo && isMessage(chunk)) void this.repeat(chunk, to);
        await new Promise((resolve, reject) => to.write(chunk, (error) => (error ? reject(error) : resolve(0))));
      }
      await this.outage;
      to.end();
    } catch {
      await this.outage;
      for (const socket of [from, to]) socket.destroy();
    }
  }

  private async repeat(frame: Buffer, to: Socket) {
    await sleep(this.echo());
    await this.outage;
    if (!to.writable) return;
    to.write(frame);
    this.echoes += 1;
  }
}

const isMessage = (frame: Buffer) => /^H?MSG /.test(frame.toString("latin1", 0, 5));

/** What a NATS server sends: a line, which for a message ends with the length of what follows. */
async function* natsFrames(chunks: AsyncIterable<Buffer>) {
  let rest = Buffer.alloc(0);
  for await (const chunk of chunks) {
    rest = Buffer.concat([rest, chunk]);
    for (let end; (end = rest.indexOf("\r\n")) >= 0;) {
      const body = isMessage(rest) ? Number(rest.toString("latin1", 0, end).split(" ").at(-1)) + 2 : 0;
      if (rest.length < end + 2 + body) break;
      yield rest.subarray(0, end + 2 + body);
      rest = rest.subarray(end + 2 + body);
    }
  }
}
