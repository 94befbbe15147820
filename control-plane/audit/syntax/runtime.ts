import { createRequire } from "node:module";
import type * as TreeSitter from "@vscode/tree-sitter-wasm";
import { Turns } from "../../../proto/turns.js";
import { Unauditable } from "../limits.js";

// Tree-sitter and its grammars, loaded on first use.

declare const WebAssembly: { Memory: new (pages: { initial: number; maximum: number }) => object };

interface Runtime {
  library: typeof TreeSitter;
  grammars: Map<string, TreeSitter.Language>;
}

const PACKAGE = "@vscode/tree-sitter-wasm";
/** 32 to 160 MB. An ambiguous text, such as `a<a<a<…` in Java, would take gigabytes. */
const PAGES = { initial: 512, maximum: 2560 };

let runtime: Runtime | undefined;
const turns = new Turns();

async function start(): Promise<Runtime> {
  const load = createRequire(import.meta.url);
  const library = load(PACKAGE) as typeof TreeSitter;
  // The library keeps its instance in a variable of its own, so a fresh one needs a fresh copy of the library.
  Reflect.deleteProperty(load.cache, load.resolve(PACKAGE));
  const options = { wasmMemory: new WebAssembly.Memory(PAGES), printErr: () => undefined, locateFile: locate };
  await library.Parser.init(options);
  return { library, grammars: new Map() };
}

const locate = (file: string): string => createRequire(import.meta.url).resolve(`${PACKAGE}/wasm/${file}`);

async function borrow<T>(name: string, use: (parser: TreeSitter.Parser) => Promise<T>): Promise<T> {
  const { library, grammars } = (runtime ??= await start());
  const grammar = grammars.get(name) ?? (await library.Language.load(locate(`tree-sitter-${name}.wasm`)));
  grammars.set(name, grammar);
  const parser = new library.Parser().setLanguage(grammar);
  try {
    return await use(parser);
  } catch (error) {
    if (error instanceof Unauditable) throw error;
    // It ran out of memory or stack, and cannot be used again.
    runtime = undefined;
    throw new Unauditable("is too complex to parse");
  } finally {
    if (runtime) parser.delete();
  }
}

/** One parse at a time, so that a file that brings the runtime down takes no other task's file with it. */
export function withParser<T>(grammar: string, use: (parser: TreeSitter.Parser) => Promise<T>): Promise<T> {
  return turns.take(() => borrow(grammar, use));
}
