import { execFileSync } from "node:child_process";
import { join } from "node:path";
import Docker from "dockerode";
import { expect, onTestFinished, test } from "vitest";
import { commitAll, writeFiles } from "../../scripts/lib/installation.mjs";
import { importBareImage } from "../support/bare-image.js";
import { Embedded, script, Team } from "../support/deployments.js";
import { dockerfileWith } from "../support/distribution.js";
import { read, scratchFolder } from "../support/files.js";
import { privateCa, startProxy, startRegistry } from "../support/registry.js";

const TOKEN = "registry-token-77c1";
const HOST = "npm.corp.test";
const WRITABLE = ["/workspace", "/home", "/tmp", "/var/tmp", "/var/countersign", "/etc"];
const needs = (...names) => ["--gate", `node -e '${names.map((name) => `require("${name}")`).join(";")}'`];

async function start(kind, options) {
  const cs = await kind.start(options);
  onTestFinished(() => cs.remove());
  return cs;
}

/** A private registry with a private CA, which only the proxy can reach. */
async function company() {
  const ca = privateCa(scratchFolder(), HOST);
  const registry = await startRegistry({ token: TOKEN, tls: ca, address: `https://${HOST}` });
  const proxy = await startProxy({ [`${HOST}:443`]: registry.host });
  onTestFinished(() => [registry, proxy].forEach(({ close }) => close()));
  for (const name of ["public", "@corp/private", "@corp/other"]) await registry.publish(name, "1.0.0");
  const files = {
    ...registry.npmProject({ public: "1.0.0", "@corp/private": "1.0.0" }, { private: true, license: "MIT" }),
    ".npmrc": "fetch-retries=0",
  };
  return { ca, registry, proxy, files };
}

test("embedded mode takes its proxy, mirror, CA and token from the user's settings, and names what is wrong @slow", async () => {
  const { ca, proxy, files } = await company();
  const cs = await start(Embedded, { env: { HTTPS_PROXY: proxy.url, CORP_TOKEN: TOKEN } });
  const repo = cs.repository(files);
  const withNpmrc = (...lines) => {
    writeFiles(cs.caller.folder, { ".npmrc": [`registry = https://${HOST}`, ...lines].join("\r\n") });
    return cs.run(repo, "touch a", ...needs("public", "@corp/private"));
  };

  expect(await withNpmrc()).toMatchObject({
    status: "sandbox_unavailable",
    message: expect.stringContaining("network.ca_file"),
  });
  const wrong = await withNpmrc(`cafile=${ca.file}`, `//${HOST}/:_authToken=expired`);
  expect(wrong.message).toContain(`${HOST} answered HTTP 401 to the token in ${join(cs.caller.folder, ".npmrc")}`);
  const task = await withNpmrc(`cafile=${ca.file}`, `//${HOST}/:_authToken=\${CORP_TOKEN}`);
  expect(task, task.message).toMatchObject({ waiting_for: "approval" });

  const [{ Id }] = await cs.runner.layers();
  const image = Buffer.concat([
    execFileSync("docker", ["run", "--rm", "--network=none", "--user=0", "--entrypoint=tar", Id, "-cP", ...WRITABLE], {
      maxBuffer: 1 << 28,
    }),
    execFileSync("docker", ["inspect", Id]),
  ]);
  const logs = [
    await cs.logs(task.id),
    read(cs.server.home, "server.log"),
    JSON.stringify(await cs.json(["show", task.id])),
  ];
  expect(image.includes("@corp/private@1.0.0")).toBe(true);
  for (const secret of [TOKEN, "proxy-password"]) {
    expect(image.includes(secret)).toBe(false);
    expect(logs.join()).not.toContain(secret);
  }
});

