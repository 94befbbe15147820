import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { expect, inject } from "vitest";
import { writeFiles } from "../../scripts/lib/installation.mjs";
import { Team } from "../support/deployments.js";
import { end, freePort } from "../support/servers.js";
import { Cluster, NODE_ADDRESS, SANDBOX_IMAGE } from "./cluster.js";

/** As in docs/kubernetes-sandbox.md. */
const RULES = [
  { apiGroups: [""], resources: ["pods"], verbs: ["create", "get", "list", "delete"] },
  { apiGroups: [""], resources: ["pods/exec"], verbs: ["create", "get"] },
];
const RBAC = "rbac.authorization.k8s.io";

/** A team whose runner has no Docker, and only the documented Role in a `restricted` namespace of its own. */
export class OnCluster extends Team {
  readonly cluster = new Cluster(inject("cluster"));
  readonly namespace = `sandboxes-${randomBytes(4).toString("hex")}`;

  static async start({ config = {}, env = {}, kubernetes = {} } = {}) {
    const team = (await super.start({ config, env, runner: false })) as OnCluster;
    const { cluster, runner } = team;
    await Promise.all([team.admit(), cluster.expose(team.port), cluster.expose(Number(new URL(team.nats.url).port))]);
    runner.prefix = [...cluster.prefix, "env", "-u", "KUBECONFIG", `HOME=${runner.folder}`];
    runner.env.DOCKER_HOST = `unix://${runner.folder}/no-engine.sock`;
    await team.restartRunner(kubernetes);
    return team;
  }

  /** `changes` go under `runner.kubernetes`. */
  async configureRunner(changes = {}) {
    const kubernetes = {
      namespace: this.namespace,
      image: SANDBOX_IMAGE,
      image_pull_policy: "Never",
      runtime_class_name: "loopback",
      requests: { cpus: 0.05 },
      isolation_check: { address: NODE_ADDRESS, port: await freePort() },
      kubeconfig: join(this.runner.folder, "kubeconfig"),
      ...changes,
    };
    this.runner.configure({ runner: { sandbox: "kubernetes", slots: 4, kubernetes } });
  }

  async restartRunner(changes = {}) {
    await end(this.runnerProcess, "SIGINT");
    await this.configureRunner(changes);
    await this.startRunner();
  }

  kubectl(...args: string[]) {
    return this.cluster.kubectl("--namespace", this.namespace, ...args);
  }

  async pods() {
    return JSON.parse(await this.kubectl("get", "pods", "--output", "json")).items;
  }

  inPod({ metadata }, argv) {
    return this.kubectl("exec", metadata.name, "--container", "worker", "--", ...argv);
  }

  override async inEverySandbox(argv) {
    for (const pod of await this.pods()) await this.inPod(pod, argv).catch(() => {});
  }

  override async workerSandbox(id) {
    await this.logged(id, "started");
    // The verifier's pod has the same labels.
    for (const pod of await this.pods()) {
      if (pod.metadata.labels["countersign.task"] !== id) continue;
      if (await this.inPod(pod, ["ls", "/tmp/packet"]).catch(() => "")) return pod;
    }
    throw new Error(`No pod runs the worker of ${id}.`);
  }

  override async killWorkerSandbox(id) {
    await this.kubectl("delete", "pod", (await this.workerSandbox(id)).metadata.name);
  }

  override async noContainerLeft() {
    await expect.poll(() => this.kubectl("get", "pods", "--output", "name")).toBe("");
  }

  override async remove() {
    await super.remove();
    this.cluster.unexpose();
    await this.cluster.kubectl("delete", "namespace", this.namespace, "--wait=false");
  }

  private async admit() {
    const { cluster, namespace } = this;
    const metadata = { name: "runner", namespace };
    const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
    await cluster.apply(
      { apiVersion: "v1", kind: "Namespace", metadata: { name: namespace, labels } },
      { apiVersion: "v1", kind: "ServiceAccount", metadata },
      { apiVersion: `${RBAC}/v1`, kind: "Role", metadata, rules: RULES },
      {
        apiVersion: `${RBAC}/v1`,
        kind: "RoleBinding",
        metadata,
        roleRef: { apiGroup: RBAC, kind: "Role", name: "runner" },
        subjects: [{ kind: "ServiceAccount", ...metadata }],
      },
    );
    await this.kubectl("wait", "--for=create", "serviceaccount/default", "--timeout=3m");
    const token = await this.kubectl("create", "token", "runner", "--duration=6h");
    const admin = JSON.parse(await cluster.kubectl("config", "view", "--output", "json"));
    const kubeconfig = { ...admin, users: [{ name: "admin", user: { token } }] };
    writeFiles(this.runner.folder, { kubeconfig: JSON.stringify(kubeconfig) });
  }
}
