// The parts of the Kubernetes sandbox that need no cluster. test/cluster has the rest.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { WebSocketServer } from "ws";
import { KubernetesConfig } from "../../proto/kubernetes-config.js";
import { SandboxLimits } from "../../proto/sandbox-limits.js";
import { checkTag } from "../../runner/environments/pod-image.js";
import type { Api } from "../../runner/sandbox/kubernetes/api.js";
import { Archives } from "../../runner/sandbox/kubernetes/archives.js";
import { ExecStream } from "../../runner/sandbox/kubernetes/exec-stream.js";
import { Isolation } from "../../runner/sandbox/kubernetes/isolation.js";
import { Pod } from "../../runner/sandbox/kubernetes/pod.js";
import { podSpec } from "../../runner/sandbox/kubernetes/pod-spec.js";
import { Pods } from "../../runner/sandbox/kubernetes/pods.js";
import { tie, type Sandbox } from "../../runner/sandbox/sandbox.js";
import { scratchFolder } from "../support/files.js";

const LEAST = { namespace: "sandboxes", image: "sandbox:1" };
const limits = SandboxLimits.parse({ memory_mb: 256, cpus: 0.1 });

test("an operator's settings reach the pod, but cannot take it out of its policy or ask for more than its limits", () => {
  const config = KubernetesConfig.parse({
    ...LEAST,
    runtime_class_name: "gvisor",
    architecture: "arm64",
    image_pull_secrets: "registry",
    node_selector: { pool: "sandboxes" },
    tolerations: [{ key: "sandboxes", operator: "Exists" }],
    labels: { team: "a", "app.kubernetes.io/name": "other" },
  });
  const { metadata, spec } = podSpec(config, { name: "pod", image: "sandbox:1", limits, instance: "me" });
  expect(metadata.labels).toEqual({
    team: "a",
    "app.kubernetes.io/name": "countersign-sandbox",
    "countersign.runner": "me",
  });
  expect(spec).toMatchObject({
    runtimeClassName: "gvisor",
    imagePullSecrets: [{ name: "registry" }],
    nodeSelector: { pool: "sandboxes", "kubernetes.io/arch": "arm64" },
    tolerations: [{ key: "sandboxes", operator: "Exists" }],
  });
  const amounts = { cpu: "100m", memory: "256Mi" };
  expect(spec.initContainers.find(({ name }) => name === "worker").resources).toEqual({
    limits: amounts,
    requests: amounts,
  });
});

test.each(["127.0.0.1", "0.0.0.0", "::", "::1", "::ffff:127.0.0.1", "runner"])(
  "the isolation check cannot be given %s, which no pod could reach anyway",
  (address) => {
    const { error } = KubernetesConfig.safeParse({ ...LEAST, isolation_check: { address } });
    expect(error.issues[0].path).toEqual(["isolation_check", "address"]);
  },
);

test("a pod image's name is checked before the engine is asked", () => {
  for (const tag of ["sandbox", "a_b/c--d:V1.0", "Registry.example.com:5000/team/sandbox:0.1.0"]) checkTag(tag);
  for (const tag of ["", "Bad Tag", "Upper:1", "a//b", "../a", "a:", "https://example.com/a", "a@sha256:12"]) {
    expect(() => checkTag(tag), tag).toThrow("--for-pods takes a name");
  }
});

test("a sandbox that died is still destroyed when its lease ends", () => {
  const [lease, destroy] = [new AbortController(), vi.fn()];
  tie({ ended: AbortSignal.abort(), destroy } as unknown as Sandbox, lease.signal);
  lease.abort();
  expect(destroy).toHaveBeenCalledOnce();
});

