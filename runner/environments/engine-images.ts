import type Docker from "dockerode";
import { Failure } from "../../proto/status.js";
import { engineArchitecture, isNotFound } from "../sandbox/engine.js";
import { answered } from "../sandbox/patience.js";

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

export function pullImage(docker: Docker, name: string): Promise<void> {
  return follow(docker, docker.pull(/[:@][^/]*$/.test(name) ? name : `${name}:latest`));
}

/** A failed build or pull ends normally, with the error as one of its events. */
export async function follow(
  docker: Docker,
  started: Promise<NodeJS.ReadableStream>,
  onText?: (text: string) => void,
): Promise<void> {
  const stream = await started;
  const events = await new Promise<{ error?: string; stream?: string }[]>((resolve, reject) => {
    docker.modem.followProgress(
      stream,
      (error, all: object[]) => {
        if (error) reject(error);
        else resolve(all);
      },
      (event: { stream?: string }) => onText?.(event.stream ?? ""),
    );
  });
  const failure = events.find(({ error }) => error)?.error;
  const lastOutput = onText
    ? []
    : events
        .flatMap((event) => event.stream?.trim() ?? [])
        .filter(Boolean)
        .slice(-3);
  if (failure) throw new Error([...lastOutput, failure].join("\n"));
}
