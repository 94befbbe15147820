import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { completeWords } from "../../cli/commands/completion.js";
import { createProgram } from "../../cli/program.js";
import { CLI, Installation, writeFiles } from "../../scripts/lib/installation.mjs";

test.each([
  ["admin run", "words runner"],
  ["admin runner drain --w", "words --wait"],
  ["admin queue cancel --us", "words --user"],
  ["admin budget set u", "words user"],
  ["admin budget set --every ", "words day month"],
  ["--server admin adm", "words admin"],
  ["help adm", "words admin"],
  ["admin ledger export -o ", "files"],
  ["run --allow s", "files"],
  ["admin nonsense ", "words"],
])("%j completes to %s", (line, expected) => {
  const reply = completeWords(
    createProgram(async () => {}),
    line.split(" "),
  );
  expect(reply.replace(/\t.*/g, "").replaceAll("\n", " ")).toBe(expected);
});

test("bash completes words that it splits at = and :, and starts no server", () => {
  const cs = new Installation();
  onTestFinished(() => cs.remove());
  writeFiles(cs.folder, { "at-12:30.tar.gz": "" });
  const lines = ["admin budget set --every=d", "--fingerprint a:b:c adm", "admin restore at-12:3"];
  const source = `countersign() { "$NODE" "$MAIN" "$@"; }; source <(countersign completion bash)
    for line; do
      COMP_LINE="countersign $line"; COMP_POINT=\${#COMP_LINE}
      COMP_WORDS=($(sed 's/[=:]/ & /g' <<<"$COMP_LINE")); COMP_CWORD=$((\${#COMP_WORDS[@]} - 1))
      _countersign countersign "\${COMP_WORDS[COMP_CWORD]}"; echo "\${COMPREPLY[*]}"
    done`;
  const env = { ...cs.env, NODE: process.execPath, MAIN: CLI };
  const output = execFileSync("bash", ["--norc", "-c", source, "bash", ...lines], { cwd: cs.folder, env });
  expect(output.toString()).toBe("day\nadmin\n30.tar.gz\n");
  expect(existsSync(cs.home)).toBe(false);
});
