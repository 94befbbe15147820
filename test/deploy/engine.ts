// A private Docker engine with bridge networks, and Compose on it. It needs root.
import { mkdirSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import type { Server } from "node:net";
import { join } from "node:path";
import { exposeIn, output, sendImages } from "../support/namespaces.js";
import { ROOT } from "./support.js";

const SCRIPT = join(import.meta.dirname, "engine.sh");
const COMPOSE = join(ROOT, ".tools/compose/bin/docker-compose");
/** Of the engine's machine, as its containers reach it. */
export const HOST_ADDRESS = "10.201.0.1";

export class Engine {
  readonly folder = mkdtempSync("/tmp/countersign-engine-");
  readonly socket = join(this.folder, "docker.sock");
  readonly prefix = [SCRIPT, "run", this.folder, "env", `HOME=${this.folder}`];
  private readonly exposed: Server[] = [];

  async start() {
    const plugins = join(this.folder, ".docker/cli-plugins");
    mkdirSync(plugins, { recursive: true });
    symlinkSync(COMPOSE, join(plugins, "docker-compose"));
    await output([SCRIPT, "up", this.folder]);
  }

  docker(...args: string[]) {
    return output([...this.prefix, "docker", ...args]);
  }

  compose(cwd: string, ...args: string[]) {
    return output([...this.prefix, "docker", "compose", "--progress=quiet", ...args], "", { cwd });
  }

  /** Copies images from this machine's engine. */
  async load(...tags: string[]) {
    await sendImages(tags, [...this.prefix, "docker", "load"]);
  }

  /** Makes a server on this machine's loopback answer containers, and returns its URL for them. */
  async expose(url: string) {
    const port = Number(new URL(url).port);
    this.exposed.push(await exposeIn(this.prefix, port, HOST_ADDRESS));
    return `http://${HOST_ADDRESS}:${port}`;
  }

  async stop() {
    for (const server of this.exposed) server.close();
    await output([SCRIPT, "down", this.folder]);
    rmSync(this.folder, { recursive: true, force: true });
  }
}
