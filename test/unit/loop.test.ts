import { expect, test, vi } from "vitest";
import { repeat } from "../../control-plane/loop.js";
import { Turns } from "../../proto/turns.js";

const HOUR_MS = 3600_000;

function server() {
  const stop = new AbortController();
  return { stop, stopping: stop.signal, log: { warn: vi.fn() } };
}

test("a loop logs a turn that fails and goes on, but not one that stopping cut short", async () => {
  const services = server();
  let turns = 0;
  await repeat(services, { everyMs: 1, failure: "it failed" }, async () => {
    if (++turns === 3) services.stop.abort();
    throw turns;
  });
  expect(services.log.warn.mock.calls).toEqual([1, 2].map((err) => [{ err }, "it failed"]));
});

test("a turn can shorten its rest, and stopping ends any rest", async () => {
  const services = server();
  const turn = vi.fn().mockResolvedValueOnce(1).mockResolvedValue(undefined);
  const late = vi.fn().mockResolvedValue(undefined);
  const loops = [
    repeat(services, { everyMs: HOUR_MS, failure: "" }, turn),
    repeat(services, { firstMs: HOUR_MS, everyMs: 1, failure: "" }, late),
  ];
  await expect.poll(() => turn.mock.calls.length, { interval: 5 }).toBe(2);
  services.stop.abort();
  await Promise.all(loops);
  expect([turn.mock.calls.length, late.mock.calls.length]).toEqual([2, 0]);
});

test("turns do not overlap, and outlast one that fails", async () => {
  const [turns, seen] = [new Turns(), []];
  const first = turns.take(async () => {
    await new Promise(setImmediate);
    seen.push("first");
    throw new Error("no");
  });
  const second = turns.take(async () => seen.push("second"));
  await expect(first).rejects.toThrow("no");
  await second;
  expect(seen).toEqual(["first", "second"]);
});
