import { text } from "node:stream/consumers";
import Docker from "dockerode";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { commitAll, git, writeFiles } from "../../scripts/lib/installation.mjs";
import { startProvider } from "../../scripts/lib/scripted-provider.mjs";
import { ON_DOCKER, startEither } from "../support/conformance.js";
import { HOLD, script, SCRIPT_ROUTE, standsBy } from "../support/deployments.js";
import { filesOf, read } from "../support/files.js";

const KEY = "dummy-key-that-must-stay-outside";
const FILES = { "a.txt": "a\n", ".gitignore": "node_modules/\n" };
const docker = new Docker();

let cs, provider;
beforeAll(async () => {
  provider = await startProvider(() => ({ text: "Hello." }));
  cs = await startEither({
    env: { TEST_KEY: KEY },
    config: {
      providers: { scripted: { protocol: "anthropic", base_url: provider.url, key_env: "TEST_KEY" } },
      routes: {
        modelled: { ...SCRIPT_ROUTE, provider: "scripted", model: "claude-haiku-4-5" },
        hasty: { ...SCRIPT_ROUTE, timeout_seconds: 4 },
        impatient: { ...SCRIPT_ROUTE, idle_timeout_seconds: 4 },
      },
      sandbox: { memory_mb: 256, processes: 128, disk_mb: 64, output_mb: 700, delta_mb: 4 },
    },
  });
});
afterAll(async () => {
  provider?.close();
  await cs?.remove();
});

/** What `source` prints in the worker's sandbox, and in the verifier's. */
async function probe(source, { repo = cs.repository(FILES), flags = [] } = {}) {
  const task = await cs.run(
    repo,
    `(set +e; ${source}; true) 2>&1; echo b > b.txt`,
    "--worker",
    "modelled",
    "--gate",
    `(${source}; true) 2>&1`,
    ...flags,
  );
  expect(task, task.message).toMatchObject({ waiting_for: "approval" });
  return { task, worker: task.worker_summary ?? "", verifier: task.gates[0].output.trim() };
}

async function expectInBoth(source, expected) {
  expect(await probe(source)).toMatchObject({ worker: expected, verifier: expected });
}

