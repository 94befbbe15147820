// Writes the API client's declarations to dist/types. They import no package, so they hold with any zod or none.
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import ts from "typescript";

const ENTRY = "client/index.ts";
/** Its types are inferred from schemas. */
const INFERRED = "client/types.ts";
const IN_FULL = ts.TypeFormatFlags.NoTruncation | ts.TypeFormatFlags.InTypeAlias;

/** Each exported type as plain fields, with their comments. */
function spellOut(checker, file) {
  const commentOn = (symbol, indent = "") => {
    const text = ts.displayPartsToString(symbol.getDocumentationComment(checker));
    return text ? `${indent}/** ${text} */\n` : "";
  };
  const field = (symbol) => {
    const type = checker.typeToString(checker.getTypeOfSymbol(symbol), undefined, IN_FULL);
    return `${commentOn(symbol, "  ")}  ${symbol.name}${symbol.flags & ts.SymbolFlags.Optional ? "?" : ""}: ${type};\n`;
  };
  const spell = (type) => {
    if (type.isUnion()) return type.types.map(spell).join(" | ");
    const hasFields = type.isIntersection() || (type.flags & ts.TypeFlags.Object && !checker.isArrayType(type));
    return hasFields ? `{\n${type.getProperties().map(field).join("")}}` : checker.typeToString(type);
  };
  const declare = (symbol) =>
    `${commentOn(symbol)}export type ${symbol.name} = ${spell(checker.getDeclaredTypeOfSymbol(symbol))};\n`;
  return checker.getExportsOfModule(checker.getSymbolAtLocation(file)).map(declare).join("\n");
}

function emitted(program, file) {
  let declarations;
  const { diagnostics } = program.emit(file, (_, text) => (declarations = text), undefined, true);
  if (diagnostics.length > 0) throw new Error(ts.flattenDiagnosticMessageText(diagnostics[0].messageText, "\n"));
  return declarations;
}

export function buildTypes() {
  const { config } = ts.readConfigFile("tsconfig.json", ts.sys.readFile);
  const { options } = ts.convertCompilerOptionsFromJson(config.compilerOptions, process.cwd());
  const program = ts.createProgram([resolve(ENTRY)], { ...options, noEmit: false, declaration: true, noCheck: true });
  // It grows with each file that a declaration imports.
  const sources = new Set([join(ENTRY)]);
  const written = [];
  for (const source of sources) {
    const file = program.getSourceFile(resolve(source));
    const text = source === join(INFERRED) ? spellOut(program.getTypeChecker(), file) : emitted(program, file);
    for (const { fileName } of ts.preProcessFile(text).importedFiles) {
      if (!fileName.startsWith(".")) throw new Error(`The declarations of ${source} must not need ${fileName}.`);
      sources.add(join(dirname(source), fileName.replace(/js$/, "ts")));
    }
    written.push([join("dist/types", source.replace(/ts$/, "d.ts")), text]);
  }
  // The entry comes last, since it marks the work as done.
  for (const [path, text] of written.reverse()) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
  }
}
