import { readdirSync, readFileSync } from "node:fs";

const MS_PER_TICK = 10;

function stat(pid) {
  try {
    const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1).split(" ").map(Number);
    return { parent: fields[1], own: fields[11] + fields[12], ended: fields[13] + fields[14] };
  } catch {
    return { parent: 0, own: 0, ended: 0 };
  }
}

/** Processor time so far, of a process and of the programs that it started. Linux only. */
export function cpuMs(pid) {
  const children = readdirSync("/proc").filter((name) => /^\d+$/.test(name) && stat(name).parent === pid);
  const { own, ended } = stat(pid);
  const living = children.map(stat).reduce((sum, child) => sum + child.own + child.ended, 0);
  return { own: own * MS_PER_TICK, children: (ended + living) * MS_PER_TICK };
}

export function machineCpuMs() {
  const [user, nice, system, , , irq, soft] = readFileSync("/proc/stat", "utf8").split(/\s+/).slice(1).map(Number);
  return (user + nice + system + irq + soft) * MS_PER_TICK;
}
