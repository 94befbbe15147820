import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { paint } from "../output.js";

/** Input that arrives this close together was pasted or typed ahead, not typed in answer. */
const BURST_MS = 100;

/** There is no default answer. Undefined after Ctrl-C or Ctrl-D. */
export async function choose(question: string, choices: string[]): Promise<string | undefined> {
  for (;;) {
    const answer = (await ask(question))?.toLowerCase();
    if (answer === undefined) return undefined;
    const choice = choices.find((word) => answer !== "" && word.startsWith(answer));
    if (choice) return choice;
  }
}

/** A paste of several lines is one answer. A `hidden` one is not echoed. Undefined after Ctrl-C or Ctrl-D. */
export async function ask(question: string, { hidden = false } = {}): Promise<string | undefined> {
  await discardTypedAhead();
  const prompt = `${paint("bold", question)} `;
  const terminal = createInterface({
    input: process.stdin,
    output: hidden ? undefined : process.stdout,
    terminal: hidden || undefined,
    prompt,
  });
  if (hidden) process.stdout.write(prompt);
  const lines: string[] = [];
  let timer: NodeJS.Timeout | undefined;
  const answer = await new Promise<string | undefined>((resolve) => {
    terminal.once("close", resolve).on("line", (line) => {
      lines.push(line);
      terminal.setPrompt("");
      clearTimeout(timer);
      timer = setTimeout(() => {
        // Otherwise the paste's last line is still waiting for its Enter.
        if (terminal.line === "") resolve(lines.join("\n").trim());
      }, BURST_MS);
    });
    terminal.prompt();
  });
  terminal.close();
  if (answer === undefined || hidden) console.log();
  return answer;
}

/** A key that was pressed while the worker ran must not approve a change that nobody has seen. */
async function discardTypedAhead(): Promise<void> {
  const discard = (): void => undefined;
  process.stdin.setRawMode(true).on("data", discard).resume();
  await sleep(BURST_MS);
  process.stdin.off("data", discard).pause();
}
