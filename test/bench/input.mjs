// How the cost of an input grows up to its limit, and what it costs to refuse one far past it. It needs no container.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { bundle, load } from "../../scripts/lib/load.mjs";

/** Ten times the input takes 10 times as much if cost is linear, and 100 times if it is quadratic. */
const TARGETS = { growth: 20, refusal: 1.25 };
/** A process's memory moves by about this much with the collector's timing, so no smaller figure is divided by. */
const NOISE_MB = 8;
const MOST_MS = 120_000;
/** A tenth would fit in the usual young generation and never be collected, and threads that wait on each other use time. */
const NODE_FLAGS = ["--expose-gc", "--max-semi-space-size=1", "--single-threaded-gc"];

function compare(label, cost, base, target) {
  const [time, memory] = [cost.ms / base.ms, cost.mb / Math.max(base.mb, NOISE_MB)];
  const met = time <= target && memory <= target;
  const shown = ({ ms, mb }) => `${ms.toFixed(0)} ms and ${mb.toFixed(0)} MB`;
  console.log(
    `${label}: ${shown(cost)}, over ${shown(base)}: ${time.toFixed(2)} times the time and ${memory.toFixed(2)} the memory (at most ${target})${met ? "" : ", MISSED"}.`,
  );
  return met;
}

async function measureKind(reader, home, { name, limit, write, past }) {
  const warmUp = await write(join(home, "warm-up"), limit / 100);
  const costOf = (input, cause) => {
    const options = { input: JSON.stringify({ home, warmUp, input }), timeout: MOST_MS };
    const cost = JSON.parse(execFileSync(process.execPath, [...NODE_FLAGS, reader], options));
    if (cause ? cost.refusal?.includes(cause) : cost.refusal === undefined) return cost;
    throw new Error(`${name}: expected ${cause ?? "no refusal"}, and got ${cost.refusal ?? "none"}`);
  };
  const tenth = costOf(await write(join(home, "tenth"), limit / 10));
  const whole = costOf(await write(join(home, "whole"), limit));
  const refused = costOf(await past.write(join(home, "past"), past.size), past.cause);
  return [
    compare(`${name}, over a tenth of that`, whole, tenth, TARGETS.growth),
    compare(`  Refusing ${past.name}`, refused, whole, TARGETS.refusal),
  ].every(Boolean);
}

/** Returns whether every figure meets its target, for the kinds whose names match. */
export async function measureInput(names = /./) {
  const { KINDS } = await load("test/bench/input-kinds.ts");
  // Once, since it is started dozens of times.
  const reader = await bundle("test/bench/input-reader.ts");
  const met = [];
  try {
    for (const kind of KINDS.filter(({ name }) => names.test(name))) {
      const home = mkdtempSync(join(tmpdir(), "countersign-input-"));
      met.push(await measureKind(reader, home, kind).finally(() => rmSync(home, { recursive: true })));
    }
  } finally {
    rmSync(reader);
  }
  return met.every(Boolean);
}
