import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { createReadStream, mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { promisify } from "node:util";
import { Failure, messageOf } from "../../proto/status.js";
import { clip } from "../../proto/text.js";

/** Fetches a package's tarball into the new `folder`, through npm so that the user's registry, proxy and CA apply. */
export async function downloadPackage(spec: string, integrity: string, folder: string): Promise<string> {
  mkdirSync(folder);
  try {
    await promisify(execFile)("npm", ["pack", "--ignore-scripts", "--loglevel=error", "--prefer-offline", spec], {
      cwd: folder,
      timeout: 900_000,
    });
  } catch (error) {
    throw new Failure("sandbox_unavailable", `npm could not download ${spec}: ${clip(messageOf(error), 1000)}`);
  }
  const file = join(folder, readdirSync(folder)[0] ?? "");
  const hash = createHash("sha512");
  await pipeline(createReadStream(file), hash);
  const actual = `sha512-${hash.digest("base64")}`;
  if (actual !== integrity) {
    throw new Failure(
      "sandbox_unavailable",
      `${spec} is not the pinned package: its hash is ${actual}, not ${integrity}.`,
    );
  }
  return file;
}
