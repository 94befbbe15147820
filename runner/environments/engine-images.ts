import { Readable } from "node:stream";
import type Docker from "dockerode";
import type { Pack } from "tar-stream";
import * as z from "zod";
import { parseJson } from "../../proto/json.js";
import { Failure } from "../../proto/status.js";
import { ByteReader } from "../../proto/streams.js";
import { engineArchitecture, isNotFound } from "../sandbox/engine.js";
import { answered } from "../sandbox/patience.js";

const Event = z.object({ error: z.string().optional(), stream: z.string().optional() });

const NEWLINE = 0x0a;
const MAX_EVENT_BYTES = 4 * 2 ** 20;

export async function findImage(docker: Docker, name: string): Promise<Docker.ImageInspectInfo | undefined> {
  try {
    return await answered(docker.getImage(name).inspect());
  } catch (error) {
    if (isNotFound(error)) return undefined;
    // This names the cause, if it is that no engine answers.
    if (!(error instanceof Failure)) await engineArchitecture(docker);
    throw error;
  }
}

export function labelOf({ Config }: Docker.ImageInspectInfo, label: string): string | undefined {
  return (Config.Labels as Record<string, string> | null)?.[label];
}

export async function pullImage(docker: Docker, name: string): Promise<void> {
  await follow(await docker.pull(/[:@][^/]*$/.test(name) ? name : `${name}:latest`));
}

/** A build has no network unless `options` gives it one. Without `onText`, a failure quotes its last output. */
export async function buildImage(
  docker: Docker,
  context: Pack,
  options: Docker.ImageBuildOptions,
  onText?: (text: string) => void,
): Promise<void> {
  const settings = { networkmode: "none", forcerm: true, ...options };
  await follow(await docker.buildImage(Readable.from(context), settings), onText);
}

/**
 * A failed build or pull ends normally, with the error as one of its events.
 * dockerode's `followProgress` would keep every event, and a repository's Dockerfile may print without end.
 */
async function follow(stream: NodeJS.ReadableStream, onText?: (text: string) => void): Promise<void> {
  const reader = new ByteReader(stream as AsyncIterable<Buffer>);
  let lastOutput: string[] = [];
  let failure: string | undefined;
  while (!(await reader.atEnd())) {
    const line = await reader.until(NEWLINE, MAX_EVENT_BYTES);
    const { error, stream: text = "" } = Event.safeParse(parseJson(line.toString())).data ?? {};
    failure ??= error;
    if (onText) onText(text);
    else if (text.trim()) lastOutput = [...lastOutput.slice(-2), text.trim()];
  }
  if (failure) throw new Error([...lastOutput, failure].join("\n"));
}
