// A real single-node Kubernetes, private to one run of tests. It needs root.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { connect, type Server } from "node:net";
import { join } from "node:path";
import { pipeline, Readable } from "node:stream";
import { text } from "node:stream/consumers";
import Docker from "dockerode";

const SCRIPT = join(import.meta.dirname, "cluster.sh");
export const NODE_ADDRESS = "10.200.0.1";
/** It holds no agent. */
export const SANDBOX_IMAGE = "localhost/countersign-test-pods:1";

async function output([program, ...args]: string[], input: string | NodeJS.ReadableStream = "") {
  const child = spawn(program, args, { env: { PATH: process.env.PATH, K8S_PATH: process.env.K8S_PATH } });
  pipeline(typeof input === "string" ? Readable.from([input]) : input, child.stdin, () => {});
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
  if (code !== 0) throw new Error(`${args.join(" ")} exited with ${code}:\n${stdout}${stderr}`);
  return stdout.trim();
}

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
    for (const tag of tags) await output([SCRIPT, "load", this.folder, "-"], await new Docker().getImage(tag).get());
  }

  /** Makes a server on this machine's loopback answer on the same port of `address` in the cluster's network. */
  async expose(port: number, address = "127.0.0.1") {
    // A socket stays in the network where it was made, whichever process holds it.
    const source = `const server = require("net").createServer();
      server.listen(${port}, "${address}", () => process.send("", server, () => process.exit()))`;
    const [program, ...args] = [...this.prefix, process.execPath, "-e", source];
    const child = spawn(program, args, { stdio: ["ignore", "inherit", "inherit", "ipc"] });
    const server = await new Promise<Server>((resolve, reject) => {
      child.on("message", (_, handle) => resolve(handle as Server));
      child.on("close", () => reject(new Error(`Port ${port} could not be opened in the cluster.`)));
    });
    server.on("connection", (socket) => pipeline(socket, connect(port, "127.0.0.1"), socket, () => {}));
    this.exposed.push(server);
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
