// Real PostgreSQL and NATS servers, private to one test file.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";

/** Resolves with the match once the child has printed it, and keeps all that it prints in `child.printed`. */
export function printed(child, pattern) {
  return new Promise<RegExpExecArray>((resolve, reject) => {
    child.printed ??= "";
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (chunk) => {
        const match = pattern.exec((child.printed += chunk));
        if (match) resolve(match);
      });
    }
    child
      .on("error", reject)
      .on("close", () => reject(new Error(`It ended without printing ${pattern}:\n${child.printed}`)));
  });
}

export async function end(child, signal = "SIGTERM") {
  if (!child || child.exitCode !== null || child.signalCode !== null) return;
  child.kill(signal);
  await once(child, "exit");
}

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as { port: number };
  await once(server.close(), "close");
  return port;
}

/** A new database in a folder under `parent`, which also gets its socket. */
export function preparePostgres(parent = "/tmp") {
  const debian = existsSync("/usr/lib/postgresql")
    ? readdirSync("/usr/lib/postgresql").map((version) => `/usr/lib/postgresql/${version}/bin`)
    : [];
  const folder = mkdtempSync(join(parent, "countersign-pg-"));
  // PostgreSQL refuses to run as root.
  const user = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : {};
  if (user.uid) chownSync(folder, user.uid, user.gid);
  const options = { ...user, cwd: folder, env: { PATH: [...debian.reverse(), process.env.PATH].join(":") } };
  execFileSync("initdb", ["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync"], options);
  // Not UTC, since a real server often is not.
  const settings = ["listen_addresses=", `unix_socket_directories=${folder}`, "fsync=off", "timezone=America/New_York"];
  const flags = ["-D", "data", ...settings.flatMap((setting) => ["-c", setting])];
  return { folder, launch: () => spawn("postgres", flags, options) };
}

export async function startPostgres() {
  const { folder, launch } = preparePostgres();
  const child = launch();
  await printed(child, /ready to accept connections/);
  return {
    url: `postgresql://postgres@localhost/postgres?host=${folder}`,
    pid: child.pid,
    async stop() {
      await end(child, "SIGINT");
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

/** With a `config`, that takes the place of the shared password. */
export async function startNats(config?: string) {
  const folder = mkdtempSync("/tmp/countersign-nats-");
  const file = join(folder, "nats.conf");
  // JetStream stops answering at a reload if only a flag turned it on.
  const configure = (text) => writeFileSync(file, `jetstream { store_dir: "${join(folder, "store")}" }\n${text}`);
  configure(config ?? 'authorization { user: fleet, password: "p@ss", timeout: 60 }');
  const args = ["-a", "127.0.0.1", "-p", "-1", "-c", file];
  const child = spawn("nats-server", args, { env: { PATH: `${process.env.PATH}:/usr/sbin` } });
  const [, address] = await printed(child, /client connections on (\S+)[^]*Server is ready/);
  return {
    url: `nats://fleet:p%40ss@${address}`,
    address,
    async reload(text) {
      configure(text);
      child.printed = "";
      const reloaded = printed(child, /Reloaded server configuration|Failed to reload.*/);
      child.kill("SIGHUP");
      const [said] = await reloaded;
      if (said.startsWith("Failed")) throw new Error(said);
    },
    async stop() {
      await end(child);
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
