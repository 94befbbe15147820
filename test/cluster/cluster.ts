// A real single-node Kubernetes, private to one run of tests. It needs root.
import { mkdtempSync, rmSync } from "node:fs";
import type { Server } from "node:net";
import { join } from "node:path";
import { exposeIn, output, sendImages } from "../support/namespaces.js";

const SCRIPT = join(import.meta.dirname, "cluster.sh");
export const NODE_ADDRESS = "10.200.0.1";
/** Its only agent is Claude Code. */
export const SANDBOX_IMAGE = "localhost/countersign-test-pods:1";

export class Cluster {
  private readonly exposed: Server[] = [];

  /** The folder also names the cluster's cgroup, so several can run at once. */
  constructor(readonly folder: string) {}

  /** test/cluster/install.sh must have run. */
  static async start() {
    const cluster = new Cluster(mkdtempSync("/tmp/countersign-cluster-"));
    await output([SCRIPT, "up", cluster.folder]);
    return cluster;
  }

  /** Put before a command, it runs that in the cluster's network, with kubectl, helm and an admin's KUBECONFIG. */
  get prefix() {
    return [SCRIPT, "run", this.folder, "env", `HOME=${this.folder}/state`];
  }

  /** Returns what the command printed, and throws if it fails. */
  run(argv: string[], input?: string) {
    return output([...this.prefix, ...argv], input);
  }

  kubectl(...args: string[]) {
    return this.run(["kubectl", ...args]);
  }

  apply(...items: object[]) {
    return this.run(["kubectl", "apply", "-f", "-"], JSON.stringify({ apiVersion: "v1", kind: "List", items }));
  }

  /** Runs containerd's client on the node. */
  ctr(...args: string[]) {
    return output([SCRIPT, "ctr", this.folder, ...args]);
  }

  /** Copies images from the Docker engine to the node. */
  async load(...tags: string[]) {
    await sendImages(tags, [SCRIPT, "load", this.folder, "-"]);
  }

  /** Makes a server on this machine's loopback answer on the same port of `address` in the cluster's network. */
  async expose(port: number, address = "127.0.0.1") {
    this.exposed.push(await exposeIn(this.prefix, port, address));
  }

  unexpose() {
    for (const server of this.exposed.splice(0)) server.close();
  }

  async stop() {
    this.unexpose();
    await output([SCRIPT, "down", this.folder]);
    rmSync(this.folder, { recursive: true, force: true });
  }
}
