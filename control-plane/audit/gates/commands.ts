import { readPackage } from "../../environments/installers/package-json.js";
import { significantLines } from "../edit.js";
import { readText, type Files, type Patch } from "../patch.js";
import { languageOf, nameOf, resolve } from "../paths.js";
import { linesBehind, parseMakefile } from "./make.js";
import type { Reach } from "./reach.js";
import { followReferences } from "./references.js";
import { followPlugin, followVariable } from "./variables.js";

const MAX_COMMANDS = 2000;
const WRAPPER = /^(\w+=.*|env|exec|time|npx|cross-env|command|if|then|do|else|!|uv|poetry|run)$/;
const INTERPRETER = /^(node|tsx|ts-node|bun|deno|python[\d.]*|(ba|z|da)?sh|source|\.|ruby|perl|java)$/;
const LOADS = /^(-[rcfp]|--(require|import|loader|config|rcfile|project|setup\w*|test-reporter|env-file|settings))$/;

/** Reads the gates' commands, and in turn the scripts, targets and files that those run. */
export function followGates({ gates, before }: Patch): Promise<Reach> {
  return new Walk(before).from(gates);
}

class Walk {
  private readonly reach: Reach = {
    scripts: new Map(),
    targets: new Map(),
    files: new Set(),
    modules: new Set(),
    selectors: [],
    testPatterns: [],
    programFolders: new Set(),
    moduleFolders: new Set(),
  };
  private readonly queue: { line: string; folder: string }[] = [];
  /** Where commands run, and so where their settings are. */
  private readonly folders = new Set([""]);
  private readonly texts = new Map<string, string>();

  constructor(private readonly files: Files) {}

  async from(gates: Patch["gates"]): Promise<Reach> {
    for (const { argv, cwd } of gates) this.enqueue(resolve("", cwd), argv.join(" "));
    for (const { cwd, env = {} } of gates) {
      // In reverse order of name, PYTHONPATH comes before the plug-ins that are found through it.
      for (const name of Object.keys(env).sort().reverse()) this.setVariable(resolve("", cwd), name, env[name] ?? "");
    }
    for (const { line, folder: start } of this.queue) {
      let folder = start;
      for (const words of simpleCommands(line)) folder = await this.run(folder, words);
    }
    await followReferences(this.reach, this.folders, this.files);
    return this.reach;
  }

  private enqueue(folder: string, line: string): void {
    if (this.queue.length < MAX_COMMANDS) this.queue.push({ line, folder });
  }

  /** Returns the folder that the next command on the line runs in. */
  private async run(from: string, words: string[]): Promise<string> {
    this.folders.add(from);
    for (const word of words) {
      const [, name, value = ""] = /^([A-Z_]{1,60})=(.*)/.exec(word) ?? [];
      if (name) this.setVariable(from, name, value);
    }
    const start = words.findIndex((word) => !WRAPPER.test(word));
    const [program = "", ...args] = words.slice(Math.max(0, start));
    const plain = args.filter((arg) => !arg.startsWith("-"));
    const elsewhere = args.findIndex((arg) => /^(-C|--prefix|--dir|--cwd)$/.test(arg));
    const home = elsewhere === -1 ? from : resolve(from, args[elsewhere + 1] ?? "");
    let folder = from;
    if (program === "cd") folder = resolve(from, plain[0] ?? "").replace(/^\.\..*/, "");
    else if (/^(npm|pnpm|yarn|bun|run-[sp]|npm-run-all)$/.test(program) || args[0] === "--run") {
      await this.runScripts(home, plain);
    } else if (/^(g?make|just)$/.test(program)) await this.runTargets(home, program, args);
    else if (program.includes("/")) await this.runFile(folder, program);

    const script = args.find((arg, index) => !arg.startsWith("-") && !LOADS.test(args[index - 1] ?? ""));
    if (args.includes("-m")) this.reach.modules.add(args[args.indexOf("-m") + 1] ?? "");
    else if (INTERPRETER.test(nameOf(program)) && script && !args.includes("--check") && !args.includes("--test")) {
      await this.runFile(folder, script);
    }
    for (const [index, arg] of args.entries()) this.takeArgument(folder, args[index - 1] ?? "", arg);
    return folder;
  }

  private takeArgument(folder: string, option: string, arg: string): void {
    const { reach } = this;
    if (option === "-p") followPlugin(reach, folder, arg);
    if (/^(-p|--pattern)$/.test(option) && arg.includes("*")) reach.testPatterns.push(`**/${arg}`);
    else if (LOADS.test(option)) reach.files.add(resolve(folder, arg));
    else if (!arg.startsWith("-")) reach.selectors.push(resolve(folder, arg));
  }

  private setVariable(folder: string, name: string, value: string): void {
    const options = followVariable(this.reach, folder, name, value);
    // The program is not known, and `true` leads nowhere.
    if (options) this.enqueue(folder, `true ${options}`);
  }

  private async runScripts(folder: string, args: string[]): Promise<void> {
    const path = resolve(folder, "package.json");
    const scripts = new Map(Object.entries(readPackage(await this.read(path)).scripts ?? {}));
    const seen = this.reach.scripts.get(path) ?? new Set<string>();
    this.reach.scripts.set(path, seen);
    const names = args.flatMap((arg) => {
      if (!arg.endsWith("*")) return arg === "t" ? "test" : arg;
      return [...scripts.keys()].filter((name) => name.startsWith(arg.replace(/\*{1,2}$/, "")));
    });
    for (const name of names.flatMap((each) => [`pre${each}`, each, `post${each}`])) {
      const line = scripts.get(name);
      if (line && !seen.has(name)) this.enqueue(folder, line);
      seen.add(name);
    }
  }

  private async runTargets(folder: string, program: string, args: string[]): Promise<void> {
    const usual = program === "just" ? "justfile" : "Makefile";
    const path = resolve(folder, args.includes("-f") ? (args[args.indexOf("-f") + 1] ?? "") : usual);
    const named = args.filter((arg, index) => !/^-|=/.test(arg) && !/^-[Cf]$/.test(args[index - 1] ?? ""));
    const seen = this.reach.targets.get(path) ?? [];
    const targets = (named.length > 0 ? named : [""]).filter((target) => !seen.includes(target));
    if (targets.length === 0) return;
    this.reach.targets.set(path, [...seen, ...targets]);
    for (const { text } of linesBehind(parseMakefile(await this.read(path)), targets)) {
      this.enqueue(folder, text.replace(/^[@+-]{1,3}|^\w+ ?[:?+]?= ?/, ""));
    }
  }

  private async runFile(folder: string, word: string): Promise<void> {
    const path = resolve(folder, word);
    if (this.reach.files.has(path)) return;
    this.reach.files.add(path);
    if (!languageOf(path)) for (const { text } of significantLines(await this.read(path))) this.enqueue(folder, text);
  }

  private async read(path: string): Promise<string> {
    const text = this.texts.get(path) ?? (await readText(this.files, path));
    this.texts.set(path, text);
    return text;
  }
}

/** The words of each command on a line. Quotes are dropped, so that a command within another's argument is seen too. */
function simpleCommands(line: string): string[][] {
  return line
    .slice(0, 4000)
    .replace(/["']/g, "")
    .replace(/\$\(dirname \$0\)\/|\$\{?\w{1,30}\}?\//g, "")
    .replace(/\$[({](PY\w{0,9}|NODE|SHELL)[)}]/g, "node")
    .split(/[;&|()\n]|\b(?:ba)?sh -\w?c /)
    .map((simple) => simple.split(/\s+|(?<=--[\w-]{1,30})=/).filter(Boolean));
}
