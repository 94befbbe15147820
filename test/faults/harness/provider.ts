// The model provider, which keeps its own count of what each job owes.
import { setTimeout as sleep } from "node:timers/promises";
import { approve, startProvider } from "../../../scripts/lib/scripted-provider.mjs";
import type { Random } from "./random.js";

export const MODELS = { worker: "claude-haiku-4-5", reviewer: "claude-opus-4-8" };
/** Millionths of a dollar for a token in, and for one out. */
const PRICES = { [MODELS.worker]: [1, 5], [MODELS.reviewer]: [5, 25] };

export class Provider {
  /** Millionths of a dollar, by job. A call is owed from when it arrives, whether or not its reply does. */
  readonly bills = new Map<string, number>();
  /** Awaited before each reply, with the job's name and `plan`, `work` or `final`. */
  onCall: (job: string, step: string) => unknown = () => {};
  url: string;
  close: () => void;

  async start(random: Random) {
    const server = await startProvider(async ({ raw, model, checkpoint }) => {
      server.calls.length = 0;
      const [job] = /job-\d+/.exec(raw);
      const usage = { input_tokens: random.between(10, 40), output_tokens: random.between(1, 60) };
      const [input, output] = PRICES[model];
      this.bills.set(job, (this.bills.get(job) ?? 0) + usage.input_tokens * input + usage.output_tokens * output);
      await this.onCall(job, checkpoint ?? "work");
      await sleep(random.between(0, 300));
      return { ...(checkpoint ? approve() : { text: "Hello." }), usage };
    });
    return Object.assign(this, { url: server.url, close: server.close });
  }
}
