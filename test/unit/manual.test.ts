import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import Ajv from "ajv";
import { split } from "shlex";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { BatchFile } from "../../cli/batch/file.js";
import { createProgram } from "../../cli/program.js";
import { ServerConfig } from "../../proto/config.js";
import { parseBytes } from "../../proto/document.js";
import { PolicyFile } from "../../proto/policy.js";
import { TaskInput } from "../../proto/task-spec.js";
import { referencePages } from "../../scripts/docs/reference.mjs";
import { commandsOf, parsePage, readManual, ROOT } from "../../scripts/docs/manual.mjs";

const pages = readManual();
const read = (...path) => readFileSync(join(ROOT, ...path), "utf8");
const sample = (text) => parsePage("docs/sample.md", text);
const fenced = (language, source) => sample(`\`\`\`${language}\n${source}\n\`\`\`\n`);

test("the reference pages are those that the code gives", async () => {
  const names = readdirSync(join(ROOT, "docs/reference"));
  const stored = Object.fromEntries(names.map((name) => [name, read("docs/reference", name)]));
  expect(stored, "docs/reference is stale. To write it again: npm run docs").toEqual(await referencePages());
});

describe("commands", () => {
  const names = createProgram(async () => {}).commands.map((command) => command.name());
  /** A sentence may name a command and leave out its arguments. */
  const INCOMPLETE = /^commander\.(missingArgument|missingMandatoryOptionValue|optionMissingArgument|help)$/;
  /** Or put a word in capitals in a value's place. */
  const PLACEHOLDER = /(argument|value) '[A-Z]+' is invalid/;

  async function refusalOf(args) {
    const program = createProgram(async () => {});
    const silence = (command) => {
      command.configureOutput({ writeOut() {}, writeErr() {} }).commands.forEach(silence);
    };
    silence(program);
    return program.parseAsync(args, { from: "user" }).then(
      () => undefined,
      (error) => (error.exitCode === 0 ? undefined : error),
    );
  }

  function mentionsIn({ spans }) {
    // Brackets and dots mark what is optional or repeated, and a key is followed by a colon.
    const plain = spans.map((span) => span.replace(/[[\]]|\.\.\./g, "")).filter((span) => !/<\w|^\S+:/.test(span));
    const bare = plain.filter((span) => names.some((name) => span.startsWith(`${name} `)));
    return [...plain.flatMap(commandsOf), ...bare.map((span) => split(span))].filter(([name]) => name !== "COMMAND");
  }

  const examplesIn = ({ blocks }) =>
    blocks.filter(({ language }) => ["sh", ""].includes(language)).flatMap(({ source }) => commandsOf(source));

  async function faultsIn(page) {
    const faults = [];
    const check = async (args, isExcused) => {
      const refusal = await refusalOf(args);
      if (refusal && !isExcused(refusal)) faults.push(`${page.path}: ${args.join(" ")}: ${refusal.message}`);
    };
    for (const args of examplesIn(page)) await check(args, () => false);
    for (const args of mentionsIn(page)) {
      await check(args, ({ code, message }) => INCOMPLETE.test(code) || PLACEHOLDER.test(message));
    }
    return faults;
  }

  test("in the manual are all taken by the CLI's parser", async () => {
    expect((await Promise.all(pages.map(faultsIn))).flat()).toEqual([]);
    expect(pages.flatMap(examplesIn).length).toBeGreaterThan(100);
  });

  test.each([
    [fenced("sh", "countersign run 'A goal' --gates true # why"), "unknown option '--gates'"],
    [fenced("sh", "cd app && A=1 countersign revise ID >out"), "required option"],
    [fenced("sh", "docker compose exec control-plane \\\n  countersign admin backups"), "unknown command"],
    [fenced("", "$ countersign run Fix it"), "too many arguments"],
    [sample("Use `countersign run --mode most`."), "Allowed choices"],
    [sample("Use `push ID [--pull]`."), "unknown option '--pull'"],
  ])("that are wrong are noticed: %#", async (page, fault) => {
    expect(await faultsIn(page)).toEqual([expect.stringContaining(fault)]);
  });
});

