import { LEASE_HEADER, STALE_LEASE } from "../proto/api.js";
import type { Bus } from "../proto/bus/bus.js";
import type { RunnerReply, RunnerRequest } from "../proto/bus/messages.js";
import { Client, type Endpoint } from "../proto/client.js";
import { retry, untilAborted } from "../proto/signals.js";
import { Failure } from "../proto/status.js";

const HTTP_PATIENCE_MS = 15_000;

export interface Holder {
  instance: string;
  boot: string;
}

/** The runner's only ways to the control plane: the bus for messages, and HTTP for what is large. */
export class ControlPlane {
  readonly http: Client;

  constructor(
    readonly bus: Bus,
    private readonly endpoint: Endpoint,
  ) {
    this.http = new Client(endpoint);
  }

  /** A runner with a wrong URL would claim work that it could never fetch. */
  async checkUrl(signal: AbortSignal): Promise<void> {
    const deadline = Date.now() + HTTP_PATIENCE_MS;
    const probe = this.http.with({ [LEASE_HEADER]: "none" });
    await retry(
      signal,
      () => Date.now() < deadline,
      async () => {
        const { statusCode } = (await probe.raw("/lease/manifest", { signal })).resume();
        if (statusCode === STALE_LEASE) return;
        throw new Failure(
          "needs_context",
          `COUNTERSIGN_URL is not the control plane that answers on NATS: it gave HTTP ${String(statusCode)}.`,
        );
      },
    );
  }

  /** Asks until it is answered. Throws a `Failure` if the runner itself is refused. */
  ask(request: RunnerRequest, signal: AbortSignal): Promise<RunnerReply> {
    const transient = (error: unknown): boolean => !(error instanceof Failure) && !signal.aborted;
    return retry(signal, transient, () => untilAborted(this.askOnce(request), signal));
  }

  async askOnce(request: RunnerRequest): Promise<RunnerReply> {
    const reply = await this.bus.request({ version: 1, token: this.endpoint.token, request });
    if (reply.type === "refused") throw new Failure("needs_context", reply.message);
    if (reply.type === "retry") throw new Error("the control plane asked for a retry");
    return reply;
  }
}
