import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type Docker from "dockerode";
import { codeOf, Failure, messageOf } from "../../proto/status.js";
import type { SandboxRequest } from "../backend.js";
import { containerSpec } from "./container-spec.js";
import { engineAddress, openDocker } from "./docker-address.js";
import { DockerSandbox } from "./docker-sandbox.js";
import { Lull } from "./lull.js";
import { answered, PATIENCE, Unanswered } from "./patience.js";
import { RUNNER_LABEL, Stop } from "./sandbox.js";
import { Standby } from "./standby.js";

const SHUTDOWN_MS = 15_000;
const KEY_LENGTH = 16;

export function isNotFound(error: unknown): boolean {
  return (error as { statusCode?: number }).statusCode === 404;
}

/** Checks that an engine answers, and returns its processor's architecture. */
export async function engineArchitecture(docker: Docker): Promise<string> {
  return (await reachEngine(docker.version())).Arch;
}

/** Says what to do if no engine takes the call. */
export async function reachEngine<T>(call: Promise<T>): Promise<T> {
  try {
    return await answered(call);
  } catch (error) {
    if (error instanceof Failure) throw error;
    const { where, passedOver } = engineAddress();
    const cause = `No Docker engine answers at ${where} (${codeOf(error) ?? messageOf(error)}).`;
    const fix =
      codeOf(error) === "EACCES"
        ? "Join the docker group and log in again"
        : "Start Docker, or point DOCKER_HOST at an engine";
    throw new Failure("sandbox_unavailable", [cause, passedOver, `${fix}.`].filter(Boolean).join(" "));
  }
}

/** One runner's containers on one Docker engine. */
export class Engine {
  readonly docker = openDocker();
  readonly standby: Standby<DockerSandbox>;
  /** Removing a container takes as much work as a short gate. None waits past the start of another, so they never pile up. */
  readonly lull = new Lull();
  /** By the key that ends its name, from before it is created, so that the reaper never takes one that is starting. */
  private readonly live = new Map<string, DockerSandbox | undefined>();

  constructor(
    readonly instance: string,
    standbySeconds: number,
  ) {
    this.standby = new Standby(this.create.bind(this), standbySeconds);
  }

  async start(request: SandboxRequest): Promise<DockerSandbox> {
    const sandbox = await this.standby.take(request);
    void sandbox.rename(nameOf(request, sandbox.name.slice(-KEY_LENGTH)));
    return sandbox;
  }

  private async create(request: SandboxRequest): Promise<DockerSandbox> {
    const { image, limits, role, purpose, agent } = request;
    this.lull.waitNoMore();
    const key = randomBytes(KEY_LENGTH / 2).toString("hex");
    const name = nameOf(request, key);
    this.live.set(key, undefined);
    let sandbox: DockerSandbox | undefined;
    try {
      const spec = containerSpec(name, image, limits, { [RUNNER_LABEL]: this.instance }, role, agent);
      const container = await answered(this.docker.createContainer(spec), PATIENCE.start);
      sandbox = new DockerSandbox(this, container, name, image, limits, () => this.live.delete(key));
      this.live.set(key, sandbox);
      await sandbox.start(role, purpose);
      return sandbox;
    } catch (error) {
      if (sandbox) void sandbox.destroy();
      else this.live.delete(key);
      if (error instanceof Unanswered) throw error;
      // The image was removed just now, and the next try will build it again.
      if (isNotFound(error)) throw new Stop("sandbox_lost", messageOf(error));
      // An engine that is going down fails in many ways. Only a request that it calls bad is sure to fail again.
      const lasting = (error as { statusCode?: number }).statusCode === 400;
      throw new Stop(
        lasting ? "sandbox_unavailable" : "sandbox_lost",
        `Docker could not start a sandbox: ${messageOf(error)}`,
      );
    }
  }

  /** Removes containers that carry this runner's label and that it is not using. */
  async reap(): Promise<void> {
    const containers = await this.docker.listContainers({
      all: true,
      filters: { label: [`${RUNNER_LABEL}=${this.instance}`] },
    });
    // After a crash, an engine can list a container with no names at all.
    const inUse = (names: string[] | null): boolean =>
      names?.some((name) => this.live.has(name.slice(-KEY_LENGTH))) ?? false;
    const orphans = containers.filter(({ Names }) => !inUse(Names));
    await Promise.allSettled(orphans.map(({ Id }) => this.docker.getContainer(Id).remove({ force: true, v: true })));
  }

  /** Whatever is still there after the wait ends with its pipe, or is reaped at the next start. */
  async destroyAll(): Promise<void> {
    void this.standby.clear();
    for (const deadline = Date.now() + SHUTDOWN_MS; this.live.size > 0 && Date.now() < deadline;) {
      // One that is still being created cannot be destroyed yet, so this repeats.
      for (const sandbox of this.live.values()) void sandbox?.destroy();
      this.lull.waitNoMore();
      await sleep(20);
    }
  }
}

/** A container's labels are fixed when it is made, so it is the name that shows its task. */
function nameOf({ purpose, task = "standby" }: SandboxRequest, key: string): string {
  return ["countersign", ...(purpose ? [task, purpose] : []), key].join("-");
}