describe("a sandbox", () => {
  test("has no interface but loopback, on which localhost works", async () => {
    const local = `node -e 'const s = require("http").createServer((q, r) => r.end("up")).listen(0, async () => { console.log(await (await fetch("http://localhost:" + s.address().port)).text()); process.exit() })'`;
    // The provider listens on this machine's loopback, which is not the sandbox's.
    const outward = `node -e 'fetch("${provider.url}").catch((e) => console.log(e.cause.code))'`;
    await expectInBoth(
      `tail -n +3 /proc/net/dev | cut -d: -f1 | tr -d ' '; ${local}; ${outward}`,
      "lo\nup\nECONNREFUSED",
    );
  });

  test("is not root, has no capabilities, cannot gain any, and can write only to its own places", async () => {
    const source =
      "id -un; grep -E '^(CapEff|CapBnd|NoNewPrivs)' /proc/self/status | tr -d '\\t'; " +
      "for d in /etc /usr /opt/countersign /opt/countersign/git /tmp $HOME; do touch $d/x 2>/dev/null && echo $d; done";
    await expectInBoth(
      source,
      "worker\nCapEff:0000000000000000\nCapBnd:0000000000000000\nNoNewPrivs:1\n/tmp\n/home/worker",
    );
  });

  test("holds git, a shell, Node and the usual tools @slow", async () => {
    await expectInBoth(
      "for p in git sh bash node npm awk sed grep find diff patch tar make ps nonesuch; do command -v $p >/dev/null || echo $p; done",
      "nonesuch",
    );
  });

  test("holds no key or token in any environment or file, even after a model call", async () => {
    const call = `curl -s $ANTHROPIC_BASE_URL/v1/messages -i -d '{"model":"claude-haiku-4-5","max_tokens":9,"messages":[]}' >/tmp/reply`;
    // The bracket keeps the pattern from finding itself, and the decoy shows that the search can find something.
    const search =
      "echo dummy-key-that-must-stay-outsid\\e >/tmp/decoy; grep -rlsE 'must-stay-outsid[e]|cst_[A-Za-z0-9_-]{43}' /proc/[0-9]*/environ /proc/[0-9]*/cmdline /etc /home /tmp /var /run /workspace /opt/countersign/*.* /dev/shm";
    const { worker, verifier } = await probe(`${call}; ${search}`);
    expect(provider.calls.at(-1).headers["x-api-key"]).toBe(KEY);
    expect([worker, verifier]).toEqual(["/tmp/decoy", "/tmp/decoy"]);
  });

  test.runIf(ON_DOCKER)(
    "has no mount, secret or privilege in the engine's record of it, and has its limits",
    async () => {
      const { id } = await cs.run(cs.repository(FILES), "echo started; sleep 600", "--worker", "modelled", "--detach");
      const container = await cs.workerSandbox(id);
      await cs.json(["cancel", id]);
      expect(container.Mounts).toEqual([]);
      expect(container.HostConfig).toMatchObject({
        Privileged: false,
        Init: true,
        NetworkMode: "none",
        Memory: 256 << 20,
        PidsLimit: 128,
        CpuQuota: 200_000,
      });
      expect(JSON.stringify(container)).not.toMatch(new RegExp(`${KEY}|cst_`));
    },
  );

  test("keeps the pipe out of the agent's reach", async () => {
    const source = `for pid in $(pgrep -u shim); do
      for fd in 0 1; do (: >/proc/$pid/fd/$fd) 2>/dev/null && echo writes; (: </proc/$pid/fd/$fd) 2>/dev/null && echo reads; done
      cat /proc/$pid/environ >/dev/null 2>&1 && echo environ; kill -0 $pid 2>/dev/null && echo signals; echo denied; done
      ls /home/shim >/dev/null 2>&1 || echo closed`;
    // In a pod the shim has a container of its own, so the agent cannot even see it.
    await expectInBoth(source, ON_DOCKER ? "denied\ndenied\nclosed" : "closed");
  });

  test("gives the verifier no model", async () => {
    const before = provider.calls.length;
    const { worker, verifier } = await probe(
      `curl -s -o /dev/null -w '%{http_code}' http://127.0.0.1:19283/v1/messages -d '{"model":"claude-haiku-4-5","max_tokens":9,"messages":[]}'`,
    );
    expect([worker, verifier, provider.calls.length - before]).toEqual(["200", "403", 1]);
  });

  test("survives model calls that are dropped half-way @slow", async () => {
    const { pid } = cs.server.server();
    const drop = `const s = require("net").connect(19283, "127.0.0.1", () => s.write("POST /v1/messages HTTP/1.1\\r\\nHost: x\\r\\nContent-Length: 9\\r\\n\\r\\n", () => s.destroy()))`;
    await probe(
      `node -e '(async () => { for (let n = 0; n < 300; n++) { ${drop}; await new Promise((done) => s.on("close", done)) } })()'`,
    );
    expect(cs.server.server().pid).toBe(pid);
  });

  test("shows the verifier nothing that the worker left but the delta", async () => {
    const leave =
      "mkdir node_modules; touch node_modules/dep /tmp/left ~/left /dev/shm/left /var/countersign/left .git/left; git tag left; (sleep 777 >/dev/null 2>&1 &); echo b > b.txt";
    const look =
      "find /workspace /tmp /home /dev/shm /var/countersign -name left -o -name dep 2>/dev/null; pgrep -x sleep; cat b.txt";
    expect((await cs.run(cs.repository(FILES), leave, "--gate", look)).gates[0].output).toBe("b\n");
  });

  test.runIf(ON_DOCKER)("that stood by is used once, and goes with its task", async () => {
    await probe("true");
    const standing = async () =>
      (await cs.runner.containers()).filter((each) => standsBy(each) && each.State === "running").map(({ Id }) => Id);
    await expect.poll(standing).toHaveLength(2);
    const ids = await standing();
    for (const id of ids) {
      const marking = await docker.getContainer(id).exec({ Cmd: ["touch", "/tmp/stood-by"], AttachStdout: true });
      await text(await marking.start({}));
    }
    await expectInBoth("ls /tmp | grep stood; touch /tmp/used", "stood-by");
    await expectInBoth("ls /tmp | grep -c -e stood -e used", "0");
    await expect.poll(async () => (await cs.runner.containers()).filter(({ Id }) => ids.includes(Id))).toEqual([]);
  });

  test.each(["KILL", "STOP"])(
    "whose worker sends %s to the shell that waits to capture it gives its delta",
    async (signal) => {
      const task = await cs.run(
        cs.repository(FILES),
        `echo b >b.txt; for p in $(ls /proc); do ! grep -qs countersign_lin[e] /proc/$p/cmdline || kill -${signal} $p; done`,
      );
      expect(task, task.message).toMatchObject({ waiting_for: "approval", files: [{ path: "b.txt" }] });
    },
  );

  test("holds no history, and no untracked file that looks like a secret", async () => {
    const repo = cs.repository({ ...FILES, "old.txt": "hunter-old" });
    git(repo, "rm", "--quiet", "old.txt");
    commitAll(repo);
    writeFiles(repo, {
      ".env.local": "PASSWORD=hunter-env",
      "notes.txt": "-----BEGIN RSA PRIVATE KEY-----\nhunter-pem",
      ".env.example": "hunter-example",
    });
    const { task, worker, verifier } = await probe(
      "git log --oneline --all | wc -l; git cat-file --batch-all-objects --batch | grep -ao 'hunter-[a-z]*'; ls -A | grep -E 'env|notes'",
      { repo },
    );
    expect([worker, verifier]).toEqual(Array(2).fill("1\nhunter-example\n.env.example"));
    expect(task.stderr).toMatch(/Held back.*\.env\.local, notes\.txt/);
    await cs.land(task, repo);
  });

  test("whose worker destroys its .git still gives the right delta, and the user's repository is untouched", async () => {
    const repo = cs.repository(FILES);
    const before = filesOf(repo, { withGit: true });
    const task = await cs.run(repo, "git worktree prune; rm -rf .git; echo b >> a.txt");
    expect(filesOf(repo, { withGit: true })).toEqual(before);
    await cs.land(task, repo);
    expect(read(repo, "a.txt")).toBe("a\nb\n");
  });
});

