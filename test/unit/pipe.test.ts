import { Writable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { Pipe } from "../../runner/sandbox/pipe.js";

test("a pipe can be closed after its engine has died", async () => {
  // As a dead engine's socket does, it never finishes ending.
  const socket = new Writable({ write: (_, __, done) => done(), final() {} });
  const causes = [];
  const pipe = new Pipe(socket, (async function* () {})(), "sandbox", (cause) => causes.push(cause));
  for (let turn = 0; turn < 10; turn++) await setImmediate();
  expect(causes[0]).toBe("its container ended");
  pipe.close();
  await setImmediate();
  expect(socket.destroyed).toBe(true);
});
