import { Gauge, type Registry } from "prom-client";
import { patiently } from "../../proto/telemetry/patiently.js";
import type { Services } from "../services.js";

/** Read from the database at each scrape, so every replica reports the same. */
export function addGauges(registry: Registry, { db }: Services): void {
  const read = patiently(() =>
    db.invocation.count({
      where: { state: "queued", task: { OR: [{ notBefore: null }, { notBefore: { lte: new Date() } }] } },
    }),
  );
  new Gauge({
    name: "countersign_queue_depth",
    help: "Invocations that a runner could claim now.",
    registers: [registry],
    async collect() {
      const depth = await read();
      // No sample is better than a zero, on which an autoscaler would act.
      if (depth === undefined) this.remove();
      else this.set(depth);
    },
  });
}