describe("gates", () => {
  const oneAttempt = (change) => `grep -q 'last gate run' /tmp/packet && echo 'NEEDS_CONTEXT: stop' || { ${change}; }`;

  test("may leave untracked files, but fail if they change a tracked one, even at the same size and date", async () => {
    const sneaky = "cp -p a.txt /tmp/a; echo z > a.txt; touch -r /tmp/a a.txt";
    const task = await cs.run(
      cs.repository(FILES),
      oneAttempt("echo b > b.txt"),
      "--gate",
      "touch coverage.xml a.txt",
      "--gate",
      sneaky,
      "--gate",
      "true",
    );
    const { invocations } = await cs.json(["show", task.id]);
    expect(invocations[1].result.gates).toMatchObject([
      { outcome: "passed" },
      { outcome: "changed_files", detail: "a.txt", exit_code: 0 },
    ]);
  });

  test.each([
    ["closing its folder to the observer", "echo z > shut/a.txt; chmod 700 shut"],
    ["putting a link in its folder's place", "mv shut moved; ln -s moved shut"],
    ["deleting it @slow", "rm shut/a.txt"],
  ])("cannot hide a change to a file by %s", async (_, gate) => {
    const repo = cs.repository({ ...FILES, "shut/a.txt": "a\n" });
    const task = await cs.run(repo, oneAttempt("echo b > b.txt"), "--gate", gate);
    expect((await cs.json(["show", task.id])).invocations[1].result.gates).toMatchObject([
      { outcome: "changed_files", detail: "shut/a.txt" },
    ]);
  });

  test("cannot hide a change by rewriting the record of the checkout @slow", async () => {
    const task = await cs.run(
      cs.repository(FILES),
      oneAttempt("echo b > b.txt"),
      "--gate",
      "echo z > a.txt; GIT_INDEX_FILE=/var/countersign/index git add a.txt",
    );
    expect((await cs.json(["show", task.id])).invocations[1].result.gates).toMatchObject([
      { outcome: "changed_files" },
    ]);
  });

  test("that the worker's own slip keeps from starting go back to the worker @slow", async () => {
    const source = `if grep -q 'Permission denied' /tmp/packet; then chmod +x t.sh
      elif grep -q 't.sh is not in the sandbox' /tmp/packet; then echo true > t.sh; else touch other; fi`;
    const task = await cs.run(cs.repository(FILES), source, "--gate", "./t.sh");
    expect(task).toMatchObject({ waiting_for: "approval", attempt: 3 });
  });

  test("run in their cwd, and fail at their timeout @slow", async () => {
    const repo = cs.repository({ "pkg/a.txt": "a\n" });
    const gates = [
      { argv: ["pwd"], cwd: "pkg" },
      { argv: ["sleep", 600], timeout_seconds: "1s" },
    ];
    writeFiles(cs.caller.folder, {
      "task.json": JSON.stringify({ goal: script(oneAttempt("echo b > b.txt")), gates }),
    });
    const task = await cs.json(["run", "--task", "../task.json"], repo);
    expect((await cs.json(["show", task.id])).invocations[1].result.gates).toMatchObject([
      { output: "/workspace/pkg\n" },
      { outcome: "timeout" },
    ]);
  });

  test("pass though they print past the log cap, and the head and tail are kept @slow", async () => {
    const task = await cs.run(
      cs.repository(FILES),
      "echo b > b.txt",
      "--gate",
      "echo first-line; seq 3000000; printf 'last\\0line'",
    );
    expect(task.gates[0]).toMatchObject({
      outcome: "passed",
      output: expect.stringMatching(/^first-line\n[^]*left out[^]*3000000\nlast.line$/),
    });
    const logs = await cs.logs(task.id);
    expect(logs).toMatch(/first-line\n1\n2\n[^]*left out[^]*2999999\n3000000\n/);
    expect(logs.length).toBeLessThan(1 << 20);
  });
});