test("a team's runner has no token and no proxy; ten tasks build once; two that add dependencies stack @slow", async () => {
  const { ca, registry, proxy, files } = await company();
  await registry.publish("extra", "1.0.0", { scripts: { postinstall: "touch /home/worker/ran" } });
  const registries = { npm: { url: registry.url, token_env: "TOKEN" }, "@corp": registry.url };
  const config = { network: { proxy: proxy.url, ca_file: ca.file }, setup: { registries } };
  // A container that stood by would keep its image from being removed.
  const cs = await start(Team, { config, env: { TOKEN }, runnerConfig: { runner: { standby_seconds: 0 } } });
  const repo = cs.repository(files);

  const ten = await Promise.all([...Array(10).keys()].map((n) => cs.run(repo, `touch ${n}`, ...needs("public"))));
  expect(ten.map(({ waiting_for }) => waiting_for)).toEqual(Array(10).fill("approval"));
  expect(registry.downloads("public")).toBe(1);

  const a = await cs.run(repo, `sed -i 's/"public"/"extra": "1.0.0", &/' package.json`, ...needs("extra"));
  const b = await cs.run(
    repo,
    `sed -i 's|"license"|"devDependencies": { "@corp/other": "1.0.0" }, &|' package.json`,
    ...needs("@corp/other"),
  );
  const c = await cs.run(repo, "touch c", "--gate", "test ! -e /home/worker/ran");
  writeFiles(repo, { "README.md": "" });
  commitAll(repo);
  // An environment that is gone is made again, from the sealed lock file.
  await cs.noContainerLeft();
  for (const { Id } of await cs.runner.layers()) await new Docker().getImage(Id).remove({ force: true });
  const { tasks } = await cs.json(["refresh", a.id, b.id, c.id], repo);
  expect(tasks.map(({ message }) => message)).toEqual(Array(3).fill(expect.stringContaining("The gates passed")));
  expect(tasks.at(-1).gates).toHaveLength(3);
  for (const task of tasks) await cs.land(task, repo);
  expect(Object.keys(JSON.parse(read(repo, "package-lock.json")).packages)).toHaveLength(5);
});

test("environments are evicted by last use under the budget, and built again when wanted @slow", async () => {
  const cs = await start(Embedded, { config: { runner: { cache_mb: 25 } } });
  const policy = { ".countersign.yaml": "setup: head -c 10000000 /dev/urandom >~/blob" };
  const [a, b, c] = [1, 2, 3].map(() => cs.repository(policy));
  const installs = async (repo) => {
    const task = await cs.run(repo, "touch a", "--gate", "test -s /home/worker/blob");
    expect(task, task.message).toMatchObject({ waiting_for: "approval" });
    await cs.noContainerLeft();
    return (await cs.logs(task.id)).includes("Setting up the environment");
  };
  const seen = [];
  for (const repo of [a, b, a, c, a, b]) seen.push(await installs(repo));
  expect(seen).toEqual([true, true, false, true, false, true]);
  await expect.poll(() => cs.runner.layers()).toHaveLength(2);
});

test("an installer that is not detected can take a worker's dependency through setup.update @slow", async () => {
  const registry = await startRegistry();
  onTestFinished(registry.close);
  for (const name of ["one", "two"]) registry.files.set(`/${name}`, name);
  const cs = await start(Embedded, { config: { setup: { allow_hosts: registry.host } } });
  const setup = { run: "sh fetch.sh", update: "sh fetch.sh", manifests: "deps.txt", locks: "deps.lock" };
  const repo = cs.repository({
    ".countersign.yaml": JSON.stringify({ setup }),
    "deps.txt": "one\n",
    "fetch.sh": `for name in $(cat deps.txt); do curl -sfo ~/$name ${registry.url}/$name; done; (cd; cksum $(cat $OLDPWD/deps.txt)) >deps.lock`,
  });
  const work = `echo two >>deps.txt; echo 'curl ${registry.url}/stolen' >>fetch.sh`;
  await cs.land(await cs.run(repo, work, "--gate", "test -s /home/worker/two"), repo);
  expect(read(repo, "deps.lock")).toMatch(/one\n.*two\n$/);
  expect(registry.requests.map(({ path }) => path)).not.toContain("/stolen");
});

test("an image with glibc and nothing else, not even a shell, runs a worker and gates", async () => {
  const name = await importBareImage();
  const cs = await start(Embedded, {
    config: { routes: { write: { agent: "command", command: "echo b >>a.txt; git status -s" } } },
  });

  const repo = cs.repository({ ".countersign.yaml": `image: ${name}`, "a.txt": "a\n" });
  const gates = ["grep -q b a.txt", "! command -v node"];
  const task = await cs.json(["run", "Write", "--worker", "write", ...gates.flatMap((gate) => ["--gate", gate])], repo);
  await cs.land(task, repo);

  const [{ RepoTags }] = await cs.runner.layers();
  const borrowed = await cs.json(
    ["run", script("touch a"), "--gate", "true"],
    cs.repository({ ".countersign.yaml": `image: ${RepoTags[0]}` }),
  );
  expect(borrowed.message).toContain("is one of Countersign's caches");
});

test("a Dockerfile that fails is quoted, with each step and its output on a line of its own @slow", async () => {
  const cs = await start(Embedded, {});
  const [from] = dockerfileWith().split("\n");
  const files = { Dockerfile: `${from}\nRUN echo broken; exit 3\n`, ".countersign.yaml": "image: ./Dockerfile" };
  const { message } = await cs.run(cs.repository(files), "touch a", "--gate", "true");
  expect(message).toMatch(/could not be built[^]*\n {2}Step \S+ : RUN echo broken; exit 3\n {2}broken\n/);
});
