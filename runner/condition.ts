import { hostname } from "node:os";
import type { Rest, RunnerAbout } from "../proto/bus/messages.js";
import type { ServerConfig } from "../proto/config.js";
import { ENGINE_PATIENCE_SECONDS } from "../proto/health.js";
import type { InvocationResult, Outcome } from "../proto/invocation.js";
import { packageVersion } from "../proto/package.js";
import { messageOf } from "../proto/status.js";
import type { Backend, Capacity } from "./backend.js";
import type { Invoked } from "./invocation.js";
import { answered, Unanswered } from "./sandbox/patience.js";

/** Clearing caches is slow, so a disk is not measured for every claim. */
const FRESH_MS = 2000;

/** The failures that a full disk or a failing engine could cause. So could any gate's. */
const SYMPTOMS: Outcome[] = ["agent_failed", "sandbox_unavailable", "setup_failed", "update_failed", "service_failed"];

type Fault = Exclude<Rest, "draining">;

const NEWS: Record<Fault | "fit", string> = {
  low_disk: "Low on disk (runner.min_free_mb), even with its caches cleared. It claims nothing until there is room.",
  no_engine: "It claims nothing until it can start a sandbox.",
  fit: "Claiming work again.",
};

/** What a runner has to offer, and whether it is fit to claim. */
export class Condition {
  private capacity?: Capacity;
  private measuredAt = -Infinity;
  private examining?: Promise<void>;
  private fault?: Fault;

  constructor(
    private readonly backend: Backend,
    private readonly settings: ServerConfig["runner"],
    private readonly shared: boolean,
    private readonly draining: AbortSignal,
  ) {}

  get about(): RunnerAbout {
    const { slots, labels, memory_mb } = this.settings;
    return {
      host: hostname(),
      release: packageVersion(),
      slots,
      platform: this.capacity?.platform,
      labels,
      memory_mb: memory_mb ?? this.capacity?.memoryMb,
      memory_capped: memory_mb !== undefined,
      rest: this.draining.aborted ? "draining" : this.fault,
    };
  }

  get freeDiskMb(): number | undefined {
    return this.capacity?.freeDiskMb;
  }

  /** Never rejects. */
  examine(): Promise<void> {
    return (this.examining ??= this.findFault()
      .then(
        (fault) => {
          this.note(fault);
        },
        // The only runner claims all the same, so that each task ends with what is wrong.
        (error: unknown) => {
          this.note(this.shared ? "no_engine" : undefined, `${messageOf(error)} `);
        },
      )
      .finally(() => (this.examining = undefined)));
  }

  /** A failure that was this runner's own is reported as a lost sandbox, so that it is tried again. */
  async judge(invoke: (onFailure: () => void) => Promise<Invoked>): Promise<InvocationResult> {
    // There may be room again by the time that a worker is captured, or a red gate is tried on the snapshot.
    const atFailure = { low: false };
    const { result, error } = await invoke(() => {
      this.measure().then(
        () => (atFailure.low ||= this.isLowOnDisk()),
        () => undefined,
      );
    });
    const failed = SYMPTOMS.includes(result.outcome) || result.gates.some(({ outcome }) => outcome !== "passed");
    const fault = failed ? await this.blame(error, atFailure) : undefined;
    return fault ? { ...result, outcome: "sandbox_lost", message: fault, gates: [] } : result;
  }

  private async blame(cause: unknown, atFailure: { low: boolean }): Promise<string | undefined> {
    try {
      // The engine may have come back since.
      if (cause instanceof Unanswered) throw cause;
      await this.measure();
    } catch (error) {
      // Another runner's engine may answer. The only runner says what is wrong.
      return this.shared ? messageOf(error).replace(/\.$/, "") : undefined;
    }
    return atFailure.low || this.isLowOnDisk() ? "its runner ran low on disk (runner.min_free_mb)" : undefined;
  }

  private async findFault(): Promise<Fault | undefined> {
    if (performance.now() - this.measuredAt > FRESH_MS) {
      await this.measure();
      if (this.isLowOnDisk()) {
        await this.backend.clearCaches().catch(() => undefined);
        await this.measure();
      }
    } else if (this.shared) {
      await this.backend.reach();
    }
    return this.isLowOnDisk() ? "low_disk" : undefined;
  }

  private async measure(): Promise<void> {
    const asked = this.backend.capacity();
    // The only runner's tasks would wait for a hung engine twice.
    this.capacity = await (this.shared ? asked : answered(asked, ENGINE_PATIENCE_SECONDS));
    this.measuredAt = performance.now();
  }

  private isLowOnDisk(): boolean {
    return (this.capacity?.freeDiskMb ?? Infinity) < this.settings.min_free_mb;
  }

  private note(fault: Fault | undefined, cause = ""): void {
    if (fault !== this.fault) console.error(`${fault ? cause : ""}${NEWS[fault ?? "fit"]}`);
    this.fault = fault;
  }
}