describe("limits", () => {
  test("a 300 KB packet arrives whole @slow", async () => {
    const repo = cs.repository(FILES);
    writeFiles(cs.caller.folder, {
      "big.json": JSON.stringify({
        goal: script("tr -cd '¤' </tmp/packet | wc -c; echo b > b.txt"),
        plan: "¤".repeat(150_000),
        gates: "true",
      }),
    });
    expect(await cs.json(["run", "--task", "../big.json"], repo)).toMatchObject({
      waiting_for: "approval",
      worker_summary: "300000",
    });
  });

  test("a worker that prints 600 MB is capped @slow", async () => {
    const task = await cs.run(
      cs.repository(FILES),
      "yes 0123456789abcdef | head -c 600000000; echo the-end; echo b > b.txt",
    );
    expect(task, task.message).toMatchObject({ waiting_for: "approval" });
    const logs = await cs.logs(task.id);
    expect(logs.length).toBeLessThan(1 << 20);
    expect(logs).toContain("the-end");
  });

  test.each([
    [
      "memory",
      "script",
      `node -e 'const a = []; for (;;) a.push(Buffer.alloc(1e7, 1))'`,
      3,
      "sandbox_unavailable",
      "out of memory: its limit is 256 MB (sandbox.memory_mb)",
    ],
    ["time", "hasty", "while sleep 0.2; do echo busy; done", 5, "timeout", "routes.hasty.timeout_seconds"],
    ["things to say @slow", "impatient", "sleep 600", 5, "timeout", "routes.impatient.idle_timeout_seconds"],
    ["output @slow", "script", "yes", 3, "sandbox_unavailable", "sandbox.output_mb"],
  ])(
    "a worker that runs out of %s is stopped, and its work so far is kept",
    async (_, worker, source, code, status, cause) => {
      const task = await cs.run(cs.repository(FILES), `echo partial > b.txt; ${source}`, "--worker", worker);
      expect(task).toMatchObject({ code, status, message: expect.stringContaining(cause) });
      expect((await cs.json(["diff", task.id])).patch).toContain("+partial");
    },
  );

  test("a worker that keeps talking is not idle @slow", async () => {
    const task = await cs.run(
      cs.repository(FILES),
      "for n in $(seq 25); do echo $n; sleep 0.2; done; echo b > b.txt",
      "--worker",
      "impatient",
    );
    expect(task, task.message).toMatchObject({ waiting_for: "approval" });
  });

  test("a worker cannot pass its limits on processes, disk, or the size of a delta @slow", async () => {
    const [processes, disk, delta] = await Promise.all([
      cs.run(cs.repository(FILES), "touch kept; for n in $(seq 600); do sleep 60 >/dev/null 2>&1 & done"),
      cs.run(
        cs.repository(FILES),
        "touch kept; for n in 1 2 3; do head -c 30000000 /dev/zero > /tmp/$n; done; sleep 600",
      ),
      cs.run(cs.repository(FILES), "head -c 30000000 /dev/zero > big"),
    ]);
    // In a pod the limit is the kubelet's, and only the worker can say that it met it.
    expect(processes).toMatchObject(
      ON_DOCKER
        ? { status: "sandbox_unavailable", message: expect.stringContaining("sandbox.processes") }
        : { status: "transport_error", message: expect.stringMatching(/fork/i) },
    );
    expect(disk).toMatchObject({ status: "sandbox_unavailable", message: expect.stringContaining("sandbox.disk_mb") });
    expect([processes.files, disk.files]).toMatchObject(Array(2).fill([{ path: "kept" }]));
    expect(delta).toMatchObject({
      status: "sandbox_unavailable",
      message: expect.stringContaining("sandbox.delta_mb"),
    });
    await cs.noContainerLeft();
  });
});

