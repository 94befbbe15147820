// Our own branches for other platforms, with this one posing as them. It is no test of those systems.
import fs, { existsSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { openEmbeddedDatabase } from "../../control-plane/prisma/embedded.js";
import { planApply } from "../../git/apply.js";
import { acquireLock, lockHolder } from "../../proto/lock.js";
import { withSlashes } from "../../proto/platform.js";
import { repository, Store } from "../support/checkouts.js";
import { read, scratchFolder } from "../support/files.js";

function poseAsWindows() {
  const platform = vi.spyOn(process, "platform", "get").mockReturnValue("win32");
  onTestFinished(() => platform.mockRestore());
}

test("on Windows a lock is a named pipe, and a dead holder's file counts for nothing", async () => {
  // Here, a pipe's name is that of a socket in the current folder.
  const [before, pipes, folder] = [process.cwd(), scratchFolder(), scratchFolder()];
  process.chdir(pipes);
  onTestFinished(() => process.chdir(before));
  poseAsWindows();
  writeFileSync(join(folder, "0123456789ab"), "");
  const lock = await acquireLock(folder, 0);
  expect(readdirSync(pipes)).toEqual([`\\\\.\\pipe\\countersign-${lock.name}`]);
  expect(statSync(join(folder, lock.name)).isFile()).toBe(true);
  expect([await acquireLock(folder, 0), await lockHolder(folder)]).toEqual([undefined, lock.name]);
  lock.release();
  expect(readdirSync(folder)).toEqual([]);
});

test("a lock holds in a folder whose path is too long for a socket", async () => {
  const folder = join(scratchFolder(), "é".repeat(100));
  const lock = await acquireLock(folder, 0);
  expect([await acquireLock(folder, 0), await lockHolder(folder)]).toEqual([undefined, lock.name]);
  lock.release();
});

test("on Windows the embedded server and apply refuse before they write, and say what to do", async () => {
  const database = join(scratchFolder(), "database");
  poseAsWindows();
  await expect(openEmbeddedDatabase(database)).rejects.toThrow(/WSL 2.*countersign login/);
  expect(existsSync(database)).toBe(false);
  await expect(planApply({}, [], undefined)).rejects.toThrow(/WSL 2.*countersign push/);
});

test("a backslash divides a path only on Windows", () => {
  expect(withSlashes("a\\b")).toBe("a\\b");
  poseAsWindows();
  expect(withSlashes("C:\\a\\b")).toBe("C:/a/b");
});

/** A name that is not there finds one that differs from it only by case, for the calls that `apply` plans with. */
function ignoreCaseIn(root) {
  const { readdirSync: list } = fs;
  const spelt = (folder, name) => {
    const names = fs.statSync(folder, { throwIfNoEntry: false })?.isDirectory() ? list(folder) : [];
    return join(folder, names.find((each) => each.toLowerCase() === name.toLowerCase()) ?? name);
  };
  for (const call of ["lstatSync", "readFileSync", "readdirSync"]) {
    const real = fs[call];
    const spy = vi.spyOn(fs, call).mockImplementation((path, ...rest) => {
      const [, inside] = String(path).split(`${root}/`);
      return real(inside ? inside.split("/").reduce(spelt, root) : path, ...rest);
    });
    onTestFinished(() => spy.mockRestore());
  }
}

test.each([
  ["a.txt", "A.txt", "a.txt to A.txt"],
  ["lib/src/a", "lib/SRC/a", "lib/src to lib/SRC"],
])("where case is ignored, renaming %s to %s is refused by name", async (from, to, named) => {
  onTestFinished(() => vi.unstubAllEnvs());
  const [store, root] = [new Store(), repository({ [from]: "kept" })];
  const { delta } = await store.seal((await store.send(root)).snapshot, { [from]: null, [to]: "edited" });
  ignoreCaseIn(root);
  await expect(store.apply(root, delta)).rejects.toMatchObject({
    message: expect.stringMatching(new RegExp(`ignores case.*${named}`)),
    paths: [to],
  });
  expect(read(root, from)).toBe("kept");
});

test("where case counts, that rename lands, unless an ignored file has the new name", async () => {
  onTestFinished(() => vi.unstubAllEnvs());
  const [store, root] = [new Store(), repository({ "a.txt": "kept", ".gitignore": "A.txt" })];
  writeFileSync(join(root, "A.txt"), "mine");
  const { delta, conflicts } = await store.land(root, { "a.txt": null, "A.txt": "edited" });
  expect(conflicts).toEqual(["A.txt"]);
  fs.rmSync(join(root, "A.txt"));
  await store.apply(root, delta);
  expect([read(root, "A.txt"), existsSync(join(root, "a.txt"))]).toEqual(["edited", false]);
});

test("every agent is pinned for both processors", () => {
  const { agents } = JSON.parse(read("worker-image", "agents.lock.json"));
  for (const [name, { platforms }] of Object.entries(agents)) {
    expect([["any"], ["amd64", "arm64"]], name).toContainEqual(Object.keys(platforms).sort());
  }
});
