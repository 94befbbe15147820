import { readFileSync } from "node:fs";
import { join } from "node:path";
import Ajv from "ajv";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { BatchFile } from "../../../cli/batch/file.js";
import { ServerConfig } from "../../../proto/config.js";
import { parseBytes } from "../../../proto/document.js";
import { PolicyFile } from "../../../proto/policy.js";
import { Failure } from "../../../proto/status.js";
import { TaskInput } from "../../../proto/task-spec.js";
import { altered, damaged, fuzz } from "./fuzz.js";

const text = (path) => readFileSync(join(import.meta.dirname, "../../..", path), "utf8");
const MARKS = [
  "\n",
  "\t",
  " ",
  ": ",
  "- ",
  "? ",
  "#",
  '"',
  "'",
  "\\",
  "[",
  "]",
  "{",
  "}",
  ",",
  "&a ",
  "*a ",
  "<<: ",
  "!",
  "!!set ",
  "|",
  "---\n",
  "...\n",
  "%",
  "__proto__",
  "\0",
  "\u00a0",
];

describe.each(Object.entries({ task: TaskInput, batch: BatchFile, policy: PolicyFile, config: ServerConfig }))(
  "a %s file",
  (kind, schema) => {
    const yaml = text(`test/fixtures/files/${kind}.yaml`);
    const value = parse(yaml);
    const json = JSON.stringify(value, null, 2);
    const read = (source) => parseBytes("file", Buffer.from(source), schema);
    const refusalOf = (source) => {
      try {
        read(source);
      } catch (error) {
        if (!(error instanceof Failure)) throw error;
        return error.message;
      }
    };

    test.each([
      ["with a byte-order mark and CRLF", `\ufeff${yaml.replaceAll("\n", "\r\n")}`],
      ["in UTF-16", Buffer.from(`\ufeff${yaml}`, "utf16le")],
      ["in big-endian UTF-16", Buffer.from(`\ufeff${json}`, "utf16le").swap16()],
      [
        "with comments in other scripts",
        `# yaml-language-server: $schema=a.json\n${yaml.replace(/:$/gm, ": # é 日本")}\n \n\n`,
      ],
      ["as JSON with $schema", JSON.stringify({ $schema: "a.json", ...value })],
      [
        "as JSON with comments and a last comma",
        `/* One\n * two */ ${json.replace(/,$/gm, ', // "a"').replace(/\n}$/, ",\n}")}`,
      ],
      ["with ./src", yaml.replace("src/", "./src/")],
      ["with src\\", yaml.replace("src/", "src\\")],
      ["with 5m", yaml.replace("timeout_seconds: 300", "timeout_seconds: 5m")],
      [
        "with commands as lines",
        yaml.replace(/(argv|command): \[(.*)\]/, (_, key, words) => `${key}: ${words.replaceAll(",", "")}`),
      ],
    ])("reads the same %s", (_, source) => {
      expect(source).not.toBe(yaml);
      expect(read(source)).toEqual(read(yaml));
    });

    test("gets the line and the right key for a slip in any key", () => {
      const names = Object.keys({ ...value.providers, ...value.routes, ...value.services });
      const free = new Set([
        ...names,
        "CI",
        "NODE_ENV",
        "small",
        "triage",
        "developers",
        "weekly",
        "issues",
        "chat",
        "npm",
        "pool",
      ]);
      const keys = [...yaml.matchAll(/(?<=^[ -]*)\w+(?=:)/gm)].filter(([key]) => !free.has(key) && key !== "run");
      expect(keys.length).toBeGreaterThan(15);
      for (const { 0: key, index } of keys) {
        const slip = key.slice(0, -2) + (key.at(-1) === key.at(-2) ? key.at(-1) : key.at(-1) + key.at(-2));
        const line = yaml.slice(0, index).split("\n").length;
        expect(refusalOf(yaml.slice(0, index) + slip + yaml.slice(index + key.length))).toMatch(
          new RegExp(`^file, line ${line}: .*unknown key "${slip}". Did you mean "${key}"`),
        );
      }
    });

    test("that is damaged is read, or refused with a place", () => {
      const property = fc.property(fc.oneof(damaged(yaml, MARKS), damaged(json, MARKS)), (source) => {
        const refusal = refusalOf(source);
        if (refusal !== undefined) expect(refusal).toMatch(/^file(, line [1-9]\d*)?: \S/);
      });
      fuzz(50, property);
    });

    const fits = new Ajv({ allowUnionTypes: true, code: { optimize: false } }).compile(
      JSON.parse(text(`schemas/${kind}.json`)),
    );

    test("fits its editor's schema whenever the product takes it", () => {
      const property = fc.property(altered(value), (file) => {
        if (refusalOf(stringify(file)) === undefined) {
          expect(fits(file), JSON.stringify(fits.errors?.slice(0, 6))).toBe(true);
        }
      });
      fuzz(60, property);
      expect([value, { $schema: "a.json", ...value }, { ...value, misspelt: 1 }].map((file) => fits(file))).toEqual([
        true,
        true,
        false,
      ]);
    });
  },
);
