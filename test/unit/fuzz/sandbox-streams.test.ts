// What a sandbox sends: the engine's frames, the pipe inside them, agents' events and JUnit reports.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Writable } from "node:stream";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { claudeCode } from "../../../runner/agents/claude-code.js";
import { codex } from "../../../runner/agents/codex.js";
import { gemini } from "../../../runner/agents/gemini.js";
import { parseReport } from "../../../runner/junit/parse.js";
import { asText } from "../../../runner/output.js";
import { demultiplex } from "../../../runner/sandbox/frames.js";
import { Pipe } from "../../../runner/sandbox/pipe.js";
import { altered, cuts, damaged, fuzz, inPieces } from "./fuzz.js";

describe("an engine's frames", () => {
  const frame = ([stream, bytes], length = bytes.length) => {
    const header = Buffer.of(stream === "stdout" ? 1 : 2, 0, 0, 0, 0, 0, 0, 0);
    header.writeUInt32BE(length, 4);
    return Buffer.concat([header, bytes]);
  };
  const frames = fc.array(fc.tuple(fc.constantFrom("stdout", "stderr"), fc.uint8Array({ maxLength: 100 })));
  const bytesOf = (parts) => parts.flatMap(([stream, bytes]) => [...bytes].map((byte) => `${stream} ${byte}`));

  async function read(pieces) {
    const parts = [];
    try {
      for await (const part of demultiplex(pieces)) parts.push(part);
      return { bytes: bytesOf(parts) };
    } catch ({ message }) {
      return { bytes: bytesOf(parts), message };
    }
  }

  test("give back what was sent, however it arrives, and a cut inside one is noticed", async () => {
    const property = fc.asyncProperty(frames, cuts, fc.nat(), async (sent, lengths, place) => {
      const framed = sent.map((each) => frame(each));
      const whole = Buffer.concat(framed);
      expect(await read(inPieces(whole, lengths))).toEqual({ bytes: bytesOf(sent) });

      const cut = place % (whole.length + 1);
      const ends = framed.reduce((all, { length }) => [...all, all.at(-1) + length], [0]);
      const { bytes, message } = await read(inPieces(whole.subarray(0, cut), lengths));
      expect(bytes).toEqual(bytesOf(sent).slice(0, bytes.length));
      expect(message).toBe(ends.includes(cut) ? undefined : "the stream ended early");
    });
    await fuzz(100, property);
  });

  test("that claim 4 GB are passed on as they come", async () => {
    const sent = ["stdout", Buffer.from("a")];
    expect(await read([frame(sent, 2 ** 32 - 1)])).toEqual({
      bytes: bytesOf([sent]),
      message: "the stream ended early",
    });
  });
});

test("a pipe that carries damaged HTTP/2 is reported as broken, and throws nothing", async () => {
  const frame = (type, flags, stream, body) =>
    String.fromCharCode(0, 0, body.length, type, flags, 0, 0, 0, stream) + body;
  // POST, http, and then the path and the authority as literals.
  const request = (path) => `\x83\x86\x04${String.fromCharCode(path.length)}${path}\x01\x01a`;
  const session = [
    "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
    frame(4, 0, 0, ""),
    frame(1, 5, 1, request("/ready")),
    frame(1, 4, 3, request("/other")),
    frame(0, 0, 3, "body"),
    frame(3, 0, 3, "\0\0\0\x08"),
  ].join("");

  async function carry(text, lengths) {
    let [ready, cause] = [false, undefined];
    const output = inPieces(Buffer.from(text, "latin1"), lengths).map((piece) => ["stdout", piece]);
    const socket = new Writable({ write: (_, __, done) => done() });
    const pipe = new Pipe(socket, slowly(output), "sandbox", (why) => (cause ??= why));
    void pipe.ready.then(() => (ready = true));
    while (cause === undefined) await new Promise(setImmediate);
    pipe.close();
    return { ready, cause };
  }
  async function* slowly(parts) {
    for (const part of parts) {
      yield part;
      await new Promise(setImmediate);
    }
  }

  expect(await carry(session, [20])).toEqual({ ready: true, cause: "its container ended" });
  const marks = ["\0", "\xff", "\x01", frame(7, 0, 0, "\0".repeat(8)), frame(8, 0, 0, "\xff".repeat(4))];
  const property = fc.asyncProperty(damaged(session, marks), cuts, async (text, lengths) => {
    expect((await carry(text, lengths)).cause).toBe("its container ended");
  });
  await fuzz(50, property);
});

const DONE = "Fertig: café 日本 🎉";
const content = (type, block) => ({ type, message: { content: [block] } });

