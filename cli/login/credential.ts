import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import { Credential } from "../../proto/remote.js";
import { codeOf, Failure, refusal } from "../../proto/status.js";
import { readWithin } from "../../proto/streams.js";
import { parseFlag } from "../flags.js";
import { variable } from "../home.js";

export interface TokenFlags {
  token?: string | true;
  tokenEnv?: string;
  tokenFile?: string;
  username?: string;
}

export const TOKEN_SOURCES = "--token-env VARIABLE, or --token-file FILE (- is standard input)";
const MAX_FILE_BYTES = 16 * 1024;

/** No message repeats a flag's value: people paste the token itself there. */
export async function readCredential({
  token,
  tokenEnv,
  tokenFile,
  username,
}: TokenFlags): Promise<Credential | undefined> {
  if (token !== undefined) {
    throw refusal(`Other users of this machine can see a command's arguments. Give the token with ${TOKEN_SOURCES}.`);
  }
  if (tokenEnv !== undefined && tokenFile !== undefined) throw refusal("Give --token-env or --token-file, not both.");
  let text: string | undefined;
  if (tokenEnv !== undefined) {
    text = variable(tokenEnv);
    if (text === undefined) {
      throw refusal("--token-env names no variable that is set. Give its name, without a $, and export it.");
    }
  } else if (tokenFile !== undefined) {
    text = await readToken(tokenFile).catch((error: unknown) => {
      if (error instanceof Failure) throw error;
      throw refusal(`--token-file names no file that can be read (${String(codeOf(error))}).`);
    });
    if (text === "") throw refusal("--token-file gave no token: it is empty.");
  } else {
    if (username !== undefined) throw refusal(`--username needs a token: ${TOKEN_SOURCES}.`);
    return undefined;
  }
  return {
    token: parseFlag("The token", Credential.shape.token, text),
    username: parseFlag("--username", Credential.shape.username, username),
  };
}

async function readToken(file: string): Promise<string> {
  if (file === "-" && process.stdin.isTTY) return (await askUnseen()).trim();
  const source = file === "-" ? process.stdin : createReadStream(file);
  const bytes = await readWithin(source, MAX_FILE_BYTES, (over) =>
    refusal(`--token-file gave no token: it is ${over}.`),
  );
  return bytes.toString().trim();
}

/** With no output stream, readline turns the terminal's echo off and shows nothing in its place. */
export function askUnseen(): Promise<string> {
  const terminal = createInterface({ input: process.stdin, terminal: true });
  process.stderr.write("Token (not shown): ");
  return new Promise((resolve) => {
    terminal.once("line", (line) => {
      resolve(line);
      terminal.close();
    });
    terminal.once("close", () => {
      process.stderr.write("\n");
      resolve("");
    });
  });
}
