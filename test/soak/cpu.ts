import { readdirSync, readFileSync } from "node:fs";

const TICKS_A_SECOND = 100;

/** Of this process and all below it, living or dead. A private engine's containers are among them. */
export function cpuSeconds() {
  const processes = readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .flatMap(readProcess);
  const below = (pid: number) =>
    processes.reduce(
      (sum, each) => sum + (each.pid === pid ? each.ticks : each.parent === pid ? below(each.pid) : 0),
      0,
    );
  return below(process.pid) / TICKS_A_SECOND;
}

function readProcess(pid: string) {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
    const fields = stat
      .slice(stat.lastIndexOf(")") + 2)
      .split(" ")
      .map(Number);
    // User and system time: its own, and that of the children that it has reaped.
    return { pid: Number(pid), parent: fields[1], ticks: fields.slice(11, 15).reduce((a, b) => a + b) };
  } catch {
    return [];
  }
}
