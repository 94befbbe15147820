import { EventEmitter, once } from "node:events";
import type { RunnerHealth } from "../health.js";
import type { Bus, RequestHandler } from "./bus.js";
import type { RequestEnvelope, RunnerReply, Signal } from "./messages.js";

export class MemoryBus implements Bus {
  private readonly events = new EventEmitter().setMaxListeners(0);
  private readonly runners = new Set<() => Promise<RunnerHealth>>();
  /** Its one runner claims until there is nothing left, so one announcement stands for all. */
  private announced = false;
  private handler?: RequestHandler;

  announce(): Promise<void> {
    this.announced = true;
    this.events.emit("announced");
    return Promise.resolve();
  }

  async nextAnnouncement(signal: AbortSignal): Promise<void> {
    if (!this.announced) await once(this.events, "announced", { signal });
    this.announced = false;
  }

  request(envelope: RequestEnvelope): Promise<RunnerReply> {
    return this.handler?.(envelope) ?? Promise.reject(new Error("no control plane is listening"));
  }

  serve(handler: RequestHandler): void {
    this.handler = handler;
  }

  signal(type: Signal["type"], id: string): void {
    this.events.emit(`${type}.${id}`);
  }

  onSignal(type: Signal["type"], id: string, listener: () => void): () => void {
    this.events.on(`${type}.${id}`, listener);
    return () => this.events.off(`${type}.${id}`, listener);
  }

  ping(): Promise<void> {
    return Promise.resolve();
  }

  check(): Promise<string> {
    return Promise.resolve("In the server's own process");
  }

  rollCall(): Promise<RunnerHealth[]> {
    return Promise.all([...this.runners].map((examine) => examine()));
  }

  onRollCall(_runner: RunnerHealth, examine: () => Promise<RunnerHealth>): () => void {
    this.runners.add(examine);
    return () => this.runners.delete(examine);
  }

  close(): Promise<void> {
    this.handler = undefined;
    return Promise.resolve();
  }
}