describe.each([
  [
    "Claude Code",
    claudeCode,
    [
      { type: "system", subtype: "api_retry", error_status: 529 },
      content("assistant", { type: "tool_use", name: "Bash", input: { command: "ls" } }),
      content("user", { type: "tool_result", content: "a.js" }),
      content("assistant", { type: "text", text: DONE }),
      { type: "result", is_error: false, subtype: "success", result: DONE },
    ],
  ],
  [
    "Codex",
    codex,
    [
      { type: "item.started", item: { type: "command_execution", command: "ls" } },
      { type: "item.completed", item: { type: "command_execution", command: "ls", aggregated_output: "a.js" } },
      { type: "item.completed", item: { type: "file_change", changes: [{ path: "a.js", kind: "add" }] } },
      { type: "error", message: "Reconnecting" },
      { type: "item.completed", item: { type: "agent_message", text: DONE } },
      { type: "turn.completed" },
    ],
  ],
  [
    "Gemini CLI",
    gemini,
    [
      { type: "tool_use", tool_name: "read_file", parameters: { file_path: "a.js" } },
      { type: "tool_result", output: "text" },
      { type: "error", severity: "warning", message: "Slow" },
      { type: "message", role: "assistant", content: DONE },
      { type: "result", status: "success" },
    ],
  ],
])("%s's events", (_, agent, events) => {
  const linesOf = (list) => list.map((event) => `${JSON.stringify(event)}\n`).join("");

  function read(text, lengths = [Infinity]) {
    const log = [];
    const transcript = agent.transcript({ add: (kind, entry) => log.push([kind, entry]) }, 4000);
    const listener = asText(64, (stream, piece) => transcript.read(stream, piece));
    for (const piece of inPieces(Buffer.from(text), lengths)) listener("stdout", piece);
    return { report: transcript.report(0), log };
  }

  test("read the same however they arrive, and whatever is wrong with them", () => {
    const streams = fc.oneof(altered(events).map(linesOf), damaged(linesOf(events), ["\n", "\r\n", '"', "\\", "}"]));
    const property = fc.property(streams, cuts, (text, lengths) => {
      const { report, log } = read(text, lengths);
      expect({ report, log }).toEqual(read(text));
      expect([report.text, ...log.flat()].filter((each) => typeof each !== "string")).toEqual([]);
      if (report.succeeded) expect(text).toContain(events.at(-1).type);
    });
    fuzz(100, property);
  });

  test.each([
    ["among lines that are not JSON", `warning\n\n${linesOf(events)}bye\n`],
    ["with CRLF", linesOf(events).replaceAll("\n", "\r\n")],
    ["with no newline after the last", linesOf(events).trimEnd()],
    ["after a line of 5 MB", `${"a".repeat(5e6)}\n${linesOf(events)}`],
  ])("give the report %s", (_, text) => {
    expect(read(text, [65_536]).report).toEqual({ succeeded: true, text: DONE });
  });
});

describe("a JUnit report", () => {
  const folder = join(import.meta.dirname, "../../fixtures/junit");
  const reports = readdirSync(folder).map((name) => readFileSync(join(folder, name), "utf8"));
  const nested =
    '<testsuite name="a"><testsuite name="b"><testcase name="c"/></testsuite><testcase name="d"/></testsuite>';
  const read = (xml) => {
    try {
      return parseReport(xml, { path: "junit.xml", cwd: "." });
    } catch (error) {
      // The cause is shown to people.
      expect(error.name, error.stack).toBe("Error");
      return undefined;
    }
  };

  test("that is damaged gives a cause, or tests whose names are short and safe to print", () => {
    const marks = [
      "<",
      ">",
      '"',
      "&#0;",
      "&#xD800;",
      "&#x202e;",
      "<![CDATA[",
      "<!--",
      "<testsuite>",
      "</testcase>",
      ' __proto__="a" ',
      "<constructor/>",
      " line ",
      "\x1b[2J",
    ];
    const property = fc.property(fc.oneof(...[nested, ...reports].map((xml) => damaged(xml, marks))), (xml) => {
      for (const { name, title, file, line } of read(xml) ?? []) {
        for (const text of [name, title, file]) expect(text).toMatch(/^[^\p{Cc}\p{Cs}\u202e]{0,400}$/u);
        expect(line === null || line > 0).toBe(true);
      }
    });
    fuzz(100, property);
  });

  test("that is cut anywhere is never taken for one with fewer tests", () => {
    for (const xml of [nested, ...reports]) {
      const whole = read(xml);
      const ends = [...xml.matchAll(/>/g)].map(({ index }) => index + 1);
      expect(whole.length).toBeGreaterThan(1);
      for (const end of ends) expect(read(xml.slice(0, end)) ?? whole, xml.slice(0, end)).toEqual(whole);
    }
  });
});