describe("a runner's pods", () => {
  const podsOn = (api) => new Pods(KubernetesConfig.parse(LEAST), api as Api, new Archives(scratchFolder()), "me");

  test("are reaped at once, and another's only when ended or long abandoned", async () => {
    const pod = (name, phase, hours = 0) => ({
      metadata: {
        name,
        labels: { "countersign.runner": name.split("-")[0] },
        creationTimestamp: new Date(Date.now() - hours * 3600_000),
      },
      status: { phase },
    });
    const all = [
      pod("me-running", "Running"),
      pod("other-running", "Running", 9),
      pod("other-starting", "Pending", 1),
      pod("other-stuck", "Pending", 3),
      pod("other-ended", "Failed"),
    ];
    const deleted = new Set();
    const pods = podsOn({ list: async () => all, delete: async (name) => deleted.add(name) });
    await pods.reap();
    expect([...deleted]).toEqual(["me-running", "other-stuck"]);
    await pods.reap();
    expect([...deleted]).toEqual(["me-running", "other-stuck", "other-ended"]);
  });

  test("are deleted at shutdown only once a request to create one has been answered", async () => {
    const calls = [];
    const pods = podsOn({
      create: () => sleep(1).then(() => calls.push("created")),
      get: async () => undefined,
      delete: async () => calls.push("deleted"),
    });
    const starting = pods.start("sandbox:1", { image: "", limits, role: "sandbox" }, () => {});
    await Promise.all([expect(starting).rejects.toMatchObject({ outcome: "sandbox_lost" }), pods.close()]);
    expect(calls).toEqual(["created", "deleted"]);
  });
});

test("an archive is kept only if it was written whole", async () => {
  const folder = scratchFolder();
  const archives = new Archives(folder);
  const cut = archives.write("key", "sha256:ab", (write) =>
    write(Buffer.from("half")).then(() => Promise.reject("cut")),
  );
  await expect(cut).rejects.toBe("cut");
  expect(readdirSync(folder)).toEqual([]);
  await archives.write("key", "sha256:ab", (write) => write(Buffer.from("whole")));
  expect(readFileSync(archives.fileOf(await new Archives(folder).find("key")), "utf8")).toBe("whole");
});

describe("an exec's exit status", () => {
  async function endingWith(status) {
    const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
    onTestFinished(() => server.close());
    server.on("connection", (socket) => {
      if (status) socket.send(Buffer.from(`\x03${JSON.stringify(status)}`));
      socket.close();
    });
    await once(server, "listening");
    const stream = await ExecStream.open(`ws://127.0.0.1:${(server.address() as AddressInfo).port}`, {});
    for await (const printed of stream.output()) expect.unreachable(String(printed));
    stream.close();
    return stream.exitCode();
  }

  test("is the one that the runtime gave", async () => {
    expect(await endingWith({ details: { causes: [{ reason: "ExitCode", message: "42" }] } })).toBe(42);
  });

  test.each([undefined, { status: "Success" }])("is never taken from %j", async (status) => {
    await expect(endingWith(status)).rejects.toThrow("its connection broke");
  });
});

test("the end of a command's output is not lost to a runner that reads late @slow", async () => {
  // A real pipe, which the output overfills by less than the relay holds.
  const late = "sh worker-image/pod.sh relay | { sleep 5; wc -c; }";
  const child = spawn("sh", ["-c", late], { env: { PATH: process.env.PATH } });
  child.stdin.end("exec head -c 100000 /dev/zero\n");
  expect(await text(child.stdout)).toBe("100000\n");
});

test("a runner outside the cluster must say where pods can reach it", async () => {
  const isolation = new Isolation(KubernetesConfig.parse({ ...LEAST, kubeconfig: "elsewhere" }));
  await expect(isolation.check(async () => "blocked")).rejects.toThrow("isolation_check.address");
});

test.each([
  ["sandbox_lost", { phase: "Failed", reason: "OutOfcpu", message: "Pod was rejected" }],
  ["sandbox_lost", { initContainerStatuses: [{ state: { waiting: { reason: "ImagePullBackOff" } } }] }],
  ["sandbox_unavailable", { initContainerStatuses: [{ state: { waiting: { reason: "InvalidImageName" } } }] }],
])("a pod that does not start is %s when its status is %j", async (outcome, status) => {
  const api = { create: async () => undefined, get: async () => ({ status }) };
  await expect(new Pod(api, "pod", new AbortController().signal).launch({}, 60)).rejects.toMatchObject({ outcome });
});
