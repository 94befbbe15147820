import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { Execs, lineFor } from "../../runner/sandbox/docker-exec.js";
import { Lull } from "../../runner/sandbox/lull.js";
import { Standby } from "../../runner/sandbox/standby.js";

describe("standing by", () => {
  beforeEach(() => void vi.useFakeTimers());
  afterEach(() => void vi.useRealTimers());

  function standbyFor(seconds) {
    const all = [];
    const start = async (request) => {
      const ending = new AbortController();
      return all[all.push({ request, ended: ending.signal, destroy: async () => ending.abort() }) - 1];
    };
    const standby = new Standby(start, seconds);
    const take = (purpose, more = {}) => standby.take({ image: "a", role: "sandbox", purpose, task: "t", ...more });
    const alive = () => all.filter(({ ended }) => !ended.aborted);
    async function oneTask() {
      for (const purpose of ["worker", "verifier"]) await (await take(purpose)).destroy();
      await vi.advanceTimersByTimeAsync(1000);
    }
    return { standby, take, alive, oneTask };
  }

  test("removals wait for a quiet second, or until they are wanted", async () => {
    const [lull, done] = [new Lull(), []];
    const putOff = (name) => void lull.wait().then(() => done.push(name));
    const after = (ms) => vi.advanceTimersByTimeAsync(ms).then(() => done.splice(0));
    putOff("worker");
    expect(await after(900)).toEqual([]);
    putOff("verifier");
    expect(await after(900)).toEqual([]);
    expect(await after(100)).toEqual(["worker", "verifier"]);
    putOff("another");
    lull.waitNoMore();
    expect(await after(0)).toEqual(["another"]);
  });

  test("each is given out once, and only for a request like its own", async () => {
    const { take, alive, oneTask } = standbyFor(60);
    await oneTask();
    const [worker, verifier] = alive();
    for (const unlike of [{ limits: { cpus: 1 } }, { agent: { name: "codex" } }, { role: "setup" }]) {
      expect([worker, verifier]).not.toContain(await take("worker", unlike));
    }
    expect(await take("verifier")).toBe(verifier);
    expect(await take("worker")).toBe(worker);
    expect(await take("worker")).not.toBe(worker);
  });

  test("none is started while another sandbox is in use, and one that died is replaced", async () => {
    const { take, alive, oneTask } = standbyFor(60);
    const busy = await take("worker");
    await oneTask();
    expect(alive()).toEqual([busy]);
    await busy.destroy();
    await vi.advanceTimersByTimeAsync(1000);
    await alive()[0].destroy();
    expect((await take("worker")).ended.aborted).toBe(false);
  });

  test.each([
    ["their time is up", () => vi.advanceTimersByTimeAsync(60_000)],
    ["the runner clears its caches", ({ standby }) => standby.clear()],
    ["another image is needed", async ({ take }) => (await take(undefined, { image: "b" })).destroy()],
  ])("they go when %s", async (_, happen) => {
    const runner = standbyFor(60);
    await runner.oneTask();
    expect(runner.alive()).toHaveLength(2);
    await happen(runner);
    await vi.advanceTimersByTimeAsync(0);
    expect(runner.alive()).toEqual([]);
  });

  test("zero seconds turns it off", async () => {
    const { alive, oneTask } = standbyFor(0);
    await oneTask();
    expect(alive()).toEqual([]);
  });
});

describe("a shell that was started ahead", () => {
  async function ahead(purpose) {
    const started = [];
    const socket = () => ({ write: vi.fn(), destroy: vi.fn(), on: vi.fn().mockReturnThis() });
    const exec = async ({ Cmd }) => {
      const own = { Cmd, socket: socket() };
      started.push(own);
      return { start: async () => own.socket };
    };
    const execs = new Execs({ exec });
    execs.startAhead(purpose);
    return { execs, started };
  }

  test("gets every argument and variable as it was given, and leaves the command its input", async () => {
    const [shell, ...args] = (await ahead("worker")).started[0].Cmd;
    const text = fc.string({ unit: fc.constantFrom(..."a '\"\\\n\t$`;*#!1(-") });
    const property = fc.property(fc.array(text, { minLength: 1 }), text, (words, VALUE) => {
      const argv = ["/bin/sh", "-c", 'printf "%s\\0" "$@" "$VALUE"; cat', "sh", ...words];
      const input = `${lineFor({ argv, env: { VALUE }, stdin: [] })}the\ninput`;
      expect(execFileSync(shell, args, { input, encoding: "utf8" }).split("\0")).toEqual([
        ...words,
        VALUE,
        "the\ninput",
      ]);
    });
    fc.assert(property, { seed: 1, numRuns: 40 });
  });

  test.each([
    [{ argv: ["é"] }],
    [{ argv: ["a\0"] }],
    [{ argv: ["a".repeat(20_000)] }],
    [{ argv: ["a"], env: { "a;b": "" } }],
  ])("is not given what it might misread, case %#", (command) => expect(lineFor(command)).toBeUndefined());

  test("is never left for a gate once a repository's code has run", async () => {
    const { execs, started } = await ahead("verifier");
    for (const program of ["checkout", "sérvice", "gate"]) await execs.start({ argv: [program], as: "worker" });
    expect(started.slice(3).map(({ Cmd }) => Cmd)).toEqual([["sérvice"], ["gate"]]);
    expect(started[1].socket.destroy).toHaveBeenCalled();
  });
});
