import type { Bus } from "../proto/bus/bus.js";
import type { RunnerReply, RunnerRequest } from "../proto/bus/messages.js";
import { Client, type Endpoint } from "../proto/client.js";
import { Failure } from "../proto/status.js";
import { retry, untilAborted } from "./signals.js";

/** The runner's only ways to the control plane: the bus for messages, and HTTP for what is large. */
export class ControlPlane {
  readonly http: Client;

  constructor(
    readonly bus: Bus,
    private readonly endpoint: Endpoint,
  ) {
    this.http = new Client(endpoint);
  }

  /** Asks until it is answered. Throws a `Failure` if the runner itself is refused. */
  ask(request: RunnerRequest, signal: AbortSignal): Promise<RunnerReply> {
    const transient = (error: unknown): boolean => !(error instanceof Failure) && !signal.aborted;
    return retry(signal, transient, async () => {
      const reply = await untilAborted(this.bus.request({ version: 1, token: this.endpoint.token, request }), signal);
      if (reply.type === "refused") throw new Failure("needs_context", reply.message);
      if (reply.type === "retry") throw new Error("the control plane asked for a retry");
      return reply;
    });
  }
}
