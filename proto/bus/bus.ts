import type { RunnerHealth } from "../health.js";
import type { RequestEnvelope, RunnerReply, Signal } from "./messages.js";

export type RequestHandler = (message: unknown) => Promise<RunnerReply>;

/** Carries hints and requests between the control plane and runners. It is never the record of anything. */
export interface Bus {
  /** Tells one runner that an invocation is queued. Announcing it again before then adds nothing. */
  announce(invocation: string): Promise<void>;
  /** Waits for one announcement, and takes it off the queue. */
  nextAnnouncement(signal: AbortSignal): Promise<void>;

  /** Rejects when no control plane answers. */
  request(envelope: RequestEnvelope): Promise<RunnerReply>;
  serve(handler: RequestHandler): void;

  signal(type: Signal["type"], id: string): void;
  /** Returns the function that stops listening. */
  onSignal(type: Signal["type"], id: string, listener: () => void): () => void;

  /** Rejects, or hangs, while the bus is out of reach. */
  ping(): Promise<void>;
  /** Says what the bus is. Rejects if it cannot carry work. */
  check(): Promise<string>;
  /** Asks every runner how its engine is. */
  rollCall(): Promise<RunnerHealth[]>;
  /** `examine` must not reject. Returns the function that stops answering. */
  onRollCall(runner: RunnerHealth, examine: () => Promise<RunnerHealth>): () => void;

  close(): Promise<void>;
}
