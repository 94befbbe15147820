import { posix } from "node:path";
import { runInNewContext } from "node:vm";
import { XMLParser } from "fast-xml-parser";
import * as z from "zod";
import { codeOf } from "../../proto/status.js";
import { clip, plain } from "../../proto/text.js";
import { scopeOf, type TestCase } from "./test-case.js";

// Reads a JUnit report, which a worker's code may have written. There is no standard, only what each runner does.

export interface Source {
  path: string;
  /** The gate's folder, from which a report's own paths start. */
  cwd: string;
}

/** The parser blocks the runner, whose leases must be renewed meanwhile. */
const PARSE_LIMIT_MS = 4000;
const MAX_TEXT = 300;
/** Each test repeats the names of the suites around it. */
const MAX_SUITE_PATH = 1500;

const parser = new XMLParser({
  preserveOrder: true,
  ignoreAttributes: false,
  attributeNamePrefix: "",
  parseTagValue: false,
  processEntities: false,
  ignoreDeclaration: true,
  ignorePiTags: true,
  maxNestedTags: 40,
});

const Nodes = z.array(z.record(z.string(), z.unknown()));
const Attributes = z.record(z.string(), z.string()).default({});

interface Element {
  tag: string;
  attributes: Partial<Record<string, string>>;
  content: unknown;
}

const SOURCE_FILE = /^\S+\.([cm]?[jt]sx?|py|rb|php)$/;
/** What runners report in place of the tests of a file, class or package that did not load. */
const STAND_IN =
  /^(|initializationError|executionError|classMethod|TestMain|Failure|\[(build|setup) failed\])$|Test suite failed to run/;

const ENTITIES: Partial<Record<string, string>> = { lt: "<", gt: ">", amp: "&", quot: '"', apos: "'" };

/** Throws, with the cause, if it is no whole report. */
export function parseReport(xml: string, source: Source): TestCase[] {
  const start = xml.search(/<testsuites?[\s/>]/);
  if (start < 0) throw new Error("it has no test suite");
  if (xml.slice(0, start).includes("<!ENTITY")) throw new Error("it declares entities");
  const end = xml.lastIndexOf("</testsuite");
  const root = xml.startsWith("<testsuites", start) ? "</testsuites" : "</testsuite";
  const whole = end < 0 ? xml.trimEnd().endsWith("/>") && !xml.includes("<testcase") : xml.startsWith(root, end);
  if (!whole) throw new Error("it is cut short");
  const read = (): TestCase[] => {
    // Where suites nest with no <testsuites>, the last end tag may be an inner one's. Then this mark falls inside.
    const content: unknown = parser.parse(`${xml.slice(start)}<end/>`);
    const nests = root === "</testsuite" && xml.includes("<testsuite", start + 1);
    if (nests && elements(content).at(-1)?.tag !== "end") throw new Error("it is cut short");
    return [...testsIn(content, [], undefined, source)];
  };
  try {
    return runInNewContext("read()", { read }, { timeout: PARSE_LIMIT_MS }) as TestCase[];
  } catch (error) {
    if (codeOf(error) !== "ERR_SCRIPT_EXECUTION_TIMEOUT") throw error;
    throw new Error("it takes too long to read", { cause: error });
  }
}

function elements(content: unknown): Element[] {
  return Nodes.parse(content).flatMap((node) => {
    const tag = Object.keys(node).find((key) => key !== ":@" && key !== "#text");
    return tag === undefined ? [] : [{ tag, attributes: Attributes.parse(node[":@"]), content: node[tag] }];
  });
}

function* testsIn(content: unknown, suites: string[], file: string | undefined, source: Source): Generator<TestCase> {
  if (suites.join("").length > MAX_SUITE_PATH) throw new Error("its nested suites' names are too long");
  for (const element of elements(content)) {
    const { tag, attributes } = element;
    const ownFile = attributes.file ?? attributes.filepath ?? file;
    if (tag === "testsuites") yield* testsIn(element.content, suites, file, source);
    if (tag === "testsuite") yield* testsIn(element.content, [...suites, text(attributes.name)], ownFile, source);
    const test = tag === "testcase" && testOf(element, suites, text(ownFile), source);
    if (test) yield test;
  }
}

function testOf(
  { attributes, content }: Element,
  suites: string[],
  file: string,
  source: Source,
): TestCase | undefined {
  const [title, classname] = [text(attributes.name), text(attributes.classname)];
  const children = elements(content);
  const failure = children.find(({ tag }) => tag === "failure" || tag === "error");
  const standsIn =
    STAND_IN.test(title) ||
    SOURCE_FILE.test(title) ||
    (title === classname && title === suites.at(-1)) ||
    failure?.attributes.message === "collection failure";
  if (failure && standsIn) return undefined;

  // jest-junit gives the title as the class too, and starts it with the suite's name.
  const repeats = classname === title;
  const prefix = `${String(suites.at(-1))} `;
  const parts = split(repeats && title.startsWith(prefix) ? title.slice(prefix.length) : title);
  const path = file || ([classname, ...suites].find((name) => SOURCE_FILE.test(name)) ?? "");
  const line = Number(attributes.line);
  // node:test gives every test the class "test".
  const owner = repeats || classname === "test" ? "" : classname;
  const context = (owner ? [owner] : repeats ? [] : suites).filter((name) => name && name !== path);
  return {
    scope: scopeOf([...new Set([file, ...suites, owner, ...parts.slice(0, -1)])]),
    name: parts.at(-1) ?? "",
    title: clip([...context, title].join(" > "), 400),
    skipped:
      children.some(({ tag }) => tag === "skipped") || /^(notrun|skipped|disabled)$/.test(attributes.status ?? ""),
    failed: failure !== undefined,
    file: clip(
      path ? posix.resolve("/workspace", source.cwd, path).replace(/^\/workspace\//, "") : text(source.path),
      300,
    ),
    line: path && Number.isInteger(line) && line > 0 && line < 2 ** 31 ? line : null,
  };
}

/** Vitest, Go and Rust put what a test lies in before its name. */
function split(title: string): string[] {
  if (/^(Test|Example|Fuzz)\w*\//.test(title)) return title.split("/");
  return title.split(/^[\w:]+$/.test(title) ? "::" : " > ");
}

/** One safe line. Only XML's own entities are known, and none of them grows. */
function text(value = ""): string {
  const decoded = value
    .slice(0, MAX_TEXT * 10)
    .replace(/&(#x[\da-f]{1,6}|#\d{1,7}|[a-z]{2,4});/gi, (all, name: string) => {
      if (!name.startsWith("#")) return Object.hasOwn(ENTITIES, name) ? String(ENTITIES[name]) : all;
      const code = Number(`0${name.slice(1)}`);
      return code <= 0x10ffff ? String.fromCodePoint(code) : all;
    });
  return clip(plain(decoded).replace(/\s+/g, " ").trim(), MAX_TEXT);
}
