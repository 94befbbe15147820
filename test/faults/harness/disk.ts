// A small ext4 filesystem in a file, which a test can fill without harm to the machine.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, statfsSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { printed } from "../../support/servers.js";

export const SYSTEM_PATH = `${process.env.PATH}:/usr/sbin:/sbin`;

// It unmounts when its input closes, so even a test run that is killed leaves no mount.
const KEEPER = `
  trap 'umount -l "$1/mount"; rm -f "$1/image"; rmdir "$1/mount" "$1"' EXIT
  trap '' PIPE
  chmod 755 "$1" && mkdir "$1/mount" && truncate -s "$2"M "$1/image" &&
    mkfs.ext4 -q -m 0 -O ^has_journal "$1/image" && mount -o loop,nobarrier,noinit_itable "$1/image" "$1/mount" &&
    echo mounted && read -r _`;

export class Disk {
  private constructor(
    readonly path: string,
    private readonly keeper,
  ) {}

  static async create(megabytes: number) {
    if (process.getuid() !== 0) throw new Error("A private engine and a capped disk need root on Linux. Use sudo.");
    const folder = mkdtempSync("/tmp/countersign-disk-");
    const keeper = spawn("sh", ["-c", KEEPER, "sh", folder, String(megabytes)], {
      env: { PATH: SYSTEM_PATH },
      detached: true,
    });
    await printed(keeper, /mounted/);
    const disk = new Disk(join(folder, "mount"), keeper);
    mkdirSync(disk.ballast);
    return disk;
  }

  private get ballast() {
    return join(this.path, "ballast");
  }

  /** Takes all the room, and whatever is freed later, until the function that it returns is called. */
  async fill() {
    let files = 0;
    const take = async () => {
      if (statfsSync(this.path).bavail === 0) return;
      // On ext4 it keeps what it got before it failed.
      await promisify(execFile)("fallocate", ["-l", "1T", join(this.ballast, String(files++))]).catch(() => {});
    };
    let taking = take();
    await taking;
    if (files === 0 || statfsSync(this.path).bavail > 256) throw new Error(`${this.path} could not be filled.`);
    const timer = setInterval(() => (taking = taking.then(take)), 200);
    return async () => {
      clearInterval(timer);
      await taking;
      for (let file = 0; file < files; file++) rmSync(join(this.ballast, String(file)), { force: true });
    };
  }

  async remove() {
    this.keeper.stdin.end();
    await once(this.keeper, "exit");
  }
}
