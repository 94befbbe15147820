import { isDeepStrictEqual } from "node:util";
import { CHECK_IN_SECONDS, type RunnerAbout } from "../proto/bus/messages.js";
import { onAbort } from "../proto/signals.js";
import { Bell } from "./bell.js";
import type { Condition } from "./condition.js";
import type { ControlPlane, Holder } from "./control-plane.js";

/** Shows the control plane that the runner is there, and in what condition. */
export class CheckIns {
  /** As many as the control plane finds room for. */
  slots = 0;
  private told?: RunnerAbout;

  constructor(
    private readonly plane: ControlPlane,
    private readonly holder: Holder,
    private readonly condition: Condition,
  ) {}

  async hello(signal: AbortSignal): Promise<void> {
    const { about } = this.condition;
    const reply = await this.plane.ask({ type: "hello", ...this.holder, about }, signal);
    this.told = about;
    this.slots = (reply.type === "ok" ? reply.slots : undefined) ?? about.slots;
  }

  /** Whether it may claim now. Any news is told first, since the claim depends on it. */
  async isFit(signal: AbortSignal): Promise<boolean> {
    await this.condition.examine();
    if (!isDeepStrictEqual(this.condition.about, this.told)) await this.hello(signal);
    return this.condition.about.rest === undefined;
  }

  /** It only rejects: when the runner is refused, or stopped. */
  async keepUp(draining: AbortSignal, stopping: AbortSignal): Promise<never> {
    const bell = new Bell();
    const unsubscribe = this.plane.bus.onSignal("revoked", this.holder.instance, bell.ring);
    for (const signal of [draining, stopping]) onAbort([signal], bell.ring);
    try {
      for (;;) {
        await bell.wait(CHECK_IN_SECONDS * 1000);
        await this.hello(stopping);
        // Not awaited: an engine that hangs must not make the runner look dead.
        void this.condition.examine();
      }
    } finally {
      unsubscribe();
    }
  }
}
