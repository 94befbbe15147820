// Runs soak.ts, which is TypeScript and so needs Vitest. See docs/contributing.md.
import { randomInt } from "node:crypto";
import { Command, InvalidArgumentError } from "commander";
import { startVitest } from "vitest/node";

function whole(text) {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError("It must be a whole number above 0.");
  return Number(text);
}

const soak = new Command("npm run soak --")
  .option("--tasks <N>", "how many tasks to run", whole, 2000)
  .option("--minutes <M>", "start no task after this long, and judge those that ran", whole)
  .option("--seed <S>", "fixes the series of tasks and of faults (default: a new one)", whole)
  .option("--calm <SECONDS>", "the mean time between one fault's end and the next", whole, 20)
  .parse()
  .opts();
soak.seed ??= randomInt(1, 1e6);

const options = { run: true, include: ["test/soak/soak.ts"], provide: { soak }, disableConsoleIntercept: true };
await (await startVitest("test", [], options)).close();
