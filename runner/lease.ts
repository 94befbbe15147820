import { setMaxListeners } from "node:events";
import type { IncomingMessage, OutgoingHttpHeaders } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { LEASE_HEADER, Done, OUTAGE_HEADER, Sealed } from "../proto/api.js";
import type { RunnerRequest } from "../proto/bus/messages.js";
import { isPassing, Outage, Unreachable, type Client } from "../proto/client.js";
import type { Update } from "../proto/environment.js";
import { Manifest, type InvocationResult, type PackKind } from "../proto/invocation.js";
import { onAbort, retry } from "../proto/signals.js";
import { Failure } from "../proto/status.js";
import type { Bytes } from "../proto/streams.js";
import { LeadReply, type LeadCall } from "../proto/tree.js";
import type { ControlPlane } from "./control-plane.js";
import { Log } from "./log.js";
import { Timeline } from "./telemetry/timeline.js";

/** A blob request is given up after this long, so that a server that always fails it cannot hold a task for ever. */
const PATIENCE_MS = 10 * 60_000;

/** The runner's side of one lease. Everything that it says about an invocation goes through here. */
export class Lease {
  readonly log: Log;
  readonly timeline: Timeline;
  private readonly ended = new AbortController();
  /** Aborts when the lease is lost, the task is cancelled or the runner stops. */
  readonly signal = this.ended.signal;
  private readonly http: Client;
  private renewedAt = performance.now();

  constructor(
    private readonly plane: ControlPlane,
    private readonly id: string,
    { invocation, lease_seconds }: { invocation: string; lease_seconds: number },
    stopping: AbortSignal,
  ) {
    setMaxListeners(0, this.signal);
    this.timeline = new Timeline(invocation);
    this.http = plane.http.with({ [LEASE_HEADER]: id });
    this.log = new Log((sequence, entries) =>
      this.tell({ type: "log", lease: id, sequence, batch: { version: 1, entries } }),
    );
    // The signal is only a hint. The heartbeat's reply decides.
    const unsubscribe = plane.bus.onSignal("revoked", invocation, () => {
      this.renewedAt = -Infinity;
      void this.heartbeat();
    });
    const untie = onAbort([stopping], this.end.bind(this));
    onAbort([this.signal], () => {
      unsubscribe();
      untie();
    });
    void this.keepAlive((lease_seconds * 1000) / 4);
  }

  manifest(): Promise<Manifest> {
    return this.persist(() => this.http.get("/lease/manifest", Manifest, this.signal));
  }

  pack(of: PackKind, held?: string): Promise<IncomingMessage> {
    return this.download(`/lease/pack?of=${of}${held ? `&held=${held}` : ""}`);
  }

  inputs(tree: string): Promise<IncomingMessage> {
    return this.download(`/lease/inputs/${tree}`);
  }

  /** Returns the private environment that the sealed delta needs, if it needs one. */
  async uploadCapture(capture: () => Bytes): Promise<Update | undefined> {
    return (await this.persist(() => this.http.exchange("/lease/delta", capture(), Sealed, this.signal))).update;
  }

  async uploadAnswer(message: string): Promise<void> {
    await this.persist(() => this.http.post("/lease/answer", { message }, Done));
  }

  callLead(call: LeadCall): Promise<LeadReply> {
    return this.persist(() => this.http.post("/lease/lead", call, LeadReply));
  }

  callRegistry(headers: OutgoingHttpHeaders, body: Buffer, signal: AbortSignal): Promise<IncomingMessage> {
    return this.relay("/lease/registry", headers, body, signal);
  }

  /** Waits out a restart of the control plane or its database, which an agent's own retries would not. */
  callModel(headers: OutgoingHttpHeaders, body: Buffer, signal: AbortSignal): Promise<IncomingMessage> {
    return this.relay("/lease/model", headers, body, signal);
  }

  async finish(result: InvocationResult): Promise<void> {
    if (!this.signal.aborted) this.timeline.outcome = result.outcome;
    await this.log.close();
    await this.tell({ type: "result", lease: this.id, result });
  }

  end(): void {
    this.ended.abort();
  }

  private relay(
    path: string,
    headers: OutgoingHttpHeaders,
    body: Buffer,
    signal: AbortSignal,
  ): Promise<IncomingMessage> {
    return this.persist(async () => {
      const reply = await this.http.raw(path, { method: "POST", headers, body, signal });
      if (!reply.headers[OUTAGE_HEADER]) return reply;
      reply.on("error", () => undefined).resume();
      throw new Outage("transport_error", "The control plane is without its database or its disk.");
    });
  }

  private download(path: string): Promise<IncomingMessage> {
    return this.persist(async () => {
      const stream = await this.http.stream(path, { signal: this.signal });
      // It may break before anyone reads it, and its reader will find that out.
      return stream.on("error", () => undefined);
    });
  }

  private async tell(request: RunnerRequest): Promise<void> {
    if ((await this.plane.ask(request, this.signal)).type === "stale") this.end();
  }

  private async keepAlive(intervalMs: number): Promise<void> {
    const waited = (ms: number): Promise<boolean> => sleep(ms, true, { signal: this.signal }).catch(() => false);
    // A replica that is frozen or cut off still gets its share of requests, so one that is late is not waited for.
    while (await waited(intervalMs / 4)) {
      if (performance.now() - this.renewedAt >= intervalMs * 0.8) void this.heartbeat();
    }
  }

  /** It is asked once. While none is answered, `keepAlive` sends more. */
  private async heartbeat(): Promise<void> {
    try {
      if ((await this.plane.askOnce({ type: "heartbeat", lease: this.id })).type === "stale") this.end();
      this.renewedAt = performance.now();
    } catch (error) {
      if (error instanceof Failure) this.end();
    }
  }

  private persist<T>(request: () => Promise<T>): Promise<T> {
    const deadline = Date.now() + PATIENCE_MS;
    let serverErrors = 0;
    const transient = (error: unknown): boolean =>
      error instanceof Unreachable || error instanceof Outage
        ? Date.now() < deadline
        : isPassing(error) && ++serverErrors <= 8;
    return retry(this.signal, transient, request);
  }
}
