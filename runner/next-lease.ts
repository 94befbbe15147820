import { randomUUID } from "node:crypto";
import type { RunnerReply } from "../proto/bus/messages.js";
import type { ControlPlane, Holder } from "./control-plane.js";

/**
 * A copy of a claim can arrive after the claim itself found nothing, and win work that the runner never hears of.
 * So a lease's id is used until it is granted, and the control plane signals when it is.
 */
export class NextLease {
  private id = "";
  private granted = false;
  private asking = false;
  private unsubscribe?: () => void;

  constructor(
    private readonly plane: ControlPlane,
    private readonly holder: Holder,
    /** Called when there is work to collect with another `claim`. */
    private readonly wake: () => void,
  ) {
    this.renew();
  }

  async claim(signal: AbortSignal): Promise<{ id: string; reply: RunnerReply }> {
    const { id } = this;
    this.granted = false;
    this.asking = true;
    const reply = await this.plane.ask({ type: "claim", lease: id, ...this.holder }, signal);
    this.asking = false;
    if (reply.type === "claimed") this.renew();
    else this.wakeIfGranted();
    return { id, reply };
  }

  close(): void {
    this.unsubscribe?.();
  }

  private renew(): void {
    this.close();
    this.id = randomUUID();
    this.unsubscribe = this.plane.bus.onSignal("wanted", this.id, () => {
      this.granted = true;
      this.wakeIfGranted();
    });
  }

  private wakeIfGranted(): void {
    if (this.granted && !this.asking) this.wake();
  }
}
