import { createProgram } from "../../cli/program.ts";
import { capital, code, codes, page, prose, table } from "./markdown.mjs";

/** With this many flags in common, a command names them and points to the earlier one that explains them. */
const SHARED = 8;

export function commandsPage() {
  const program = createProgram(async () => {});
  const help = program.createHelp();
  const below = (parent) => help.visibleCommands(parent).filter((command) => parent.commands.includes(command));
  const withDescendants = (command) => [command, ...below(command).flatMap(withDescendants)];
  const commands = below(program).flatMap(withDescendants);
  return page(
    "Commands and flags",
    "cli/program.ts",
    "[The CLI](../cli.md) explains their use. `countersign COMMAND --help` prints the same for one command.",
    table(
      ["Command", "Does"],
      below(program).map((command) => [link(command), describe(command)]),
    ),
    "Every command takes these:",
    flagTable(flagsOf(program)),
    commands.map((command, index) => section(command, commands.slice(0, index))),
  );
}

function section(command, earlier) {
  const flags = flagsOf(command);
  const sharedWith = (other) => flags.filter((flag) => flagsOf(other).some((each) => same(each, flag)));
  const model = earlier.find((other) => sharedWith(other).length >= SHARED);
  const shared = model ? sharedWith(model) : [];
  const usage = ["countersign", nameOf(command), ...command.registeredArguments.map(argument)].join(" ");
  const aliases = command.aliases();
  return [
    `${command.parent.parent ? "###" : "##"} ${nameOf(command)}`,
    `${describe(command)}.${aliases.length > 0 ? ` Also ${codes(aliases)}.` : ""}`,
    command.registeredArguments.length > 0 && code(usage),
    flagTable(flags.filter((flag) => !shared.includes(flag))),
    model && `As for ${link(model)}: ${codes(shared.map((flag) => flag.long))}.`,
  ];
}

const nameOf = (command) => (command.parent.parent ? `${nameOf(command.parent)} ${command.name()}` : command.name());

const link = (command) => `[${code(nameOf(command))}](#${nameOf(command).replaceAll(" ", "-")})`;

const describe = (command) => prose(capital(command.description()));

const flagsOf = (command) => command.options.filter((option) => !option.hidden);

const same = (one, other) => one.flags === other.flags && one.description === other.description;

function argument(given) {
  const name = `${given.argChoices?.join("|") ?? given.name()}${given.variadic ? "..." : ""}`;
  return given.required ? `<${name}>` : `[${name}]`;
}

function flagTable(flags) {
  const row = ({ flags, description, argChoices, defaultValue, mandatory }) => [
    code(flags),
    [
      prose(description),
      argChoices && `(one of ${codes(argChoices)})`,
      defaultValue !== undefined && `(default: ${defaultValue})`,
      mandatory && "(required)",
    ]
      .filter(Boolean)
      .join(" "),
  ];
  return table(["Flag", "Meaning"], flags.map(row));
}
