import type { Manifest } from "../../proto/invocation.js";
import { onAbort } from "../../proto/signals.js";
import type { Backend } from "../backend.js";
import type { Purpose, Sandbox, Volume } from "./sandbox.js";

/** Long enough for the verifier to be queued and claimed. */
const SPARE_MS = 1000;

/** Hands out fresh sandboxes. A task's verifier is started while its worker runs, and stays empty until it is taken. */
export class Sandboxes {
  private readonly spares = new Map<string, Promise<Sandbox | undefined>>();

  constructor(private readonly backend: Backend) {}

  async take(image: string, manifest: Manifest, agent?: Volume): Promise<Sandbox> {
    if (manifest.kind === "worker") return this.start(image, manifest, "worker", agent);
    const spare = await this.remove(keyOf(image, manifest));
    if (spare && !spare.ended.aborted) return spare;
    void spare?.destroy();
    return this.start(image, manifest, "verifier");
  }

  /** The spare is destroyed if nothing has taken it shortly after `worker` aborts. */
  startSpare(image: string, manifest: Manifest, worker: AbortSignal): void {
    const key = keyOf(image, manifest);
    if (this.spares.has(key)) return;
    const spare = this.start(image, manifest, "verifier").catch(() => undefined);
    this.spares.set(key, spare);
    const expire = async (): Promise<void> => {
      if (this.spares.get(key) === spare) await (await this.remove(key))?.destroy();
    };
    onAbort([worker], () => setTimeout(() => void expire(), SPARE_MS).unref());
  }

  private start(image: string, { task, limits }: Manifest, purpose: Purpose, agent?: Volume): Promise<Sandbox> {
    return this.backend.start({ image, limits, role: "sandbox", purpose, task, agent });
  }

  private remove(key: string): Promise<Sandbox | undefined> | undefined {
    const spare = this.spares.get(key);
    this.spares.delete(key);
    return spare;
  }
}

function keyOf(image: string, { task, limits }: Manifest): string {
  return JSON.stringify([task, image, limits]);
}