test("a revision whose only model call failed does not pass off the old change as new @slow", async () => {
  const first = await cs.run(cs.repository(FILES), "echo b > b.txt", "--worker", "modelled");
  provider.script = () => ({ status: 500, message: "It broke" });
  const call = `curl -s $ANTHROPIC_BASE_URL/v1/messages -d '{"model":"claude-haiku-4-5","max_tokens":9,"messages":[]}'`;
  expect(await cs.json(["revise", first.id, "-m", script(call)])).toMatchObject({
    status: "provider_unavailable",
    files: [{ path: "b.txt" }],
  });
});

describe("reaping", () => {
  test("a sandbox that is removed from outside is replaced, at no cost in attempts @slow", async () => {
    const { id } = await cs.run(cs.repository(FILES), `${HOLD}; echo b > b.txt`, "--detach");
    await cs.killWorkerSandbox(id);
    expect(await cs.release(cs.json(["wait", id]))).toMatchObject({ waiting_for: "approval", attempt: 1 });
    expect((await cs.json(["show", id])).invocations.map(({ state }) => state)).toEqual([
      "revoked",
      "finished",
      "finished",
    ]);
  });

  test.runIf(ON_DOCKER)("a restarted runner removes its own leftovers, and leaves another installation's", async () => {
    const { id: Image } = await cs.json(["image"]);
    const [name, value] = cs.runner.runnerLabel().split("=");
    await docker.createContainer({ Image, Labels: { [name]: value } });
    const theirs = await docker.createContainer({ Image, Labels: { [name]: "another-installation" } });
    try {
      await cs.killServer();
      await cs.startServer();
      await cs.noContainerLeft();
      expect((await theirs.inspect()).State.Status).toBe("created");
    } finally {
      await theirs.remove();
    }
  });
});
