// A throwaway Countersign, with its own home and none of the caller's variables. For the demo, tests and benchmark.
import { execFileSync, spawn } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import Docker from "dockerode";

export const CLI = join(import.meta.dirname, "../../dist/cli/main.js");

const GIT_ENV = { PATH: process.env.PATH, GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1" };

export function git(cwd, ...args) {
  const identity = ["-c", "user.name=Sample", "-c", "user.email=sample@example.invalid"];
  return execFileSync("git", [...identity, ...args], {
    cwd,
    env: GIT_ENV,
    encoding: "utf8",
    stdio: "pipe",
    maxBuffer: 1 << 28,
  }).trimEnd();
}

export function writeFiles(root, files) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), content);
  }
}

export function commitAll(root) {
  if (!existsSync(join(root, ".git"))) git(root, "init", "--quiet");
  git(root, "add", "--all");
  git(root, "commit", "--quiet", "--allow-empty", "--message", "Start");
  return root;
}

export class Installation {
  /** Put before each command, such as to run it in another network namespace. */
  prefix = [];
  /** The program, if not this checkout's. */
  entry = CLI;

  constructor({ config, env = {} } = {}) {
    this.folder = realpathSync(mkdtempSync(join(tmpdir(), "countersign-try-")));
    this.home = join(this.folder, ".countersign");
    const docker = Object.entries(process.env).filter(([name]) => name.startsWith("DOCKER_"));
    // Docker Desktop keeps its socket in the real home.
    const desktop = join(process.env.HOME ?? "", ".docker/run/docker.sock");
    if (!process.env.DOCKER_HOST && existsSync(desktop)) docker.push(["DOCKER_HOST", `unix://${desktop}`]);
    this.env = {
      PATH: process.env.PATH,
      HOME: this.folder,
      TMPDIR: join(this.folder, "tmp"),
      ...Object.fromEntries(docker),
      ...env,
    };
    mkdirSync(this.env.TMPDIR);
    if (config) this.configure(config);
  }

  configure(config) {
    writeFiles(this.home, { "config.yaml": typeof config === "string" ? config : JSON.stringify(config) });
  }

  /** A new repository with these files committed. */
  repository(files) {
    const root = mkdtempSync(join(this.folder, "repo-"));
    writeFiles(root, files);
    return commitAll(root);
  }

  spawn(args, { cwd = this.folder, env, stdio = ["ignore", "pipe", "pipe"], node = [] } = {}) {
    const [program, ...rest] = [...this.prefix, process.execPath, ...node, this.entry, ...args];
    return spawn(program, rest, { cwd, env: { ...this.env, ...env }, stdio });
  }

  async cli(args, options) {
    const child = this.spawn(args, options);
    const ended = new Promise((resolve) => child.on("close", resolve));
    const [bytes, stderr] = await Promise.all([buffer(child.stdout), buffer(child.stderr)]);
    return { code: await ended, bytes, stdout: bytes.toString(), stderr: stderr.toString() };
  }

  /** The command's JSON document, with its exit code as `code` and its progress as `stderr`. */
  async json(args, options) {
    const { code, stdout, stderr } = await this.cli([...args, "--json"], options);
    try {
      return { ...JSON.parse(stdout), code, stderr };
    } catch {
      throw new Error(`countersign ${args[0]} exited with ${code} and printed no JSON:\n${stdout}\n${stderr}`);
    }
  }

  server() {
    return JSON.parse(readFileSync(join(this.home, "server.json"), "utf8"));
  }

  /** The label on this installation's containers and snapshot layers. */
  runnerLabel() {
    const file = ["embedded-runner", "runner"].map((name) => join(this.home, name, "instance")).find(existsSync);
    return `countersign.runner=${file ? readFileSync(file, "utf8") : "none"}`;
  }

  containers() {
    return new Docker().listContainers({ all: true, filters: { label: [this.runnerLabel()] } });
  }

  layers() {
    return new Docker().listImages({ filters: { label: [this.runnerLabel()] } });
  }

  async remove() {
    // A home that never held a server has no locks, and needs no command.
    if (existsSync(join(this.env.COUNTERSIGN_HOME ?? this.home, "locks"))) await this.cli(["stop"]);
    for (const { Id } of await this.layers()) {
      await new Docker()
        .getImage(Id)
        .remove({ force: true })
        .catch(() => {});
    }
    rmSync(this.folder, { recursive: true, force: true });
  }
}
