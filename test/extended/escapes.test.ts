// What people and models wrote, as each command prints it on a real terminal.
import { execFile } from "node:child_process";
import { quote } from "shlex";
import { expect, onTestFinished, test } from "vitest";
import { CLI } from "../../scripts/lib/installation.mjs";
import { revise, startProvider } from "../../scripts/lib/scripted-provider.mjs";
import { Embedded, script } from "../support/deployments.js";
import { agreeable, reviewingConfig } from "../support/reviewing.js";

/** A window's title, hidden text in 7 and 8 bits, and reversed text. */
const hostile = (where) => `in-${where}\x1b]0;title\x07\x1b[8m\x9b8m\u202e`;
// eslint-disable-next-line no-control-regex
const LIVE = /\x1b\]0;|\x07|\x1b\[8m|\x9b|\u202e/;

test("escapes in a goal, file name, log, diff, verdict or label stay text in every command", async () => {
  const provider = await startProvider((call) =>
    call.checkpoint === "final" ? revise(hostile("verdict")) : agreeable(call),
  );
  const cs = await Embedded.start(reviewingConfig(provider));
  onTestFinished(async () => {
    provider.close();
    await cs.remove();
  });
  const cwd = cs.repository({ "a.txt": "a\n" });
  async function shows(places, ...args) {
    const line = [process.execPath, CLI, ...args].map(quote).join(" ");
    const screen = await new Promise((resolve) => {
      const options = { cwd, env: cs.caller.env };
      execFile("script", ["-qec", `${line} </dev/null`, "/dev/null"], options, (_error, stdout) => resolve(stdout));
    });
    expect(screen, line).not.toMatch(LIVE);
    for (const place of places) expect(screen, line).toContain(`in-${place}`);
    return screen;
  }

  const source = `echo '${hostile("log")}'; echo '${hostile("diff")}' >> '${hostile("name")}'`;
  const gate = `echo '${hostile("gate")}'`;
  await shows(["name"], "run", `${hostile("goal")}\n${script(source)}`, "--gate", gate, "--mode", "max");
  const [{ id, binding }] = (await cs.json(["list"])).tasks;
  await shows(["verdict"], "approve", id, "--binding", binding);
  await shows(["goal", "name", "gate", "verdict"], "show", id);
  await shows(["name", "diff"], "diff", id);
  await shows(["log", "gate"], "logs", id);
  await shows(["goal"], "list");
  await shows([], "admin", "ledger", "list", "--task", id);
  await shows(["goal"], "admin", "ledger", "export", "--task", id);
  await shows([], "admin", "token", "create", "ci", "--label", hostile("label"));
  await shows(["label"], "admin", "token", "list");
  await shows(["reason"], "admin", "provider", "pause", "anthropic", "--reason", hostile("reason"));
  await shows(["reason"], "admin", "provider", "list");
  expect(JSON.parse(await shows([], "show", id, "--json")).goal).toContain(hostile("goal"));
});
