// The nearest TypeScript peer: one container on a git worktree, with no gate and no review. It is no dependency of ours.
import { execFile, execFileSync } from "node:child_process";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { git } from "../../scripts/lib/installation.mjs";

export const VERSION = "0.13.0";
const FOLDER = join(import.meta.dirname, `../../.tools/sandcastle-${VERSION}`);
const IMAGE = "countersign-bench-sandcastle:1";

const PROGRAM = `
import { run } from "@ai-hero/sandcastle";
import { docker } from "@ai-hero/sandcastle/sandboxes/docker";
const [command, branch] = process.argv.slice(2);
await run({
  cwd: process.cwd(),
  prompt: "Change three files",
  agent: { name: "instant", env: {}, captureSessions: false, parseStreamLine: () => [], buildPrintCommand: () => ({ command }) },
  sandbox: docker({ imageName: "${IMAGE}", network: "none" }),
  branchStrategy: { type: "branch", branch },
});
`;

/** Its image is ours, with a home for it. The entry point must end on SIGTERM, or each of its runs would wait 10 s. */
export function installSandcastle(workerImage) {
  if (!existsSync(join(FOLDER, "run.mjs"))) {
    mkdirSync(FOLDER, { recursive: true });
    const flags = ["--prefix", FOLDER, "--ignore-scripts", "--no-audit", "--no-fund"];
    execFileSync("npm", ["install", ...flags, `@ai-hero/sandcastle@${VERSION}`], { stdio: "pipe" });
  }
  writeFileSync(join(FOLDER, "run.mjs"), PROGRAM);
  const input = `FROM ${workerImage}
USER root
RUN install -d -m 777 /home/agent
USER ${process.getuid()}:${process.getgid()}
ENTRYPOINT ["sh", "-c", "trap exit TERM; sleep infinity & wait"]`;
  execFileSync("docker", ["build", "--quiet", "--network", "none", "--tag", IMAGE, "-"], { input, stdio: "pipe" });
}

/** One whole process, from its start to the change as a commit on a branch. Returns how to check and remove that. */
export async function runSandcastle(cwd, env, change) {
  const branch = "sandcastle";
  const commit = "git -c user.name=Sample -c user.email=sample@example.invalid commit --quiet --all --message Change";
  await promisify(execFile)(process.execPath, [join(FOLDER, "run.mjs"), `${change}; ${commit}`, branch], { cwd, env });
  return () => {
    const changed = git(cwd, "diff", "--name-only", "HEAD", branch).split("\n");
    if (changed.length !== 3) throw new Error("sandcastle's change did not land");
    git(cwd, "branch", "--delete", "--force", branch);
  };
}
