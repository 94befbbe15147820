// What only the Kubernetes sandbox has. All that it shares with Docker's is in the conformance suite.
import { readdirSync, rmSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { startProvider } from "../../scripts/lib/scripted-provider.mjs";
import { HOLD, SCRIPT_ROUTE } from "../support/deployments.js";
import { startRegistry } from "../support/registry.js";
import { end, freePort } from "../support/servers.js";
import { NODE_ADDRESS, SANDBOX_IMAGE } from "./cluster.js";
import { OnCluster } from "./on-cluster.js";

const KEY = "dummy-key-that-must-stay-outside";
const FILES = { "a.txt": "a\n" };
const DONE = { status: "ok", waiting_for: "approval", attempt: 1 };
const CALL_MODEL = `curl -s $ANTHROPIC_BASE_URL/v1/messages -d '{"model":"claude-haiku-4-5","max_tokens":9,"messages":[]}'`;

let cs: OnCluster, provider, registry;
beforeAll(async () => {
  [provider, registry] = await Promise.all([startProvider(() => ({ text: "Hello." })), startRegistry()]);
  const model = { provider: "scripted", model: "claude-haiku-4-5" };
  cs = await OnCluster.start({
    env: { TEST_KEY: KEY },
    config: {
      providers: {
        scripted: { protocol: "anthropic", base_url: provider.url, key_env: "TEST_KEY" },
        openai: { protocol: "openai", base_url: provider.url, key_env: "TEST_KEY" },
      },
      routes: {
        modelled: { ...SCRIPT_ROUTE, ...model },
        codex: { agent: "codex", provider: "openai", model: "gpt-5.5" },
      },
      sandbox: { memory_mb: 256, disk_mb: 32 },
      setup: { registries: { npm: { url: registry.url } } },
    },
  });
});
afterEach(() => cs.noContainerLeft());
afterAll(async () => {
  provider?.close();
  registry?.close();
  await cs?.remove();
});

const run = (source, ...flags) => cs.run(cs.repository(FILES), source, ...flags);
const states = async (id) => (await cs.json(["show", id])).invocations.map(({ state }) => state);
const unavailable = (cause: RegExp) => ({
  code: 3,
  status: "sandbox_unavailable",
  message: expect.stringMatching(cause),
});

function expectDone(task) {
  expect(task, task.message).toMatchObject(DONE);
}

/** Until the test ends. */
async function runnerWith(changes) {
  onTestFinished(() => cs.restartRunner());
  await cs.restartRunner(changes);
}

/** Until the test ends. */
async function create(object) {
  await cs.cluster.apply({ ...object, metadata: { name: "test", namespace: cs.namespace } });
  onTestFinished(async () => void (await cs.kubectl("delete", object.kind, "test", "--ignore-not-found")));
}

describe("a pod", () => {
  test("is admitted where `restricted` is enforced, and has its limits but no token, secret or log", async () => {
    const careless = cs.kubectl("run", "careless", "--image", SANDBOX_IMAGE, "--dry-run=server");
    await expect(careless).rejects.toThrow('violates PodSecurity "restricted');

    const source = `${CALL_MODEL}; echo private-words | tee /proc/1/fd/1; ${HOLD}`;
    const { id } = await run(source, "--worker", "modelled", "--detach");
    const pod = await cs.workerSandbox(id);
    expect(pod.spec).toMatchObject({ runtimeClassName: "loopback", automountServiceAccountToken: false });
    expect(pod.spec.volumes.filter(({ emptyDir }) => !emptyDir)).toEqual([]);
    const worker = pod.spec.initContainers.find(({ name }) => name === "worker");
    expect(worker.resources.limits).toEqual({ cpu: "2", memory: "256Mi" });
    expect(JSON.stringify(pod)).not.toMatch(new RegExp(`${KEY}|cst_`));
    const look = "ls /var/run/secrets 2>&1; grep ^Seccomp: /proc/self/status";
    expect(await cs.inPod(pod, ["sh", "-c", look])).toMatch(/No such file.*\nSeccomp:\s2$/);
    expect(await cs.kubectl("logs", pod.metadata.name, "--all-containers")).toBe("");
    await cs.json(["cancel", id]);
  });

  test("passes on a gate's exit status and odd arguments, and does not wait for what it leaves running", async () => {
    const work = "grep -q 'last gate run' /tmp/packet && echo 'NEEDS_CONTEXT: stop' || touch b";
    const odd = `printf '%s|' "it's" '$1' 'two\nlines' é`;
    const task = await run(work, "--gate", `sleep 3000 & ${odd}`, "--gate", "echo no >&2; exit 42");
    expect((await cs.json(["show", task.id])).invocations[1].result.gates).toMatchObject([
      { outcome: "passed", exit_code: 0, output: "it's|$1|two\nlines|é|" },
      { outcome: "failed", exit_code: 42, output: "no\n" },
    ]);
  });
});

describe("a worker's container that dies", () => {
  async function killContainer(id) {
    const { status } = await cs.workerSandbox(id);
    const { containerID } = status.initContainerStatuses.find(({ name }) => name === "worker");
    await cs.cluster.ctr("task", "kill", "--signal", "KILL", containerID.split("//")[1]);
  }

  test("costs no attempt", async () => {
    const { id } = await run(`${HOLD}; touch b`, "--detach");
    await killContainer(id);
    expectDone(await cs.release(cs.json(["wait", id])));
    expect(await states(id)).toEqual(["revoked", "finished", "finished"]);
  });

  // Under cgroup v2 the kernel kills the whole container. Under v1 it kills one process, and the test does the rest.
  test("at its memory limit is reported as that, and its work is kept", async () => {
    const hog = `node -e 'const a = []; for (;;) a.push(Buffer.alloc(1e7, 1))'`;
    const { id } = await run(`echo partial > b.txt; ${hog} || true; ${HOLD}`, "--detach");
    const ended = cs.json(["wait", id]);
    await Promise.race([ended, killContainer(id).catch(() => ended)]);
    expect(await ended).toMatchObject({ ...unavailable(/sandbox\.memory_mb/), files: [{ path: "b.txt" }] });
  });

  test("because the kubelet found more on its disk than the runner could see is reported as that", async () => {
    const fill =
      "mkdir /tmp/d; for n in 1 2 3 4 5; do exec 3>/tmp/d/$n; chmod 0 /tmp/d; head -c 25000000 /dev/zero >&3";
    const task = await run(`${fill}; chmod 700 /tmp/d; done; chmod 0 /tmp/d; sleep 500`);
    expect(task).toMatchObject(unavailable(/sandbox\.disk_mb/));
  });
});

describe("isolation", () => {
  test("is not taken on trust: where a deny-all policy is ignored, no task starts", async () => {
    const spec = { podSelector: {}, policyTypes: ["Ingress", "Egress"] };
    await create({ apiVersion: "networking.k8s.io/v1", kind: "NetworkPolicy", spec });
    await runnerWith({ runtime_class_name: undefined });
    const calls = provider.calls.length;
    const task = await run(`echo the worker ran; ${CALL_MODEL}`, "--worker", "modelled");
    expect(task).toMatchObject(unavailable(/not isolated: it reached the runner at 10\.200\.0\.1.*NetworkPolicy/));
    expect(await cs.logs(task.id)).not.toContain("the worker ran");
    expect(provider.calls).toHaveLength(calls);
  });

  // The cluster's plugin enforces no policy, so a rule in the node's own network does what one would.
  test.each(["DROP", "REJECT"])(
    "holds while the node does %s a pod's packets, and is checked in each pod",
    async (to) => {
      const port = await freePort();
      const rule = ["INPUT", "-i", "cni0", "-p", "tcp", "--dport", String(port), "-j", to];
      await cs.cluster.run(["iptables", "-I", ...rule]);
      await runnerWith({ runtime_class_name: undefined, isolation_check: { address: NODE_ADDRESS, port } });
      expectDone(await run("grep -q eth0 /proc/net/dev; touch b"));

      await cs.cluster.run(["iptables", "-D", ...rule]);
      expect(await run("touch b")).toMatchObject(unavailable(/not isolated/));
    },
  );

  test("is not assumed when the runner cannot listen", async () => {
    // The API server has this port.
    await runnerWith({ isolation_check: { address: NODE_ADDRESS, port: 6443 } });
    expect(await run("touch b")).toMatchObject(unavailable(/cannot listen on port 6443.*EADDRINUSE/));
  });
});

describe("a runner that is killed", () => {
  async function killMidTask() {
    const { id } = await run(`${HOLD}; touch b`, "--detach");
    await cs.workerSandbox(id);
    // The verifier's is started early.
    const phases = async () => (await cs.pods()).map(({ status }) => status.phase);
    await expect.poll(phases).toEqual(["Running", "Running"]);
    await cs.killRunner();
    return { id, phases };
  }

  test("removes its pods when it comes back, and the task goes on", async () => {
    const { id } = await killMidTask();
    await cs.startRunner();
    expectDone(await cs.release(cs.json(["wait", id])));
  });

  test("for good leaves nothing running, and another runner removes its pods and takes the task", async () => {
    const { id, phases } = await killMidTask();
    await expect.poll(phases).toEqual(["Succeeded", "Succeeded"]);
    rmSync(join(cs.runner.home, "runner"), { recursive: true });
    await cs.startRunner();
    expectDone(await cs.release(cs.json(["wait", id])));
  });
});

test("an environment is an archive, which outlives the runner and is made again if it is damaged", async () => {
  await registry.publish("dependency", "1.0.0");
  const repo = cs.repository(registry.npmProject({ dependency: "1.0.0" }));
  const downloadsAfterTask = async () => {
    expectDone(await cs.run(repo, "touch b", "--gate", `node -e 'require("dependency")'`));
    return registry.downloads("dependency");
  };
  expect(await downloadsAfterTask()).toBe(1);
  await cs.restartRunner();
  expect(await downloadsAfterTask()).toBe(1);

  const folder = join(cs.runner.home, "runner/archives");
  expect(readdirSync(folder)).toHaveLength(1);
  truncateSync(join(folder, readdirSync(folder)[0]), 300);
  expect(await downloadsAfterTask()).toBe(2);
});

describe("images", () => {
  const onImage = (image, files = {}) =>
    cs.run(cs.repository({ ".countersign.yaml": JSON.stringify({ image }), ...files }), "touch b");

  test("that a repository names must be prebuilt and listed", async () => {
    await runnerWith({ images: { "team/tools:1": SANDBOX_IMAGE, "team/plain:1": "localhost/busybox:1" } });
    expectDone(await onImage("team/tools:1"));
    expect(await onImage("team/plain:1")).toMatchObject(unavailable(/must be one from countersign image --for-pods/));
    const refused = (cause) => ({ status: "needs_context", message: expect.stringMatching(cause) });
    expect(await onImage("team/other:1")).toMatchObject(refused(/team\/other:1 prebuilt.*runner\.kubernetes\.images/));
    expect(await onImage("Dockerfile", { Dockerfile: "FROM team/tools:1\n" })).toMatchObject(
      refused(/cannot build Dockerfile/),
    );
  });

  test("must hold the route's agent", async () => {
    expect(await run("", "--worker", "codex")).toMatchObject(unavailable(/does not hold codex.*--for-pods/));
  });
});

describe("a pod that cannot start", () => {
  test.each([
    ["image", { image: "localhost/absent:1" }, /ErrImageNeverPull.*localhost\/absent:1/],
    ["RuntimeClass", { runtime_class_name: "absent" }, /RuntimeClass "absent" not found/],
    [
      "node",
      { node_selector: { pool: "absent" }, start_timeout_seconds: 8 },
      /lost 4 times.*start_timeout_seconds.*selector/,
    ],
  ])("for want of its %s says so", async (_, changes, cause) => {
    await runnerWith(changes);
    expect(await run("touch b")).toMatchObject(unavailable(cause));
  });

  test("for a used-up quota waits for it", async () => {
    await create({ apiVersion: "v1", kind: "ResourceQuota", spec: { hard: { pods: "0" } } });
    await cs.kubectl("wait", "--for=jsonpath={.status.hard.pods}=0", "resourcequota/test", "--timeout=3m");
    const refusals = async () => {
      const metrics = await cs.kubectl("get", "--raw", "/metrics");
      return Number(
        /^apiserver_request_total\{code="403".*resource="pods".*verb="POST".* (\d+)$/m.exec(metrics)?.[1] ?? 0,
      );
    };
    const before = await refusals();
    const { id } = await run("touch b", "--detach");
    await expect.poll(refusals).toBeGreaterThan(before + 1);
    await cs.kubectl("delete", "resourcequota", "test");
    expectDone(await cs.json(["wait", id]));
    expect(await states(id)).toEqual(["finished", "finished"]);
  });
});

describe("a runner's permissions", () => {
  test("are reported by doctor", async () => {
    const { checks } = await cs.server.json(["doctor"]);
    expect(JSON.stringify(checks)).toContain(`Kubernetes, in the namespace ${cs.namespace}`);
  });

  test("are checked before it claims anything", async () => {
    onTestFinished(() => cs.restartRunner());
    await end(cs.runnerProcess, "SIGINT");
    await cs.configureRunner({ namespace: "default" });
    expect(await cs.runner.json(["runner"])).toMatchObject(
      unavailable(/namespace default, the runner may not create pods, .*get pods\/exec/),
    );
  });
});
