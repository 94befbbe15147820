import { once } from "node:events";
import { createServer, type Server } from "node:net";
import { networkInterfaces } from "node:os";
import type { KubernetesConfig } from "../../../proto/kubernetes-config.js";
import { codeOf, messageOf } from "../../../proto/status.js";
import { Stop } from "../sandbox.js";

/**
 * Prints `blocked` or `reached`. A policy can take a moment to cover a new pod, so it goes on trying for ten seconds.
 * The wait ends with `setImmediate`, so that a connection made while the process was stalled is seen first.
 */
const PROBE = `
  const [host, port] = process.argv.slice(1), deadline = Date.now() + 10000;
  const BLOCKED = /^E(CONNREFUSED|NETUNREACH|HOSTUNREACH|PERM|ACCES|ADDRNOTAVAIL|AFNOSUPPORT)$/;
  const say = (word) => { require("fs").writeSync(1, word); process.exit(); };
  (function attempt() {
    const socket = require("net").connect({ host, port });
    const timer = setTimeout(() => setImmediate(() => socket.connecting && say("blocked")), 1500);
    socket.on("error", ({ code }) => say(BLOCKED.test(code) ? "blocked" : code));
    socket.on("connect", () => {
      clearTimeout(timer);
      socket.destroy();
      if (Date.now() > deadline) say("reached"); else setTimeout(attempt, 250);
    });
  })();`;

/** A cluster can ignore a NetworkPolicy silently, so each pod must show that it cannot reach a listener of ours. */
export class Isolation {
  private listening?: Promise<{ server: Server; address: string }>;

  constructor(private readonly config: KubernetesConfig) {}

  /** `run` runs a command in the pod, and returns what it printed. */
  async check(run: (argv: string[]) => Promise<string>): Promise<void> {
    const { address } = await (this.listening ??= this.listen().catch((error: unknown) => {
      this.listening = undefined;
      throw error;
    }));
    const { namespace, isolation_check } = this.config;
    const port = String(isolation_check.port);
    const verdict = await run(["/opt/countersign/node", "-e", PROBE, address, port]);
    if (verdict === "blocked") return;
    throw new Stop(
      "sandbox_unavailable",
      verdict === "reached"
        ? `A sandbox's pod is not isolated: it reached the runner at ${address}, port ${port}, so nothing was run in it. ` +
            `The namespace ${namespace} needs a NetworkPolicy that denies all traffic, and a network plugin that enforces it. ` +
            "Or set runner.kubernetes.runtime_class_name to a class that gives pods no network."
        : `A sandbox's pod could not show that it is isolated (${verdict}), so nothing was run in it.`,
    );
  }

  async close(): Promise<void> {
    (await this.listening?.catch(() => undefined))?.server.close();
  }

  /** Binding to the one address proves that it is ours, and so that a pod is not failing to reach a mistake. */
  private async listen(): Promise<{ server: Server; address: string }> {
    const { isolation_check, kubeconfig = process.env.KUBECONFIG } = this.config;
    // Behind NAT or a firewall, even a pod with an open network would fail to reach a guess.
    if (kubeconfig && isolation_check.address === undefined) {
      throw new Stop(
        "sandbox_unavailable",
        "A runner outside the cluster needs runner.kubernetes.isolation_check.address: one of its own that a pod with an open network can reach.",
      );
    }
    const { address = ownAddress(), port } = isolation_check;
    const server = createServer((socket) => socket.destroy()).unref();
    try {
      if (address === undefined) throw new Error("it has no address but loopback");
      await once(server.listen(port, address), "listening");
      return { server: server.on("error", () => undefined), address };
    } catch (error) {
      throw new Stop(
        "sandbox_unavailable",
        `The runner cannot listen on port ${String(port)} to check that pods are isolated (${codeOf(error) ?? messageOf(error)}). Check runner.kubernetes.isolation_check.`,
      );
    }
  }
}

function ownAddress(): string | undefined {
  const routable = Object.values(networkInterfaces())
    .flatMap((each) => each ?? [])
    .filter(({ internal, address }) => !internal && !/^(fe80:|169\.254\.)/.test(address));
  return (routable.find(({ family }) => family === "IPv4") ?? routable[0])?.address;
}
