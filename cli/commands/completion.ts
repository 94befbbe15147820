import type { Argument, Command, Option } from "commander";
import { ok, type Report } from "../output.js";

// Each shell's script asks `complete-words`, which reads the tree of commands, so no script goes out of date.
// The reply's first line is `files` or `words`. Each later one is a word, a tab and its description.

const SCRIPTS = {
  bash: `_countersign() {
  local line=\${COMP_LINE:0:COMP_POINT} mode word rest words=("")
  # Bash also splits words at = and : and @, so join those that no space divides.
  for word in "\${COMP_WORDS[@]:0:COMP_CWORD+1}"; do
    [[ $line == [[:space:]]* && \${words[0]} ]] && words+=("")
    line=\${line#"\${line%%[![:space:]]*}"}
    words[\${#words[@]}-1]+=\${line:0:\${#word}}
    line=\${line:\${#word}}
  done
  COMPREPLY=()
  {
    read -r mode
    while IFS=$'\\t' read -r word rest; do COMPREPLY+=("$word"); done
  } < <(countersign complete-words -- "\${words[@]:1}" 2>/dev/null)
  if [[ $mode == files ]]; then
    # Only what follows the last split is replaced.
    local kept=\${words[\${#words[@]}-1]%"$2"}
    kept=\${kept#--*=}
    [[ $kept == *[:=] ]] || kept=
    compopt -o filenames 2>/dev/null
    while IFS= read -r word; do COMPREPLY+=("\${word#"$kept"}"); done < <(compgen -f -- "$kept$2")
  fi
}
complete -F _countersign countersign`,
  zsh: `#compdef countersign
_countersign() {
  local -a lines found
  lines=("\${(@f)$(countersign complete-words -- "\${(@)words[2,CURRENT]}" 2>/dev/null)}")
  compset -P '--[^=]#='
  if [[ $lines[1] == files ]]; then
    _files
  else
    found=("\${(@)lines[2,-1]/$'\\t'/:}")
    _describe countersign found
  fi
}
if [[ $funcstack[1] == _countersign ]]; then _countersign "$@"; else compdef _countersign countersign; fi`,
  fish: `function __countersign
  set -l typed (commandline -ct)
  set -l before (commandline -opc)
  set -e before[1]
  set -l lines (countersign complete-words -- $before "$typed" 2>/dev/null)
  set -l flag (string match -r -- '^--[^=]*=' "$typed")
  if test "$lines[1]" = files
    # A command with no completions of its own gets files, with ~ and quotes understood.
    complete -C "__countersign_files $typed"
  else
    set -e lines[1]
    for line in $lines; echo "$flag$line"; end
  end
end
complete -c countersign -f -a '(__countersign)'`,
};

export function script(shell: keyof typeof SCRIPTS): Promise<Report> {
  return Promise.resolve({ ...ok(`Completions for ${shell}.`, { script: SCRIPTS[shell] }), text: SCRIPTS[shell] });
}

type Offer = "files" | [word: string, description: string][];

/** The last of `typed` is the word to complete, and may be empty. */
export function completeWords(program: Command, typed: string[]): string {
  const words = typed.flatMap((word) => /^(--[^=]+)=(.*)$/s.exec(word)?.slice(1) ?? word);
  const start = words.pop() ?? "";
  const offer = offerAfter(program, words, start);
  const found = offer === "files" ? [] : offer.filter(([word]) => word.startsWith(start));
  return [offer === "files" ? "files" : "words", ...found.map((each) => each.join("\t"))].join("\n");
}

function offerAfter(program: Command, words: string[], start: string): Offer {
  const help = program.createHelp();
  help.showGlobalOptions = true;
  const optionsOf = (each: Command): Option[] => [...help.visibleOptions(each), ...help.visibleGlobalOptions(each)];
  let [command, position] = [program, 0];
  let awaiting: Option | undefined;
  for (const word of words) {
    if (word.startsWith("-") && !awaiting?.required) {
      const option = optionsOf(command).find(({ long, short }) => word === long || word === short);
      awaiting = option?.required || option?.optional ? option : undefined;
    } else if (awaiting) {
      awaiting = undefined;
    } else if (word !== "help" || command.commands.length === 0) {
      const inner =
        position === 0 ? command.commands.find((each) => [each.name(), ...each.aliases()].includes(word)) : undefined;
      if (inner) command = inner;
      else position += 1;
    }
  }
  if (awaiting) return valuesOf(awaiting, awaiting.flags.replace(/^[^<[]*/, ""));
  if (start.startsWith("-")) {
    return optionsOf(command).flatMap(({ long, description }) => (long ? [[long, description]] : []));
  }
  if (command.commands.length > 0 && position === 0) {
    return help.visibleCommands(command).map((each) => [each.name(), each.description()]);
  }
  const last = command.registeredArguments.at(-1);
  const argument = command.registeredArguments[position] ?? (last?.variadic ? last : undefined);
  return argument ? valuesOf(argument, argument.name()) : [];
}

function valuesOf({ argChoices }: Option | Argument, placeholder: string): Offer {
  if (argChoices) return argChoices.map((choice) => [choice, ""]);
  return /\b(file|folder|dir|path|glob)/.test(placeholder) ? "files" : [];
}
