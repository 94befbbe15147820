import { setImmediate as turn } from "node:timers/promises";
import { expect, test } from "vitest";
import { Condition } from "../../runner/condition.js";

test.each([
  [0, 9000, "agent_failed", "sandbox_lost"],
  [9000, 0, "agent_failed", "sandbox_lost"],
  [9000, 9000, "agent_failed", "agent_failed"],
  [0, 0, "completed", "completed"],
])("with %i MB free as a worker ends and %i once it is captured, %s is %s", async (first, later, outcome, judged) => {
  let freeDiskMb = first;
  const backend = { capacity: async () => ({ freeDiskMb }) };
  const condition = new Condition(backend, { min_free_mb: 1000 }, true, new AbortController().signal);
  const result = await condition.judge(async (onFailure) => {
    onFailure();
    await turn();
    freeDiskMb = later;
    return { result: { outcome, gates: [] } };
  });
  expect(result.outcome).toBe(judged);
});
