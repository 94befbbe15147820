import { statfs } from "node:fs/promises";

/** Undefined if there is no such path, or it may not be looked at. */
export async function freeDiskMb(path: string): Promise<number | undefined> {
  const disk = await statfs(path).catch(() => undefined);
  return disk && Math.floor((disk.bavail * disk.bsize) / 2 ** 20);
}
