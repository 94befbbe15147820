// One installation, taken through docs/compose.md in order.
import { cpSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { git, writeFiles } from "../../scripts/lib/installation.mjs";
import { startProvider } from "../../scripts/lib/scripted-provider.mjs";
import { createAuthority } from "../support/certificates.js";
import { startAgentRegistry } from "./agent-registry.js";
import { Engine, HOST_ADDRESS } from "./engine.js";
import { commandsIn, IMAGES, KEY, NEXT_RELEASE, ROOT, runShell, serverConfig, User } from "./support.js";

const WORKER_BASE = "localhost/countersign-test-node:1";

let engine: Engine, folder: string, user: User, provider, registry, config, authority, saved;
const settings: Record<string, string> = {};

const lines = (variables) =>
  Object.entries(variables)
    .map(([name, value]) => `${name}=${value}\n`)
    .join("");
const set = (more) => writeFiles(folder, { ".env": lines(Object.assign(settings, more)) });
const compose = (...args) => engine.compose(folder, ...args);
const follow = (heading) => runShell(engine.prefix, folder, commandsIn("backup.md", heading));
const up = (...services) => compose("up", "--detach", "--wait", ...services);
const admin = (...args) => compose("exec", "-T", "control-plane", "countersign", "admin", ...args);
const inspect = async (...ids) => JSON.parse(await engine.docker("inspect", ...ids));
const containerOf = async (service) => (await inspect(await compose("ps", "--all", "--quiet", service)))[0];

async function renewNatsUsers() {
  await admin("nats-config", "--output", "/run/countersign/nats/users.conf");
  await compose("exec", "-T", "nats", "nats-server", "--signal", "reload=1");
}

async function releaseWorkers() {
  for (const id of (await engine.docker("ps", "--quiet", "--filter", "label=countersign.runner")).split("\n")) {
    // A verifier's container may come or go meanwhile.
    await engine.docker("exec", id, "touch", "/tmp/go").catch(() => {});
  }
}

/** The held workers go on only once their runner has been told to stop. */
async function upWhileHeld() {
  const draining = expect.poll(() => compose("logs", "runner")).toMatch(/Draining, with 1 invocation/);
  await Promise.all([up(), draining.then(releaseWorkers)]);
}

function copyComposeFolder(name) {
  const copy = join(engine.folder, name);
  // Not an operator's own settings, which git ignores.
  const source = join(ROOT, "deploy/compose");
  for (const file of git(source, "ls-files", "--cached", "--others", "--exclude-standard").split("\n")) {
    cpSync(join(source, file), join(copy, file));
  }
  writeFiles(copy, { "runner/runner.yaml": JSON.stringify({ runner: { slots: 2, base_image: WORKER_BASE } }) });
  return copy;
}

beforeAll(async () => {
  engine = new Engine();
  await engine.start();
  [provider, registry] = await Promise.all([
    startProvider(() => ({ text: "Done." })),
    startAgentRegistry(join(engine.folder, "agent")),
    engine.load(...Object.values(IMAGES), WORKER_BASE),
  ]);
  config = serverConfig(await engine.expose(provider.url));
  folder = copyComposeFolder("compose");
  writeFiles(folder, {
    "config/config.yaml": JSON.stringify(config),
    "server.env": lines({ TEST_KEY: KEY }),
    "runner.env": lines({ npm_config_registry: await engine.expose(registry.url) }),
  });
  set({
    COUNTERSIGN_IMAGE: IMAGES.service,
    POSTGRES_IMAGE: IMAGES.postgres,
    NATS_IMAGE: IMAGES.nats,
    DOCKER_SOCKET: engine.socket,
  });
});

afterEach(async ({ task }) => {
  if (task.result?.state === "fail") console.error(await compose("logs", "--tail", "40"));
});

afterAll(async () => {
  provider?.close();
  registry?.close();
  authority?.remove();
  await user?.remove();
  await engine?.stop();
});

test("one command installs it, and Claude Code's change lands", async () => {
  await up();
  user = new User(engine.prefix, "http://127.0.0.1:7420", await admin("bootstrap", "operator"));
  expect(await user.runner("compose")).toMatchObject({ state: "online", slots: 2 });
  await user.landWithClaudeCode(provider);
});

test("nothing runs as root, and each service has only its own ports, mounts and secrets", async () => {
  const containers = await inspect(...(await compose("ps", "--quiet")).split("\n"));
  const having = (feature) =>
    containers
      .filter(feature)
      .map(({ Config }) => Config.Labels["com.docker.compose.service"])
      .sort();
  const mounting = (name) => having(({ Mounts }) => Mounts.some(({ Source }) => Source.includes(name)));
  expect(having(({ State }) => State.Health.Status === "healthy")).toEqual([
    "control-plane",
    "nats",
    "postgres",
    "runner",
  ]);
  expect(having(({ HostConfig }) => Object.keys(HostConfig.PortBindings ?? {}).length)).toEqual(["control-plane"]);
  expect(await compose("port", "control-plane", "7420")).toBe("127.0.0.1:7420");
  expect(mounting("docker.sock")).toEqual(["runner"]);
  expect(mounting("runner-secrets")).toEqual(["runner"]);
  expect(mounting("server-secrets")).toEqual(["control-plane"]);
  expect(having(({ Config }) => Config.Env.join().includes(KEY))).toEqual(["control-plane"]);
  expect(having(({ NetworkSettings }) => NetworkSettings.Networks.countersign_database)).toEqual([
    "control-plane",
    "postgres",
  ]);
  for (const { Id } of containers) {
    const status = await engine.docker("exec", Id, "cat", "/proc/1/status");
    expect(status).toMatch(/^Uid:(\s+[1-9]\d*){4}$/m);
    expect(status).toMatch(/^CapPrm:\s+0+$/m);
  }

  const secrets = await compose("exec", "-T", "control-plane", "sh", "-c", "cat /run/countersign/server/*");
  for (const secret of secrets.split("\n")) expect(JSON.stringify(containers)).not.toContain(secret);

  const monitor = ["wget", "-qO-", "http://127.0.0.1:8222/connz?auth=true"];
  const { connections } = JSON.parse(await compose("exec", "-T", "nats", ...monitor));
  const { runners } = JSON.parse(await admin("nats-config", "--json"));
  const users = connections.map(({ authorized_user }) => authorized_user);
  expect(new Set(users)).toEqual(new Set([runners[0].nkey, "countersign"]));
});

test("a backup is made while it runs", async () => {
  saved = { task: await user.startScript(), key: await user.signingKey() };
  await user.approve(saved.task);
  await follow("Back up with Compose");
  expect(statSync(join(folder, "store.tar.gz")).mode & 0o777).toBe(0o600);
});

test("the control plane is upgraded under a running task, and then its runner drains and follows", async () => {
  const task = await user.startHeld();
  set({ COUNTERSIGN_IMAGE: IMAGES.next });
  await up("control-plane");
  await renewNatsUsers();
  expect(await compose("logs", "migrate")).toContain("already enrolled");
  const query = "SELECT indexname FROM pg_indexes WHERE indexname = 'next_release'";
  expect(await compose("exec", "-T", "postgres", "psql", "-U", "countersign", "-Atc", query)).toBe("next_release");
  expect((await containerOf("runner")).Config.Image).toBe(IMAGES.service);

  await upWhileHeld();
  await user.land(task);
  expect(await user.starts(task)).toBe(1);
  expect(await user.runner("compose")).toMatchObject({ state: "online", processes: 1, release: NEXT_RELEASE });
});

test("the earlier release refuses the migrated database, until the backup is restored", async () => {
  const later = await user.startScript();
  await user.approve(later);
  set({ COUNTERSIGN_IMAGE: IMAGES.service });
  await expect(up()).rejects.toThrow(/migrate/);
  expect(await compose("logs", "migrate")).toContain("A later release migrated this database");
  await follow("Restore with Compose");
  expect(await user.json(["show", later.id])).toMatchObject({ code: 2 });
  await user.land(await user.startScript());
});

test("one command upgrades it again, and the runner drains first", async () => {
  const task = await user.startHeld();
  set({ COUNTERSIGN_IMAGE: IMAGES.next });
  await upWhileHeld();
  await user.land(task);
  expect(await user.starts(task)).toBe(1);
  expect(await user.runner("compose")).toMatchObject({ state: "online", release: NEXT_RELEASE });
});

test("the backup restores into a new installation of the later release, with its tokens and signing key", async () => {
  await compose("down", "--volumes");
  await up();
  expect(await follow("Restore with Compose")).toContain("took 1 migration");
  expect(await user.signingKey()).toBe(saved.key);
  await user.apply(saved.task);
  await user.land(await user.startScript());
});

test("with TLS, a runner from elsewhere joins on a token and a NATS key of its own", async () => {
  authority = createAuthority();
  const pair = authority.issue("server", `DNS:countersign.test,DNS:nats.countersign.test,IP:${HOST_ADDRESS}`);
  const ca = readFileSync(authority.file);
  const trust = { COUNTERSIGN_CA_FILE: "/etc/countersign/ca.pem" };
  const tls = { cert_file: "tls/fullchain.pem", key_file: "tls/key.pem" };
  writeFiles(folder, {
    "config/config.yaml": JSON.stringify({ ...config, tls, public_url: "https://countersign.test:7420" }),
    "config/tls/fullchain.pem": readFileSync(pair.cert_file),
    "config/tls/key.pem": readFileSync(pair.key_file),
    "config/ca.pem": ca,
    "runner/ca.pem": ca,
    "server.env": lines({ TEST_KEY: KEY, ...trust }),
    "runner.env": lines(trust),
  });
  set({
    COMPOSE_FILE: "compose.yaml:compose.tls.yaml",
    COUNTERSIGN_HOST: "countersign.test",
    NATS_HOST: "nats.countersign.test",
  });
  await up();
  const url = `https://${HOST_ADDRESS}:7420`;
  Object.assign(user.env, { COUNTERSIGN_URL: url, COUNTERSIGN_CA_FILE: authority.file });
  await user.land(await user.startScript());

  const token = await admin("token", "create", "build-2", "--kind", "runner");
  await renewNatsUsers();
  const elsewhere = copyComposeFolder("elsewhere");
  writeFiles(elsewhere, {
    ".env": lines({ COUNTERSIGN_IMAGE: IMAGES.next, DOCKER_SOCKET: engine.socket }),
    "runner/ca.pem": ca,
    "runner.env": lines({
      COUNTERSIGN_URL: url,
      COUNTERSIGN_NATS_URL: `tls://${HOST_ADDRESS}:4222`,
      COUNTERSIGN_TOKEN: token,
      ...trust,
    }),
  });
  await engine.compose(elsewhere, "--file", "compose.runner.yaml", "up", "--detach", "--wait");
  await compose("stop", "runner");
  await user.land(await user.startScript());
  expect(await user.runner("build-2")).toMatchObject({ state: "online" });
  expect(await user.runner("compose")).toMatchObject({ state: "offline" });
});
