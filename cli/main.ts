import { CommanderError } from "commander";
import { codeOf, Failure, messageOf } from "../proto/status.js";
import { visible } from "../proto/text.js";
import { readSecretFiles } from "./config/secret-files.js";
import { paint, print, type Report } from "./output.js";
import { createProgram } from "./program.js";
import { rollBackInterruptedApplies } from "./recover.js";

// A reader such as `head` may leave before we finish.
for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error) => {
    if (codeOf(error) !== "EPIPE") throw error;
  });
}

async function perform(handler: () => Promise<Report | undefined>): Promise<void> {
  readSecretFiles();
  await rollBackInterruptedApplies();
  const report = await handler();
  if (report) print(report, program.opts());
}

const program = createProgram(perform, process.argv[2]);

program.parseAsync().catch((error: unknown) => {
  const failure = asFailure(error);
  if (failure) {
    const { status, message, details } = failure;
    const text = `${paint("red", status, process.stderr)}: ${visible(message)}`;
    // A bad flag stops the parser before it has read --json.
    print(
      { document: { version: 1, status, message, ...details }, text },
      { json: process.argv.includes("--json") },
      process.stderr,
    );
  }
});

/** Undefined after `--help` or `--version`. */
function asFailure(error: unknown): Failure | undefined {
  if (error instanceof Failure) return error;
  if (!(error instanceof CommanderError)) {
    if (codeOf(error) === undefined) console.error(error);
    return new Failure("transport_error", messageOf(error));
  }
  if (error.exitCode === 0) return undefined;
  if (error.code === "commander.help") return new Failure("needs_context", "Name a command.");
  const command = program.commands.find((each) => each.name() === program.args[0])?.name();
  const hint =
    error.code === "commander.excessArguments" && (command === "run" || command === "submit")
      ? " Put quotes around the goal, and around each glob and gate."
      : "";
  return new Failure(
    "needs_context",
    `${error.message.replace(/^error: /, "")}${hint}\nNext: countersign ${command ? `${command} ` : ""}--help`,
  );
}
