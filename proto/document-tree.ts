import {
  Composer,
  isAlias,
  isCollection,
  isMap,
  isNode,
  isPair,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  Parser,
  visit,
  type Alias,
  type CST,
  type Document,
  type Node,
  type YAMLMap,
} from "yaml";
import { explainSyntax, findTrap } from "./document-mistakes.js";
import { Failure, messageOf } from "./status.js";
import { clip, count } from "./text.js";

// The library's own checks on duplicate keys and on aliases take quadratic time, and the second refuses a value that
// 101 tasks share. So both are made here.

const MAX_NESTING = 100;
/** Each costs far more memory than its text. */
const MAX_TOKENS = 400_000;
/** Of the text that all aliases stand for. */
const MAX_REPEATED_MIB = 4;

const TOO_DEEP = `lists and keys are nested more than ${String(MAX_NESTING)} deep`;

/** Of a node with its aliases written out. */
interface Extent {
  depth: number;
  /** The characters that they add. */
  repeated: number;
}

/** One YAML document that is within the limits, and knows the line of each of its parts. */
export class DocumentTree {
  readonly document: Document;
  private readonly lines = new LineCounter();
  private readonly anchors = new Map<string, { node: Node; extent?: Extent }>();
  private readonly targets = new Map<Alias, Node>();

  constructor(
    private readonly name: string,
    text: string,
  ) {
    this.document = this.compose(text);
    this.measure(this.document.contents);
    const trap = findTrap(this.document, text);
    if (trap) throw this.refusal(trap.offset, trap.message);
  }

  value(): unknown {
    if (this.targets.size > 0) visit(this.document, { Alias: (_, alias) => this.targets.get(alias) });
    try {
      return this.document.toJS();
    } catch (error) {
      throw new Failure("needs_context", `${this.name}: ${messageOf(error)}.`);
    }
  }

  /** The file and line of a field. A step that was not written, as in a short spelling, is passed over. */
  placeOf(path: PropertyKey[]): string {
    let node: unknown = this.document.contents;
    let offset = 0;
    for (const key of path) {
      const step = isSeq(node) ? node.items[Number(key)] : pairOf(node, String(key));
      if (!step) continue;
      offset = offsetOf(isPair(step) ? step.key : step);
      node = isPair(step) ? step.value : step;
    }
    return this.at(offset);
  }

  private compose(text: string): Document {
    const composer = new Composer({ merge: true, uniqueKeys: false, resolveKnownTags: false, logLevel: "error" });
    const refuse = (offset: number, code: string, message: string): Failure => {
      const mistake = explainSyntax(text, { offset, code, message });
      return this.refusal(mistake.offset, mistake.message);
    };
    // Left alone, it would go on and collect an error for each character of a file that is not YAML at all.
    let first: Failure | undefined;
    const onError = (source: number | number[] | CST.Token, code: string, message: string, warning?: boolean): void => {
      if (warning && code !== "TAG_RESOLVE_FAILED") return;
      const offset = typeof source === "number" ? source : Array.isArray(source) ? source[0] : source.offset;
      throw (first ??= refuse(offset ?? 0, code, message));
    };
    Object.assign(composer, { onError });

    const documents: Document.Parsed[] = [];
    let started = false;
    for (const token of this.tokens(text)) {
      if (token.type === "document" && started) {
        throw this.refusal(token.offset, "the file holds more than one document");
      }
      started ||= token.type === "document";
      documents.push(...composer.next(token));
      if (token.type === "error") {
        throw refuse(token.offset, "UNEXPECTED_TOKEN", `${token.message}: ${JSON.stringify(token.source)}`);
      }
    }
    const [document] = [...documents, ...composer.end(true, text.length)] as [Document.Parsed];
    const [error] = document.errors;
    if (error) throw refuse(error.pos[0], error.code, error.message);
    return document;
  }

  private *tokens(text: string): Generator<CST.Token> {
    const parser = new Parser(this.lines.addNewLine);
    this.lines.addNewLine(0);
    let left = MAX_TOKENS;
    for (const lexeme of new Lexer().lex(text)) {
      if (--left < 0) throw this.refusal(parser.offset, `the file is over the limit of ${count(MAX_TOKENS, "token")}`);
      yield* parser.next(lexeme);
      // Its stack also holds the document and a scalar.
      if (parser.stack.length > MAX_NESTING + 2) throw this.refusal(parser.offset - 1, TOO_DEEP);
    }
    yield* parser.end();
  }

  private measure(node: unknown): Extent {
    if (isAlias(node)) return this.follow(node);
    const anchor = isNode(node) && node.anchor ? { node, extent: undefined as Extent | undefined } : undefined;
    if (anchor) this.anchors.set(String(anchor.node.anchor), anchor);
    if (isMap(node)) this.refuseDuplicates(node);

    const extent = { depth: 0, repeated: 0 };
    for (const child of isPair(node) ? [node.key, node.value] : isCollection(node) ? node.items : []) {
      const { depth, repeated } = this.measure(child);
      extent.depth = Math.max(extent.depth, depth + Number(isCollection(node)));
      extent.repeated += repeated;
      if (extent.depth > MAX_NESTING) throw this.refusal(offsetOf(child), TOO_DEEP);
      if (extent.repeated > MAX_REPEATED_MIB * 2 ** 20) {
        throw this.refusal(offsetOf(child), `aliases repeat more than ${String(MAX_REPEATED_MIB)} MiB of text`);
      }
    }
    if (anchor) anchor.extent = extent;
    return extent;
  }

  private follow(alias: Alias): Extent {
    const { node, extent } = this.anchors.get(alias.source) ?? {};
    if (!node) throw this.refusal(offsetOf(alias), "a value that starts with * needs quotes");
    if (!extent) throw this.refusal(offsetOf(alias), `the alias *${alias.source} is inside what it stands for`);
    this.targets.set(alias, node);
    const [start = 0, end = 0] = node.range ?? [];
    return { depth: extent.depth, repeated: extent.repeated + end - start };
  }

  private refuseDuplicates({ items }: YAMLMap): void {
    const offsets = new Map<unknown, number>();
    for (const { key } of items) {
      if (!isScalar(key)) continue;
      const earlier = offsets.get(key.value);
      if (earlier !== undefined) {
        const line = String(this.lines.linePos(earlier).line);
        throw this.refusal(offsetOf(key), `"${String(key.value)}" is given twice, first on line ${line}`);
      }
      offsets.set(key.value, offsetOf(key));
    }
  }

  private at(offset: number): string {
    return `${this.name}, line ${String(this.lines.linePos(offset).line)}`;
  }

  private refusal(offset: number, message: string): Failure {
    return new Failure("needs_context", `${this.at(offset)}: ${clip(message, 500)}`);
  }
}

function offsetOf(part: unknown): number {
  if (isPair(part)) return offsetOf(part.key);
  return (isNode(part) ? part.range?.[0] : undefined) ?? 0;
}

/** In the map itself, or else in the first that `<<` merges into it. */
function pairOf(node: unknown, name: string): unknown {
  if (isSeq(node)) return node.items.map((item) => pairOf(item, name)).find(Boolean);
  if (!isMap(node)) return undefined;
  const named = (source: string): YAMLMap["items"][number] | undefined =>
    node.items.find(({ key }) => isScalar(key) && key.source === source);
  return named(name) ?? pairOf(named("<<")?.value, name);
}
