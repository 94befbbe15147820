// A Docker engine with its own socket, data root, containerd, control groups, and network, mount and process namespaces.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readdirSync, rmdirSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import Docker from "dockerode";
import { printed } from "../../support/servers.js";
import { SYSTEM_PATH, type Disk } from "./disk.js";
import { childrenOf, Part } from "./part.js";

const CGROUPS = "/sys/fs/cgroup";
// The namespaces' first process. When its input closes, the kernel ends all that is in them.
const INIT = "mount -t tmpfs tmpfs /run && echo entered && read -r _";

export class PrivateEngine {
  private readonly folder = mkdtempSync("/tmp/countersign-engine-");
  private readonly socket = join(this.folder, "docker.sock");
  private readonly cgroup = basename(this.folder);
  readonly host = `unix://${this.socket}`;
  readonly docker = new Docker({ socketPath: this.socket, host: undefined });
  daemon: Part;
  private namespaces;

  async start(disk: Disk) {
    const options = { env: { PATH: SYSTEM_PATH }, detached: true };
    const kinds = ["--net", "--mount", "--pid"];
    this.namespaces = spawn("unshare", [...kinds, "--fork", "--mount-proc", "bash", "-c", INIT], options);
    await printed(this.namespaces, /entered/);
    const [init] = childrenOf(this.namespaces.pid);
    const config = join(this.folder, "daemon.json");
    writeFileSync(
      config,
      JSON.stringify({
        hosts: [this.host],
        "data-root": join(disk.path, "docker"),
        "cgroup-parent": `/${this.cgroup}`,
        "exec-opts": ["native.cgroupdriver=cgroupfs"],
        bridge: "none",
        iptables: false,
        "ip-forward": false,
        "ip-masq": false,
      }),
    );
    const command = ["--target", String(init), ...kinds, "dockerd", "--config-file", config];
    // nsenter stays outside, as the daemon's parent, and stops itself whenever the daemon is stopped.
    const send = ({ pid }, signal) => {
      for (const each of [...childrenOf(pid), ...(signal === "SIGCONT" ? [pid] : [])]) process.kill(each, signal);
    };
    this.daemon = new Part("engine", () => spawn("nsenter", command, options), /API listen on/, send);
    await this.daemon.start();
  }

  /** From the machine's own engine, which is only read. */
  async copyImage(tag: string) {
    const progress = await this.docker.loadImage(await new Docker().getImage(tag).get(), { quiet: true });
    await once(progress.resume(), "end");
    await this.docker.getImage(tag).inspect();
  }

  async remove() {
    if (this.daemon) this.daemon.up = false;
    if (this.namespaces?.exitCode === null) {
      this.namespaces.stdin.end();
      await once(this.namespaces, "exit");
    }
    rmSync(this.folder, { recursive: true, force: true });
    await sleep(200);
    for (const controller of ["", ...readdirSync(CGROUPS)]) removeGroup(join(CGROUPS, controller, this.cgroup));
  }
}

function removeGroup(path: string) {
  if (!existsSync(path)) return;
  for (const entry of readdirSync(path, { withFileTypes: true })) {
    if (entry.isDirectory()) removeGroup(join(path, entry.name));
  }
  rmdirSync(path);
}
