import { expect, test } from "vitest";
import { readWithin } from "../../proto/streams.js";

test("input up to a limit is read whole, and longer input is refused by that limit without being read to its end", async () => {
  const refuse = (over) => new Error(`It is ${over}.`);
  function* kilobytes(count) {
    for (let sent = 0; sent < count; sent++) yield Buffer.alloc(1024);
  }
  expect(await readWithin(kilobytes(16), 16 * 1024, refuse)).toHaveLength(16 * 1024);
  await expect(readWithin(kilobytes(17), 16 * 1024, refuse)).rejects.toThrow("It is over the limit of 16 KiB.");
  await expect(readWithin(kilobytes(Infinity), 2 ** 20, refuse)).rejects.toThrow("It is over the limit of 1 MiB.");
});
