import { spawn, type ChildProcessWithoutNullStreams } from "node:child_process";
import { pipeline } from "node:stream/promises";
import { codeOf, Failure } from "../proto/status.js";
import type { Bytes } from "../proto/streams.js";

export class GitError extends Error {
  constructor(
    command: string,
    readonly stderr: string,
  ) {
    super(`git ${command} failed: ${stderr}`);
  }
}

type Input = string | Buffer | Bytes;

const SETTINGS: Record<string, string> = {
  "core.hooksPath": "/dev/null",
  "core.fsmonitor": "false",
  "core.untrackedCache": "false",
  "core.splitIndex": "false",
  "core.safecrlf": "false",
  // Before git 2.42, a repository's own setting outranks GIT_NO_REPLACE_OBJECTS.
  "core.useReplaceRefs": "false",
  "gc.auto": "0",
};

/** These say where the user's settings are. Every other GIT_ variable could redirect or alter a command. */
const INHERITED = /^GIT_(CONFIG_(GLOBAL|SYSTEM|NOSYSTEM)|EXEC_PATH|CEILING_DIRECTORIES)$/;

/** The input of a `-z --stdin` command, from records with one character per byte. */
export function joinRecords(records: string[]): Buffer {
  return Buffer.from(records.map((record) => `${record}\0`).join(""), "latin1");
}

/** Runs git with no hooks, no prompts and no redirection by the caller's variables. */
export class Git {
  constructor(
    private readonly cwd: string,
    private readonly variables: Record<string, string> = {},
    private readonly settings: Record<string, string> = {},
    private readonly limitMs?: number,
  ) {}

  with(variables: Record<string, string>, settings: Record<string, string> = {}): Git {
    return new Git(this.cwd, { ...this.variables, ...variables }, { ...this.settings, ...settings }, this.limitMs);
  }

  in(cwd: string): Git {
    return new Git(cwd, this.variables, this.settings, this.limitMs);
  }

  /** Each command is ended, and fails, if it takes longer than this. */
  within(limitMs: number): Git {
    return new Git(this.cwd, this.variables, this.settings, limitMs);
  }

  spawn(args: string[]): ChildProcessWithoutNullStreams {
    const env = Object.fromEntries(
      Object.entries(process.env).filter(([name]) => !name.startsWith("GIT_") || INHERITED.test(name)),
    );
    const settings = Object.entries({ ...SETTINGS, ...this.settings });
    settings.forEach(([key, value], index) => {
      env[`GIT_CONFIG_KEY_${String(index)}`] = key;
      env[`GIT_CONFIG_VALUE_${String(index)}`] = value;
    });
    const fixed = { LC_ALL: "C", GIT_TERMINAL_PROMPT: "0", GIT_OPTIONAL_LOCKS: "0", GIT_NO_REPLACE_OBJECTS: "1" };
    return spawn("git", args, {
      cwd: this.cwd,
      timeout: this.limitMs,
      env: { ...env, ...fixed, GIT_CONFIG_COUNT: String(settings.length), ...this.variables },
    });
  }

  /** Throws after the last chunk if git failed. */
  async *stream(args: string[], input?: Input): AsyncGenerator<Buffer> {
    const { child, succeeded } = this.start(args, input);
    try {
      yield* child.stdout as AsyncIterable<Buffer>;
      await succeeded();
    } finally {
      child.kill();
    }
  }

  async bytes(args: string[], input?: Input): Promise<Buffer> {
    const { child, succeeded } = this.start(args, input);
    const chunks: Buffer[] = [];
    child.stdout.on("data", (chunk: Buffer) => chunks.push(chunk));
    await succeeded();
    return Buffer.concat(chunks);
  }

  async text(args: string[], input?: Input): Promise<string> {
    return (await this.bytes(args, input)).toString().replace(/\n$/, "");
  }

  /** The records of a `-z` listing, one character per byte. */
  async records(args: string[], input?: Input): Promise<string[]> {
    return (await this.bytes(args, input)).toString("latin1").split("\0").slice(0, -1);
  }

  /** A pack of everything in the `wanted` trees that is not in the `held` ones. */
  pack(wanted: string[], held: string[]): AsyncGenerator<Buffer> {
    const revisions = [...wanted, ...held.map((tree) => `^${tree}`)];
    const args = ["pack-objects", "--revs", "--stdout", "--quiet", "--window=0", "--no-sparse", "--compression=1"];
    return this.with({}, { "pack.useBitmaps": "false" }).stream(args, `${revisions.join("\n")}\n`);
  }

  private start(
    args: string[],
    input: Input = "",
  ): { child: ChildProcessWithoutNullStreams; succeeded: () => Promise<void> } {
    const child = this.spawn(args);
    let stderr = "";
    child.stderr.on("data", (chunk: Buffer) => (stderr = (stderr + chunk.toString()).slice(-2000)));
    const ended = new Promise<Error | number | null>((resolve) => child.on("error", resolve).on("close", resolve));
    // If the input breaks off, git sees that and fails.
    child.stdin.on("error", () => undefined);
    if (typeof input === "string" || Buffer.isBuffer(input)) child.stdin.end(input);
    else pipeline(input, child.stdin).catch(() => undefined);
    const succeeded = async (): Promise<void> => {
      const end = await ended;
      if (codeOf(end) === "ENOENT") {
        throw new Failure("needs_context", "git is not on PATH. Install git 2.32 or later.");
      }
      if (child.killed) throw new GitError(String(args[0]), "it timed out");
      if (end !== 0) throw end instanceof Error ? end : new GitError(String(args[0]), stderr.trim());
    };
    return { child, succeeded };
  }
}
