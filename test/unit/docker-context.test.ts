// The real `docker` makes each context, in a fresh home. Every engine is a stand-in that this file serves.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { scratchFolder } from "../support/files.js";

const USUAL = ".docker/run/docker.sock";
let home, checkEngine;

beforeEach(async () => {
  home = scratchFolder();
  vi.stubEnv("HOME", home);
  for (const name of Object.keys(process.env)) if (name.startsWith("DOCKER_")) vi.stubEnv(name, undefined);
  // As a Docker Desktop that has stopped leaves it. It also keeps these tests off this machine's own engine.
  mkdirSync(join(home, ".docker/run"), { recursive: true });
  writeFileSync(join(home, USUAL), "");
  vi.resetModules();
  ({ checkEngine } = await import("../../runner/sandbox/docker-health.js"));
});
afterEach(() => vi.unstubAllEnvs());

const docker = (...args) => execFileSync("docker", args, { stdio: "pipe" });
const found = async () => (await checkEngine(undefined))[0];

/** Its version is its name. */
async function serve(name, path = name) {
  const server = createServer(({ url }, reply) => {
    reply.writeHead(url === "/version" ? 200 : 404, { "content-type": "application/json", connection: "close" });
    reply.end(JSON.stringify({ Version: name, Os: "linux", Arch: "arm64" }));
  });
  await once(server.listen(join(home, path)), "listening");
  onTestFinished(() => void server.close());
}

function create(name, host = `unix://${join(home, name)}`) {
  docker("context", "create", name, "--docker", `host=${host}`);
}

test.each([
  ["the current context", {}, "current"],
  ["DOCKER_CONTEXT before that", { DOCKER_CONTEXT: "named" }, "named"],
  ["DOCKER_HOST before both", { DOCKER_CONTEXT: "named", DOCKER_HOST: "unix://~/host" }, "host"],
])("the engine is found by %s", async (_, variables, expected) => {
  for (const name of ["current", "named", "host"]) await serve(name);
  for (const name of ["current", "named"]) create(name);
  docker("context", "use", "current");
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value.replace("~", home));
  expect((await found()).message).toContain(`Docker ${expected}, linux/arm64`);
});

test("contexts are read from DOCKER_CONFIG, and an engine may start after the first look", async () => {
  vi.stubEnv("DOCKER_CONFIG", join(home, "elsewhere"));
  expect((await found()).message).toContain("No Docker engine answers at the default socket");
  create("late");
  docker("context", "use", "late");
  expect((await found()).message).toContain(`answers at the Docker context late, unix://${home}/late (ENOENT)`);
  await serve("late");
  expect((await found()).message).toContain("Docker late, linux/arm64, at the Docker context late");
});

test("an engine at the default socket outranks a context, and is not left when it stops", async () => {
  await serve("other");
  create("other");
  docker("context", "use", "other");
  await serve("usual");
  const point = (target) => (rmSync(join(home, USUAL)), symlinkSync(join(home, target), join(home, USUAL)));
  point("usual");
  expect((await found()).message).toContain("Docker usual,");
  point(".docker/config.json");
  expect((await found()).message).toContain("No Docker engine answers at the default socket");
});

test("a context that is absent, or is no local socket, is named with what to do", async () => {
  create("far", "ssh://someone@engine.invalid");
  vi.stubEnv("DOCKER_CONTEXT", "far");
  expect(await found()).toMatchObject({
    message: expect.stringContaining("The Docker context far is not a local socket"),
    fix: expect.stringContaining("DOCKER_HOST"),
  });
  vi.stubEnv("DOCKER_CONTEXT", "absent");
  expect((await found()).message).toContain(`The Docker context absent is not in ${home}/.docker`);
});
