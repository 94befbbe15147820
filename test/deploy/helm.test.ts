// One release, taken through docs/helm.md in order.
import { chownSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { writeFiles } from "../../scripts/lib/installation.mjs";
import { startProvider } from "../../scripts/lib/scripted-provider.mjs";
import { newToken } from "../../proto/token.js";
import { Cluster, NODE_ADDRESS } from "../cluster/cluster.js";
import { buildPodImage } from "../cluster/pod-image.js";
import { createAuthority } from "../support/certificates.js";
import { startNats } from "../support/servers.js";
import { serveExternalMetrics } from "./external-metrics.js";
import { commandsIn, IMAGES, KEY, NEXT_RELEASE, ROOT, runShell, serverConfig, User } from "./support.js";

const SANDBOX_IMAGE = "localhost/countersign-test-sandbox:1";
const CONTROL_PLANE = "deployment/countersign-control-plane";
const SANDBOXES = ["--namespace", "countersign-sandboxes"];

let cluster: Cluster, user: User, provider, values, authority, nats, metrics;

const kubectl = (...args) => cluster.kubectl("--namespace", "countersign", ...args);
const get = async (...args) => JSON.parse(await kubectl("get", ...args, "--output", "json"));
const podsOf = async (part) => (await get("pods", "--selector", `app.kubernetes.io/component=${part}`)).items;
const secret = (name, stringData) => ({
  apiVersion: "v1",
  kind: "Secret",
  metadata: { name, namespace: "countersign" },
  stringData,
});

/** Runs commands where the manual does: beside values.yaml and deploy/. */
const operate = (source) => runShell(cluster.prefix, desk(), source);
const desk = () => join(cluster.folder, "state/desk");
const follow = (heading) => operate(commandsIn("backup.md", "Helm") + commandsIn("backup.md", heading));
const set = (changes) => writeFiles(desk(), { "values.yaml": JSON.stringify(Object.assign(values, changes)) });

function helm(changes = {}, flags = "") {
  set(changes);
  const install = "helm upgrade --install countersign deploy/helm --namespace countersign --values values.yaml";
  return operate(`${install} --wait --timeout 10m ${flags}`);
}

async function serviceUrl() {
  return `http://${(await get("service", "countersign-control-plane")).spec.clusterIP}:7420`;
}

async function release({ id }) {
  const pods = await cluster.kubectl(...SANDBOXES, "get", "pods", "--selector", `countersign.task=${id}`, "-o", "name");
  // The verifier's pod has the same labels, and may still be starting.
  const touch = (pod) => cluster.kubectl(...SANDBOXES, "exec", pod, "--container", "worker", "--", "touch", "/tmp/go");
  await Promise.any(pods.split("\n").map(touch));
}

beforeAll(async () => {
  [cluster, provider] = await Promise.all([Cluster.start(), startProvider(() => ({ text: "Done." }))]);
  authority = createAuthority();
  mkdirSync(desk());
  symlinkSync(join(ROOT, "deploy"), join(desk(), "deploy"));
  await buildPodImage(SANDBOX_IMAGE, { agents: ["claude-code"] });
  await cluster.load(...Object.values(IMAGES), SANDBOX_IMAGE);
  const { port } = new URL(provider.url);
  await cluster.expose(Number(port), NODE_ADDRESS);

  // The cluster has no provisioner.
  const path = join(cluster.folder, "state/postgres");
  mkdirSync(path);
  chownSync(path, 999, 999);
  const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
  await cluster.apply(
    { apiVersion: "v1", kind: "Namespace", metadata: { name: "countersign", labels } },
    {
      apiVersion: "v1",
      kind: "PersistentVolume",
      metadata: { name: "postgres" },
      spec: { capacity: { storage: "20Gi" }, accessModes: ["ReadWriteOnce"], hostPath: { path } },
    },
  );
  values = {
    image: IMAGES.service,
    config: serverConfig(`http://${NODE_ADDRESS}:${port}`),
    keys: { TEST_KEY: KEY },
    sandbox: { image: SANDBOX_IMAGE, runtimeClassName: "loopback", config: { requests: { cpus: 0.05 } } },
    postgresql: { image: IMAGES.postgres },
    nats: { image: IMAGES.nats },
  };
});

afterEach(async ({ task }) => {
  if (task.result?.state !== "fail") return;
  const logs = ["logs", "--selector", "app.kubernetes.io/name=countersign", "--all-containers", "--prefix"];
  console.error(await cluster.kubectl("get", "pods", "--all-namespaces"), await kubectl(...logs).catch(String));
});

afterAll(async () => {
  provider?.close();
  metrics?.close();
  authority?.remove();
  await nats?.stop();
  await user?.remove();
  await cluster?.stop();
});

test.each([
  ["image=", /\/image/],
  ["runner.replica=2", /replica/],
  ["controlPlane.replicas=0", /controlPlane\/replicas/],
  ["ingress.enabled=true", /ingress\/host/],
  ["sandbox.namespace=countersign", /must not be the release's own/],
  ["config.tls.cert_file=cert.pem", /End TLS at the ingress/],
])("--set %s is refused", async (setting, message) => {
  await expect(helm({}, `--set ${setting}`)).rejects.toThrow(message);
});

test("one command installs it under the restricted level, and Claude Code's change lands", async () => {
  const notes = await helm();
  const bootstrap = /kubectl .* admin bootstrap .*/.exec(notes)[0].split(" ");
  user = new User(cluster.prefix, await serviceUrl(), await cluster.run(bootstrap));
  user.env.COUNTERSIGN_ALLOW_CLEARTEXT = "1";
  expect(await podsOf("control-plane")).toHaveLength(2);
  expect(await user.runner("kubernetes")).toMatchObject({ state: "online", processes: 1 });
  await user.landWithClaudeCode(provider);
  await expect.poll(() => cluster.kubectl(...SANDBOXES, "get", "pods", "--output", "name")).toBe("");
});

test("only the runner has a service account's token, and that is good only for sandboxes' pods", async () => {
  const { items } = await get("pods");
  const withToken = items.filter(({ spec }) => spec.volumes.some(({ name }) => name.startsWith("kube-api-access")));
  expect(withToken.map(({ metadata }) => metadata.labels["app.kubernetes.io/component"])).toEqual(["runner"]);
  const may = (...what) =>
    cluster
      .kubectl("auth", "can-i", "--as", "system:serviceaccount:countersign:countersign-runner", ...what)
      .catch(() => "no");
  expect(await may("create", "pods", ...SANDBOXES)).toBe("yes");
  expect(await may("get", "secrets", ...SANDBOXES)).toBe("no");
  expect(await may("create", "pods", "--namespace", "countersign")).toBe("no");
  expect(await may("get", "secrets", "--namespace", "countersign")).toBe("no");

  const monitor = ["exec", "deployment/countersign-nats", "--", "wget", "-qO-", "127.0.0.1:8222/connz?auth=true"];
  const users = JSON.parse(await kubectl(...monitor)).connections.map(({ authorized_user }) => authorized_user);
  const { runners } = await user.ok(["admin", "nats-config"]);
  expect(new Set(users)).toEqual(new Set([runners[0].nkey, "countersign"]));
  const budgets = (await get("poddisruptionbudgets")).items.map(({ status }) => status.expectedPods);
  expect(budgets).toEqual([2, 1]);
});

test("an upgrade migrates the database, and the tasks that were running finish where they are", async () => {
  const tasks = [await user.startHeld(), await user.startHeld()];
  const { data } = await get("secret", "countersign");
  set({ image: IMAGES.next });
  await operate(commandsIn("upgrading.md", "Helm"));
  const query = "SELECT indexname FROM pg_indexes WHERE indexname = 'next_release'";
  const psql = ["exec", "statefulset/countersign-postgres", "--", "psql", "-U", "countersign", "-Atc", query];
  expect(await kubectl(...psql)).toBe("next_release");
  expect((await get("secret", "countersign")).data).toEqual(data);
  const draining = (await podsOf("runner")).filter(({ metadata }) => metadata.deletionTimestamp);
  expect(draining.map(({ spec }) => spec.containers[0].image)).toEqual([IMAGES.service]);

  await Promise.all(tasks.map(release));
  for (const task of tasks) {
    await user.land(task);
    expect(await user.starts(task)).toBe(1);
  }
  await expect.poll(() => podsOf("runner")).toHaveLength(1);
  expect(await user.runner("kubernetes")).toMatchObject({ processes: 1, release: NEXT_RELEASE });
  await user.land(await user.startScript());
});

test("a change of settings rolls out, and a cluster that ignores the sandboxes' policy gets no task", async () => {
  const { runtimeClassName, ...sandbox } = values.sandbox;
  const config = { ...values.config, access: { session: "1h" } };
  await helm({ sandbox, config, controlPlane: { strategy: "RollingUpdate" } });
  await expect.poll(() => podsOf("runner")).toHaveLength(1);
  await expect.poll(() => podsOf("control-plane")).toHaveLength(2);
  const { id } = await user.startScript();
  expect(await user.json(["wait", id])).toMatchObject({
    status: "sandbox_unavailable",
    message: expect.stringContaining("not isolated"),
  });
  await helm({ sandbox: { ...sandbox, runtimeClassName }, controlPlane: { replicas: 1 } });
  await expect.poll(() => podsOf("runner")).toHaveLength(1);
  await expect.poll(() => podsOf("control-plane")).toHaveLength(1);
});

test("a backup restores into a release that has existing secrets, external servers and an ingress", async () => {
  const task = await user.startScript();
  await user.approve(task);
  const key = await user.signingKey();
  await follow("Back up with Helm");
  await cluster.run(["helm", "uninstall", "countersign", "--namespace", "countersign", "--wait", "--timeout", "5m"]);
  expect(await kubectl("get", "secrets,persistentvolumeclaims", "--output", "name")).toBe(
    "secret/countersign\npersistentvolumeclaim/data-countersign-postgres-0",
  );

  const runnerToken = newToken();
  const env = { COUNTERSIGN_RUNNER_TOKEN: runnerToken, COUNTERSIGN_NATS_URL: "tls://fleet:password@nats" };
  const { config: users } = await user.json(["admin", "nats-config", "--offline"], { env });
  nats = await startNats(`tls ${JSON.stringify(authority.issue("nats", `IP:${NODE_ADDRESS}`))}\n${users}`);
  const natsPort = Number(nats.address.split(":")[1]);
  await cluster.expose(natsPort, NODE_ADDRESS);
  const database = ["POSTGRES_USER=other", "POSTGRES_PASSWORD=password", "PGDATA=/var/lib/postgresql/data"];
  const asPostgres = JSON.stringify({ spec: { securityContext: { runAsUser: 999 } } });
  const pod = ["database", "--image", IMAGES.postgres, "--expose", "--port", "5432", "--overrides", asPostgres];
  await cluster.kubectl("run", ...pod, ...database.flatMap((variable) => ["--env", variable]));
  await expect.poll(() => cluster.kubectl("logs", "database").catch(String)).toContain("ready to accept connections");
  await cluster.apply(
    secret("own", { "secret-key": "k".repeat(32), "runner-token": runnerToken }),
    secret("own-keys", { TEST_KEY: KEY }),
    secret("database", { url: "postgresql://other:password@database.default/other" }),
    secret("nats", {
      url: `tls://fleet:password@${NODE_ADDRESS}:${natsPort}`,
      "runner-url": `tls://${NODE_ADDRESS}:${natsPort}`,
    }),
  );
  await kubectl("create", "configmap", "authority", `--from-literal=ca.crt=${readFileSync(authority.file)}`);

  await helm({
    keys: {},
    existingSecret: "own",
    existingKeysSecret: "own-keys",
    caConfigMap: "authority",
    postgresql: { existingSecret: "database" },
    nats: { existingSecret: "nats" },
    ingress: { enabled: true, host: "countersign.test", className: "none", tlsSecret: "certificate" },
  });
  expect(await follow("Restore with Helm")).toMatch(/^Restored .* database\.default\/other/m);

  user.env.COUNTERSIGN_URL = await serviceUrl();
  expect(await user.signingKey()).toBe(key);
  await user.apply(task);
  await user.landWithClaudeCode(provider);
  await expect.poll(async () => (await get("pods")).items).toHaveLength(2);
  const bootstrap = await kubectl(
    "exec",
    CONTROL_PLANE,
    "--",
    "countersign",
    "admin",
    "bootstrap",
    "operator",
    "--json",
  );
  expect(JSON.parse(bootstrap).url).toBe("https://countersign.test");
  expect(await kubectl("describe", "ingress")).toMatch(/countersign-control-plane:http \(10\.244\.[\d.]+:7420\)/);
});

test("a queue brings more runners", async () => {
  const autoscaling = { enabled: true, maxReplicas: 2, queuedPerRunner: 1 };
  await helm({ runner: { config: { slots: 1 }, autoscaling } }, "--wait=hookOnly");
  await kubectl("rollout", "status", "deployment/countersign-runner");
  await expect.poll(() => user.runner("kubernetes")).toMatchObject({ processes: 1, slots: 1 });
  const [{ status }] = await podsOf("control-plane");
  metrics = await serveExternalMetrics(cluster, authority.issue("metrics"), async (name) => {
    const page = await cluster.run(["busybox", "wget", "-qO-", `http://${status.podIP}:9464/metrics`]);
    return new RegExp(`^${name} (.*)`, "m").exec(page)[1];
  });
  await user.startHeld();
  const waiting = await user.startScript("echo started");
  await user.startScript();
  await expect.poll(() => user.runner("kubernetes")).toMatchObject({ processes: 2 });
  await expect.poll(() => user.starts(waiting)).toBe(1);
});

test("maintenance stops the runners that the autoscaler started", async () => {
  await helm({ maintenance: true }, "--wait=hookOnly");
  expect((await get("deployment", "countersign-runner")).spec.replicas).toBe(0);
});
