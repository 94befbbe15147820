import { setTimeout as sleep } from "node:timers/promises";
import { AckPolicy, createInbox, ErrorCode, nanos, RetentionPolicy, type Msg, type NatsConnection } from "nats";
import { ENGINE_PATIENCE_SECONDS, RunnerHealth } from "../health.js";
import { parseJson } from "../json.js";
import { codeOf, Failure, messageOf } from "../status.js";
import type { Bus, RequestHandler } from "./bus.js";
import { RunnerReply, WorkNotice, type RequestEnvelope, type Signal } from "./messages.js";
import { INBOX, NEXT_SUBJECT, REQUEST_SUBJECT, ROLL_CALL_SUBJECT, signalSubject, WORK_SUBJECT } from "./nats-access.js";
import { connectToNats, KeyRefused, type Connection, type NatsTerms } from "./nats-connection.js";

export const WORK_STREAM = "COUNTERSIGN_WORK";
const QUEUE = "control-plane";
/** Busy runners claim with no announcement, and what is still queued is announced again. */
const NOTICE_MS = 10_000;
const PULL_MS = 2000;
const REPLY_MS = 5000;
/** Making a stream waits for the disk. */
const CREATE_MS = 20_000;
const CONSUMER = "runners";
/** Nobody knows how many runners there are, so a roll call stays open this long. */
const ROLL_CALL_MS = 1500;

export class NatsBus implements Bus {
  private forQueue?: Promise<NatsConnection>;

  private constructor(
    private readonly nats: NatsConnection,
    private readonly hasKey: boolean,
    private readonly connectAgain: () => Promise<Connection>,
  ) {}

  /** It is signed in with a runner's own key, and has only a runner's permissions. NATS may ask for that at any reconnection. */
  private get restricted(): boolean {
    return this.hasKey && this.nats.info?.auth_required === true;
  }

  static async connect(address: string, terms: NatsTerms = {}): Promise<NatsBus> {
    const { nats, hasKey } = await connectToNats(address, terms);
    return new NatsBus(nats, hasKey, () => connectToNats(address, terms));
  }

  /** For the control plane. Safe to repeat. */
  async createQueue(timeout = CREATE_MS): Promise<void> {
    const manager = await (await this.queue()).jetstreamManager({ timeout }).catch((error: unknown) => {
      const next = "Start it with --jetstream. If its disk has been full, restart it.";
      throw new Failure("transport_error", `NATS has no JetStream (${messageOf(error)}). ${next}`);
    });
    const stream = {
      name: WORK_STREAM,
      subjects: [`${WORK_SUBJECT}.*`],
      retention: RetentionPolicy.Workqueue,
      max_msgs_per_subject: 1,
      max_age: nanos(NOTICE_MS),
      duplicate_window: nanos(NOTICE_MS),
    };
    // An earlier release made it with other settings.
    await manager.streams.add(stream).catch(async (error: unknown) => {
      await manager.streams.update(WORK_STREAM, stream).catch(() => Promise.reject(error as Error));
    });
    await manager.consumers.add(WORK_STREAM, { durable_name: CONSUMER, ack_policy: AckPolicy.Explicit });
  }

  async announce(invocation: string): Promise<void> {
    const notice: WorkNotice = { version: 1, invocation };
    const publish = async (): Promise<unknown> =>
      (await this.queue()).jetstream().publish(`${WORK_SUBJECT}.${invocation}`, JSON.stringify(notice));
    await publish().catch(() => this.createQueue(REPLY_MS).then(publish));
  }

  async nextAnnouncement(signal: AbortSignal): Promise<void> {
    for (;;) {
      signal.throwIfAborted();
      try {
        if (await (this.restricted ? this.askForNotice() : this.pullNotice())) return;
      } catch {
        await this.throwIfRefused();
        // The stream is gone or NATS is restarting. The control plane makes the stream again when it next announces.
        await sleep(500, undefined, { signal });
      }
    }
  }

  async request(envelope: RequestEnvelope): Promise<RunnerReply> {
    await this.throwIfRefused();
    const reply = await this.nats.request(REQUEST_SUBJECT, JSON.stringify(envelope), { timeout: REPLY_MS });
    return RunnerReply.parse(reply.json());
  }

  serve(handler: RequestHandler): void {
    this.answer(REQUEST_SUBJECT, (message) => handler(parseJson(message.string())));
    this.answer(NEXT_SUBJECT, async () => {
      // The pause keeps a runner from asking in a tight loop while there is no stream.
      const notice = await this.pullNotice().catch(() => sleep(500));
      return notice ?? { version: 1 };
    });
  }

