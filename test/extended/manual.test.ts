// Types the manual's first commands into a shell, with the real Claude Code and a scripted provider.
import { execFile } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, inject, onTestFinished, test } from "vitest";
import { CLI, commitAll, git, Installation } from "../../scripts/lib/installation.mjs";
import { startProvider } from "../../scripts/lib/scripted-provider.mjs";
import { readManual, ROOT } from "../../scripts/docs/manual.mjs";

const LEAP = "month === 2 \\&\\& year % 4 === 0 \\&\\& (year % 100 !== 0 || year % 400 === 0)";
const FIX = [
  { tool: "Bash", input: { command: `sed -i 's/return /return ${LEAP} ? 29 : /' src/date.js` } },
  { text: "February now has 29 days in a leap year." },
];

/** Runs each block of the page that uses the CLI, in a repository whose test is red. Installing is left out. */
async function follow(path) {
  const provider = await startProvider(({ prompt, turn }) =>
    prompt.includes('the one word "ready"') ? { text: "ready" } : FIX[turn],
  );
  const user = new Installation({ env: { ANTHROPIC_BASE_URL: provider.url } });
  onTestFinished(async () => {
    provider.close();
    await user.remove();
  });
  cpSync(inject("emptyDatabase"), join(user.home, "database"), { recursive: true });
  const [bin, cwd] = [join(user.folder, "bin"), join(user.folder, "calendar")];
  mkdirSync(bin);
  writeFileSync(join(bin, "countersign"), `#!/bin/sh\nexec "${process.execPath}" "${CLI}" "$@"\n`, { mode: 0o755 });
  writeFileSync(join(user.folder, ".gitconfig"), "[user]\nname = Sample\nemail = sample@example.invalid\n");
  cpSync(join(ROOT, "scripts/demo/sample"), cwd, { recursive: true });
  rmSync(join(cwd, ".countersign.yaml"));
  commitAll(cwd);

  const env = { ...user.env, PATH: `${bin}:${user.env.PATH}` };
  const shell = (source) => promisify(execFile)("bash", ["-ec", source], { cwd, env });
  await expect(shell("node --test")).rejects.toThrow();

  const lines = readManual()
    .find((page) => page.path === path)
    .blocks.filter(({ language, source }) => language === "sh" && /^countersign /m.test(source))
    .flatMap(({ source }) => source.trim().split("\n"));
  const exported = lines.filter((line) => line.startsWith("export "));
  let screen = "";
  for (const line of lines) {
    // As a reader would, from what was printed.
    const [, id, hash] = /countersign approve (\w+) --binding (\w+)/.exec(screen) ?? [];
    const typed = line.replace(/\bID\b/, id).replace(/\bHASH\b/, hash);
    const { stdout, stderr } = await shell([...exported, typed].join("\n")).catch((error) => {
      throw new Error(`${path}: ${typed}\n${error.stdout}${error.stderr}`);
    });
    screen += stderr + stdout;
  }
  await shell("node --test");
  return { cwd, screen, folder: user.folder };
}

test("the README's commands mend a failing test", async () => {
  const { cwd, screen } = await follow("README.md");
  expect(screen).toContain("+  return month === 2");
  expect(git(cwd, "status", "--short")).toBe(" M src/date.js");
});

test("Getting started ends in a commit that its receipt covers @slow", async () => {
  const { cwd, folder } = await follow("docs/start.md");
  expect(git(cwd, "show", "HEAD:.countersign.yaml")).toContain("npm test");
  const { payload } = JSON.parse(readFileSync(join(folder, "receipt.json"), "utf8"));
  const { subject } = JSON.parse(Buffer.from(payload, "base64").toString());
  expect(subject[0].digest.gitTree).toBe(git(cwd, "rev-parse", "HEAD^{tree}"));
});
