import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, beforeEach, expect, vi } from "vitest";
import { Fleet, type Shape } from "./fleet.js";
import { violations } from "./invariants.js";
import { Users } from "./jobs.js";
import { Scene } from "./scenes.js";

const LIMIT_MS = 15 * 60_000;

export function saveLogs(fleet: Fleet) {
  const folder = mkdtempSync(join(tmpdir(), "countersign-fault-logs-"));
  for (const { name, output } of fleet.parts) writeFileSync(join(folder, `${name}.log`), output);
  return `What each part printed is in ${folder}`;
}

/** One fleet for a file. After each test, its tasks are played out and every invariant is checked. */
export function useFleet(shape: Shape) {
  const stage = {} as { fleet: Fleet; users: Users; scene: Scene };
  vi.setConfig({ testTimeout: LIMIT_MS, hookTimeout: LIMIT_MS });
  beforeAll(async () => {
    stage.fleet = await Fleet.start(shape);
    stage.users = new Users(stage.fleet);
    await stage.users.register();
  });
  beforeEach(({ onTestFailed }) => {
    stage.scene = new Scene(stage.fleet, stage.users);
    onTestFailed(() => console.error(saveLogs(stage.fleet)));
  });
  afterEach(async () => {
    await stage.fleet.revive();
    await stage.scene.playOut();
    expect(await violations(stage.fleet, stage.users)).toEqual([]);
  });
  afterAll(() => stage.fleet?.remove());
  return stage;
}
