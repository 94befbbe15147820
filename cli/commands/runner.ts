import { mask } from "../../control-plane/secrets/known.js";
import { learnVariables } from "../../control-plane/secrets/sources.js";
import { PinnedAgent } from "../../proto/agent-lock.js";
import { NatsBus } from "../../proto/bus/nats.js";
import { KeyRefused } from "../../proto/bus/nats-connection.js";
import { checkEndpoint, Client, type Endpoint } from "../../proto/client.js";
import { clusterOf } from "../../proto/kubernetes-config.js";
import { Failure } from "../../proto/status.js";
import { openTelemetry } from "../../proto/telemetry/telemetry.js";
import { AgentVolumes } from "../../runner/environments/agent-volumes.js";
import { checkTag, ensurePodImage } from "../../runner/environments/pod-image.js";
import { WorkerImage } from "../../runner/environments/worker-image.js";
import { runRunner } from "../../runner/runner.js";
import { openDocker } from "../../runner/sandbox/docker-address.js";
import { loadConfig } from "../config.js";
import { remoteEndpoint } from "../connect.js";
import { homePath, variable } from "../home.js";
import { ok, print, tell, type Options, type Report } from "../output.js";
import { lockHome } from "../service/lock.js";
import { openServiceLog } from "../service/log.js";
import { runnerTerms } from "../service/nats-terms.js";
import { drainOnSignals, exitSoon } from "../service/shutdown.js";

/** Builds the worker image, and downloads the agents that are named, or else those that the routes use. */
export async function image(options: Options & { agent?: string[]; forPods?: string }): Promise<Report> {
  const { config } = await loadConfig(options.config);
  const unknown = options.agent?.find((name) => !PinnedAgent.safeParse(name).success);
  if (unknown !== undefined) {
    throw new Failure("needs_context", `--agent must be one of ${PinnedAgent.options.join(", ")}, not "${unknown}".`);
  }
  const wanted = options.agent ?? Object.values(config.routes).map(({ agent }) => agent);
  if (options.forPods !== undefined) checkTag(options.forPods);
  const docker = openDocker();
  const worker = new WorkerImage(docker, config.runner.base_image);
  const id = await worker.ensure(tell);
  const needed = PinnedAgent.options.filter((agent) => wanted.includes(agent));
  const volumes = new AgentVolumes(docker);
  const agents = await Promise.all(
    needed.map(async (agent) => ({ agent, version: (await volumes.ensure(agent, id, tell)).version })),
  );
  if (options.forPods !== undefined) {
    const tag = options.forPods;
    const built = await ensurePodImage(docker, { worker: id, tag, agents: needed }, tell);
    const held = agents.map(({ agent, version }) => `\nIt holds ${agent} ${version}.`).join("");
    return ok(`The image for pods is ${tag}.${held}\nNext: docker push ${tag}`, { tag, id: built, agents });
  }
  const ready = agents.map(({ agent, version }) => `\n${agent} ${version} is installed.`).join("");
  return ok(`The worker image is ${worker.tag}.${ready}`, { tag: worker.tag, id, agents });
}

export async function runner(options: Options & { slots?: number }): Promise<undefined> {
  learnVariables();
  const log = openServiceLog(mask);
  const [endpoint, natsUrl] = [remoteEndpoint(), variable("COUNTERSIGN_NATS_URL")];
  if (!endpoint || natsUrl === undefined) {
    throw new Failure(
      "needs_context",
      "A runner needs COUNTERSIGN_URL, COUNTERSIGN_NATS_URL, and a runner's token in COUNTERSIGN_TOKEN.",
    );
  }
  checkEndpoint(endpoint);
  const { config } = await loadConfig(options.config);
  const settings = { ...config.runner, slots: options.slots ?? config.runner.slots };
  const lock = await lockHome(
    homePath("locks", "runner"),
    `A runner already uses ${homePath()}. Give each runner its own COUNTERSIGN_HOME.`,
  );
  await using telemetry = await openTelemetry("runner", log);
  // A runner that cannot start a sandbox must not claim work that another could do. Each task names its own agent.
  const cluster = clusterOf(settings);
  if (cluster) await new (await import("../../runner/sandbox/kubernetes/api.js")).Api(cluster).checkPermissions();
  else await image({ ...options, agent: [] });

  const bus = await NatsBus.connect(natsUrl, runnerTerms(endpoint)).catch((error: unknown) => explain(error, endpoint));
  const { draining, stop } = drainOnSignals();
  telemetry.monitor?.readiness.dependOn("bus", () => bus.ping());
  const onReady = (): void => {
    telemetry.monitor?.readiness.start(draining);
    print(ok(`Ready, with ${String(settings.slots)} slots.`, { pid: process.pid }), options);
  };
  try {
    tell("Waiting for the control plane.");
    await runRunner({
      folder: homePath("runner"),
      settings,
      bus,
      endpoint,
      telemetry,
      stopping: stop.signal,
      draining,
      shared: true,
      onReady,
    });
    return undefined;
  } catch (error) {
    return await explain(error, endpoint);
  } finally {
    await bus.close();
    lock.release();
    exitSoon();
  }
}

/** NATS does not say why it refuses a key, but the server can. Asking also has it store the key of an older token. */
async function explain(error: unknown, endpoint: Endpoint): Promise<never> {
  if (!(error instanceof KeyRefused)) throw error;
  const asked = new Client(endpoint).raw("/lease/manifest", { signal: AbortSignal.timeout(10_000) });
  const code = await asked.then((reply) => reply.resume().statusCode).catch(() => undefined);
  if (code !== 401 && code !== 403) throw error;
  throw new Failure(
    "needs_context",
    "NATS refused this runner's key: COUNTERSIGN_TOKEN is not a runner's token, or has expired or been revoked.\nNext: countersign admin token create --kind runner NAME, then countersign admin nats-config",
  );
}
