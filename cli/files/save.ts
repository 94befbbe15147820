import { randomUUID } from "node:crypto";
import fs from "node:fs";
import { Failure, messageOf } from "../../proto/status.js";
import { formatBytes } from "../render/units.js";
import { confirm, type Confirming } from "../terminal/confirm.js";
import { onInterrupt } from "../terminal/interrupt.js";

/** `fill` writes a private file, which takes the name only once it is whole. An existing file is not replaced unasked. */
export async function saveWhole<T>(
  file: string,
  options: Confirming,
  fill: (partial: string) => Promise<T>,
): Promise<T> {
  const existing = await agreeToReplace(file, options);
  // A link stays a link.
  const target = existing ? fs.realpathSync(file) : file;
  const partial = `${target}.${randomUUID().slice(0, 8)}.partial`;
  const discard = (): void => {
    fs.rmSync(partial, { force: true });
  };
  writing(file, () => {
    fs.writeFileSync(partial, "", { flag: "wx", mode: 0o600 });
  });
  using _interrupt = onInterrupt(options, () => {
    discard();
    return { version: 1, status: "cancelled", message: `Nothing was written to ${file}.` };
  });
  try {
    const filled = await fill(partial);
    if (!existing) await agreeToReplace(file, options);
    writing(file, () => {
      fs.renameSync(partial, target);
    });
    return filled;
  } finally {
    discard();
  }
}

/** False if there is no such file. */
async function agreeToReplace(file: string, options: Confirming): Promise<boolean> {
  if (file === "") throw new Failure("needs_context", "The file's name is empty.\nNext: name a file to write");
  const stats = writing(file, () => fs.statSync(file, { throwIfNoEntry: false }));
  if (!stats) return false;
  if (!stats.isFile()) throw new Failure("needs_context", `${file} is not a regular file.\nNext: name a file to write`);
  await confirm(`This replaces ${file} (${formatBytes(stats.size)}).`, options, { file });
  return true;
}

function writing<T>(file: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    // The rest of Node's message names the partial file, which the user never did.
    const cause = messageOf(error).replace(/, \w+ '.*/s, "");
    throw new Failure(
      "needs_context",
      `Cannot write ${file}: ${cause}.\nNext: name a file in a folder that you can write to`,
    );
  }
}
