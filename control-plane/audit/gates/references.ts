import { readText, type Files } from "../patch.js";
import { folderOf, languageOf, nameOf, resolve } from "../paths.js";
import type { Reach } from "./reach.js";

// Settings lead to other files: those that they extend or preload, and those that they call tests.
// They come in many formats and some are programs, so keys are found in the text and nothing is parsed.

const SETTINGS =
  /^((jest|vitest|vite|playwright)\.config\.\w+|\.(mocharc|eslintrc|nycrc)(\.\w+)?|([tj]sconfig[\w.-]*|biome|package)\.jsonc?|\.?(pyproject|ruff|pytest|tox)\.(toml|ini)|setup\.cfg)$/;
const REFERENCE =
  /\b(extends?|require|preset|setupFiles(?:AfterEnv)?|global(?:Setup|Teardown)|test(?:Environment|Runner|ResultsProcessor|Match)|python_files|spec|include)["']? {0,9}[:=] {0,9}(\[[^\]]{0,2000}\]|(?:\r?\n {0,20}- [^\n]{1,200}){1,20}|"[^"\n]{1,200}"|'[^'\n]{1,200}'|[^\n]{1,200})/g;
const SELECTS = /^(testMatch|python_files|spec|include)$/;
const ENDINGS = ["", ".json", ".js", ".cjs", ".mjs", ".ts"];
const MAX_FILES = 100;
const MAX_WORDS = 200;

/** Adds to `reach` what the settings in `folders`, and those that the gates name, lead to. */
export async function followReferences(reach: Reach, folders: Set<string>, files: Files): Promise<void> {
  const isSettings = (path: string): boolean =>
    SETTINGS.test(nameOf(path)) || (!languageOf(path) && /\.(jsonc?|toml|ya?ml|ini)$/.test(path));
  const queue = new Set([...reach.files].filter(isSettings));
  for (const folder of [...folders].slice(0, MAX_FILES)) {
    for (const name of await files.list(folder)) if (SETTINGS.test(name)) queue.add(resolve(folder, name));
  }

  let left = MAX_FILES;
  for (const path of queue) {
    if (left-- === 0) break;
    for (const { key, word } of referencesIn(path, await readText(files, path)).slice(0, MAX_WORDS)) {
      const target = resolve(folderOf(path), word);
      if (SELECTS.test(key)) {
        // Compilers and coverage tools have an `include` too.
        if (word.includes("*") && (key !== "include" || /test|spec/.test(nameOf(word)))) {
          reach.testPatterns.push(word.includes("/") ? target : `**/${word}`);
        }
      } else if (/[./]/.test(word)) {
        for (const file of ENDINGS.map((ending) => target + ending)) reach.files.add(file);
        for (const file of [target, `${target}.json`].filter(isSettings)) queue.add(file);
      }
    }
  }
}

function referencesIn(path: string, text: string): { key: string; word: string }[] {
  return [...text.matchAll(REFERENCE)].flatMap(([, key = "", value = ""]) => {
    // In a package's `exports`, `require` names its own source.
    if (key === "require" && nameOf(path) === "package.json" && !/"(mocha|ava)"/.test(text)) return [];
    const words = value.replaceAll("<rootDir>", ".").match(/(?:[\w./*@?+-]|\{[\w,]{1,40}\}){2,200}/g) ?? [];
    return words.map((word) => ({ key, word }));
  });
}