  signal(type: Signal["type"], id: string): void {
    const signal: Signal = { version: 1, type, id };
    if (!this.nats.isClosed()) this.nats.publish(signalSubject(type, id), JSON.stringify(signal));
  }

  onSignal(type: Signal["type"], id: string, listener: () => void): () => void {
    const subscription = this.nats.subscribe(signalSubject(type, id), { callback: listener });
    return () => {
      subscription.unsubscribe();
    };
  }

  async check(): Promise<string> {
    const name = `NATS at ${this.nats.getServer()}`;
    if (this.restricted) return `${name}, with this runner's own key`;
    await this.queue()
      .then((nats) => nats.jetstreamManager())
      .catch((error: unknown) => {
        throw new Failure("transport_error", `${name} does not answer, or has no JetStream (${messageOf(error)}).`);
      });
    return `${name}, with JetStream`;
  }

  /** Rejects while NATS is out of reach. It needs no permission. */
  async ping(): Promise<void> {
    await this.nats.rtt();
  }

  /** Each runner answers twice: at once, and when its engine has. */
  async rollCall(): Promise<RunnerHealth[]> {
    const runners = new Map<string, RunnerHealth>();
    const inbox = this.nats.subscribe(createInbox(), {
      callback(error, message) {
        const runner = error ? undefined : RunnerHealth.safeParse(parseJson(message.string())).data;
        if (runner) runners.set(runner.instance, runner);
      },
    });
    this.nats.publish(ROLL_CALL_SUBJECT, JSON.stringify({ version: 1 }), { reply: inbox.getSubject() });
    await sleep(ROLL_CALL_MS);
    const deadline = Date.now() + ENGINE_PATIENCE_SECONDS * 1000;
    while (Date.now() < deadline && [...runners.values()].some(({ checks }) => checks.length === 0)) await sleep(50);
    inbox.unsubscribe();
    return [...runners.values()];
  }

  onRollCall(runner: RunnerHealth, examine: () => Promise<RunnerHealth>): () => void {
    const subscription = this.nats.subscribe(ROLL_CALL_SUBJECT, {
      callback(error, message) {
        if (error) return;
        message.respond(JSON.stringify(runner));
        examine()
          .then((health) => message.respond(JSON.stringify(health)))
          // The connection has closed.
          .catch(() => undefined);
      },
    });
    return () => {
      subscription.unsubscribe();
    };
  }

  async close(): Promise<void> {
    await this.nats.close();
    await (await this.forQueue?.catch(() => undefined))?.close();
  }

  /** JetStream can hang once its disk has filled, and then stalls each connection that uses it. So it gets its own. */
  private async queue(): Promise<NatsConnection> {
    if (this.nats.isClosed()) return this.nats;
    this.forQueue ??= this.connectAgain().then(
      ({ nats }) => {
        void nats.closed().then(() => (this.forQueue = undefined));
        return nats;
      },
      (error: unknown) => {
        this.forQueue = undefined;
        throw error;
      },
    );
    return this.forQueue;
  }

  private async pullNotice(): Promise<WorkNotice | undefined> {
    const consumer = await (await this.queue()).jetstream().consumers.get(WORK_STREAM, CONSUMER);
    const message = await consumer.next({ expires: PULL_MS });
    // Acknowledged before the claim, since whatever stays queued is announced again.
    message?.ack();
    return message ? { version: 1, invocation: message.subject.slice(WORK_SUBJECT.length + 1) } : undefined;
  }

  private async askForNotice(): Promise<WorkNotice | undefined> {
    const reply = await this.nats.request(NEXT_SUBJECT, JSON.stringify({ version: 1 }), { timeout: REPLY_MS });
    return WorkNotice.safeParse(parseJson(reply.string())).data;
  }

  private answer(subject: string, reply: (message: Msg) => Promise<object>): void {
    this.nats.subscribe(subject, {
      queue: QUEUE,
      callback(error, message) {
        // The sender chooses where its reply goes, and must not borrow our right to publish anywhere.
        if (error || !message.reply?.startsWith(`${INBOX}.`)) return;
        reply(message)
          .then((document) => message.respond(JSON.stringify(document)))
          // Only a closed connection gets here, and the runner asks again.
          .catch(() => undefined);
      },
    });
  }

  /** NATS drops a runner when a reload takes its key away. */
  private async throwIfRefused(): Promise<void> {
    if (this.nats.isClosed() && codeOf(await this.nats.closed()) === ErrorCode.AuthorizationViolation) {
      throw new KeyRefused();
    }
  }
}