describe("examples of files", () => {
  const ours = (schema) => (source) => parseBytes("it", Buffer.from(source), schema);
  const chart = new Ajv({ strict: false }).compile(JSON.parse(read("deploy/helm/values.schema.json")));
  const overlay = (under, over) =>
    under?.constructor === Object && over?.constructor === Object
      ? { ...under, ...Object.fromEntries(Object.keys(over).map((key) => [key, overlay(under[key], over[key])])) }
      : over;
  const OURS = {
    "config.yaml": ours(ServerConfig),
    ".countersign.yaml": ours(PolicyFile),
    "task.yaml": ours(TaskInput),
    "batch.yaml": ours(BatchFile),
  };
  const READERS = {
    ...OURS,
    "values.yaml"(source) {
      // Helm lays them over the chart's own, which lack only the images.
      const images = { image: "service:1", sandbox: { image: "sandbox:1" } };
      const values = [images, parse(source)].reduce(overlay, parse(read("deploy/helm/values.yaml")));
      if (!chart(values)) throw new Error(JSON.stringify(chart.errors));
      ServerConfig.parse(values.config ?? {});
    },
    // Other programs' files, for which we have no schema.
    "role.yaml": parse,
    "prometheus.yml": parse,
    "prometheus-adapter.yaml": parse,
  };

  /** A first line such as `# config.yaml` chooses the reader. Without one, any of ours will do. */
  function faultsIn({ path, blocks }) {
    return blocks.flatMap(({ language, source }) => {
      if (!["yaml", "json", "jsonl"].includes(language)) return [];
      const named = READERS[/^# (?:\w+\/)?(\S+)\n/.exec(source)?.[1]];
      const readers = language === "jsonl" ? [JSON.parse] : named ? [named] : Object.values(OURS);
      const faults = readers.flatMap((reader) => {
        try {
          reader(source);
          return [];
        } catch (error) {
          return error.message;
        }
      });
      return faults.length < readers.length ? [] : `${path}:\n${source}${faults.join("\n")}`;
    });
  }

  test("in the manual are all taken by their schemas", () => {
    expect(pages.flatMap(faultsIn)).toEqual([]);
    expect(pages.flatMap(({ blocks }) => blocks).filter(({ language }) => language === "yaml")).not.toEqual([]);
  });

  test.each([
    ["yaml", "# config.yaml\ngates: [npm test]", "gates"],
    ["yaml", "# config.yaml\ndefault_worker: haiku", "is not under routes"],
    ["yaml", "# values.yaml\ningres: {}", "additional properties"],
    ["json", '{ "gaol": "Fix it" }', "goal"],
  ])("that are wrong are noticed: %#", (language, source, fault) => {
    expect(faultsIn(fenced(language, source))).toEqual([expect.stringContaining(fault)]);
  });
});

describe("links", () => {
  const targetsOf = ({ path, links }) =>
    links
      .filter((link) => !/^https?:/.test(link))
      .map((link) => link.split("#"))
      .map(([file, anchor]) => ({ file: file ? join(dirname(path), file) : path, anchor }));

  const faultsIn = (page) =>
    targetsOf(page)
      .filter(({ file, anchor }) =>
        anchor ? !pages.find(({ path }) => path === file)?.anchors.includes(anchor) : !existsSync(join(ROOT, file)),
      )
      .map(({ file, anchor }) => `${page.path}: ${file}${anchor ? `#${anchor}` : ""}`);

  test("in the manual all resolve", () => expect(pages.flatMap(faultsIn)).toEqual([]));

  test("that are broken are noticed", () => {
    expect(faultsIn(sample("[a](cli.md#output), [b](cli.md#gone), [c](gone.md)"))).toEqual([
      "docs/sample.md: docs/cli.md#gone",
      "docs/sample.md: docs/gone.md",
    ]);
  });

  test("lead from the README to every page", () => {
    const reached = new Set(["README.md"]);
    for (const path of reached) {
      for (const page of pages.filter((each) => each.path === path)) {
        for (const { file } of targetsOf(page)) reached.add(file);
      }
    }
    expect(pages.map(({ path }) => path).filter((path) => !reached.has(path))).toEqual([]);
  });

  test("from messages and comments to a page resolve", () => {
    const folders = ["cli", "proto", "control-plane", "runner", "deploy"];
    const named = execFileSync("grep", ["-rohE", "docs/[a-z/-]+\\.md", ...folders], { cwd: ROOT, encoding: "utf8" });
    expect(named.split("\n").filter((path) => !existsSync(join(ROOT, path)))).toEqual([]);
  });
});
