import Docker from "dockerode";
import { NatsBus } from "../../proto/bus/nats.js";
import { acquireLock } from "../../proto/lock.js";
import { Failure } from "../../proto/status.js";
import { WorkerImage } from "../../runner/environments/worker-image.js";
import { runRunner } from "../../runner/runner.js";
import { loadConfig } from "../config.js";
import { remoteEndpoint } from "../connect.js";
import { createHome, homePath, variable } from "../home.js";
import { ok, print, tell, type Options, type Report } from "../output.js";
import { exitSoon, stopOnSignals } from "../shutdown.js";

export async function image(options: Options): Promise<Report> {
  const { config } = await loadConfig(options.config);
  const worker = new WorkerImage(new Docker(), config.runner.base_image);
  const id = await worker.ensure(tell);
  return ok(`The worker image is ${worker.tag}.`, { tag: worker.tag, id });
}

export async function runner(options: Options & { slots?: number }): Promise<undefined> {
  const [endpoint, natsUrl] = [remoteEndpoint(), variable("COUNTERSIGN_NATS_URL")];
  if (!endpoint || natsUrl === undefined) {
    throw new Failure(
      "needs_context",
      "A runner needs COUNTERSIGN_URL, COUNTERSIGN_NATS_URL, and a runner's token in COUNTERSIGN_TOKEN.",
    );
  }
  const { config } = await loadConfig(options.config);
  const settings = { ...config.runner, slots: options.slots ?? config.runner.slots };
  createHome();
  const lock = await acquireLock(homePath("locks", "runner"), 500);
  if (!lock) {
    throw new Failure(
      "needs_context",
      `A runner already uses ${homePath()}. Give each runner its own COUNTERSIGN_HOME.`,
    );
  }
  // A runner that cannot start a sandbox must not claim work that another could do.
  await image(options);

  const bus = await NatsBus.connect(natsUrl);
  const onReady = (): void => {
    print(ok(`Ready, with ${String(settings.slots)} slots.`, { pid: process.pid }), options);
  };
  try {
    tell("Waiting for the control plane.");
    await runRunner({
      folder: homePath("runner"),
      settings,
      bus,
      endpoint,
      stopping: stopOnSignals().signal,
      shared: true,
      onReady,
    });
    return undefined;
  } finally {
    await bus.close();
    lock.release();
    exitSoon();
  }
}
