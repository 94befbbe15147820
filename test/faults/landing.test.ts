// Crashes in the middle of `apply` and `push`. Each of their steps has a test in test/e2e/delta and test/extended/push.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { git } from "../../scripts/lib/installation.mjs";
import { stop } from "./harness/faults.js";
import { useFleet } from "./harness/suite.js";

const stage = useFleet({ replicas: 2, runners: 1, isolated: false });

test("apply is killed with half of a change written, and so is the command that rolls it back", async () => {
  const { fleet, scene } = stage;
  const node = ["--require", join(import.meta.dirname, "../support/die-at-rename.cjs")];
  const job = scene.start({
    fate: "apply",
    edit: true,
    async beforeLanding({ id, name, checkout }) {
      const dieAt = (path, ...args) =>
        fleet.caller.cli(args, { cwd: checkout, node, env: { DIE_AT: join(checkout, path) } });
      expect(await dieAt(`${name}.txt`, "apply", id)).toMatchObject({ code: null });
      expect([git(checkout, "diff", "--name-only"), existsSync(join(checkout, `${name}.txt`))]).toEqual([
        "README.md",
        false,
      ]);
      expect(await dieAt("README.md", "list")).toMatchObject({ code: null });
      expect(await scene.show(job)).toMatchObject({ applied: false });
    },
  });
  await job.done;
  expect(git(job.checkout, "diff", "--unified=0")).toMatch(/-A sample\n\+changed$/);
});

test.each([
  ["the replicas", "before", ({ replicas }) => replicas],
  ["the replicas", "after", ({ replicas }) => replicas],
  ["PostgreSQL", "after", ({ postgres }) => [postgres]],
])("%s killed %s the remote takes a push: a repeat writes the branch once", async (_, when, partsOf) => {
  const { fleet, scene } = stage;
  const job = await scene.inPush({ arrived: when === "after" });
  const { project } = job.repository;
  expect(project.branches().includes(`countersign/${job.id}`)).toBe(when === "after");
  await stop(fleet, partsOf(fleet), "SIGKILL", () => scene.unblock());
  await job.done;
  expect((await scene.show(job)).push.commit).toBe(project.tip(`countersign/${job.id}`));
});
