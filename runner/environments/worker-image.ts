import { createReadStream, mkdtempSync, readFileSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import type Docker from "dockerode";
import tar from "tar-stream";
import { AgentLock } from "../../proto/agent-lock.js";
import { canonicalJson, sha256 } from "../../proto/hash.js";
import { packagePath } from "../../proto/package.js";
import { Failure, messageOf } from "../../proto/status.js";
import { engineArchitecture, isNotFound } from "../sandbox/engine.js";
import { answered } from "../sandbox/patience.js";
import { downloadPackage } from "./agent-download.js";

const DEFAULT_BASE = "node:22-bookworm";
/** Takes the default's place when it exists. scripts/setup makes it where nothing can be pulled. */
const LOCAL_BASE = "countersign-base:local";

const SOURCES = {
  Dockerfile: "worker-image/Dockerfile",
  "install.sh": "worker-image/install.sh",
  "workspace.sh": "worker-image/workspace.sh",
  "shim.mjs": "dist/worker-image/shim.js",
};

type Progress = (message: string) => void;

/** The image that every sandbox starts from. Its tag is a hash of what goes into it. */
export class WorkerImage {
  readonly tag: string;
  private readonly lock = AgentLock.parse(
    JSON.parse(readFileSync(packagePath("worker-image/agents.lock.json"), "utf8")),
  );
  private readonly files = Object.entries(SOURCES).map(([name, path]) => ({
    name,
    text: readFileSync(packagePath(path), "utf8"),
  }));
  private building?: Promise<void>;

  constructor(
    private readonly docker: Docker,
    private readonly base?: string,
  ) {
    this.tag = `countersign-worker:${sha256(canonicalJson([this.files, this.lock, base ?? DEFAULT_BASE])).slice(0, 24)}`;
  }

  agentVersion(agent: string): string | null {
    return this.lock.agents[agent]?.version ?? null;
  }

  /** Returns the image's id, having built it if the engine lacks it. */
  async ensure(progress: Progress): Promise<string> {
    const found = await this.find(this.tag);
    if (found) return found;
    progress("Building the worker image. This takes a few minutes, once.");
    await (this.building ??= this.build(progress).finally(() => (this.building = undefined)));
    return (await this.docker.getImage(this.tag).inspect()).Id;
  }

  private async find(name: string): Promise<string | undefined> {
    try {
      return (await answered(this.docker.getImage(name).inspect())).Id;
    } catch (error) {
      if (isNotFound(error)) return undefined;
      // This names the cause, if it is that no engine answers.
      if (!(error instanceof Failure)) await engineArchitecture(this.docker);
      throw error;
    }
  }

  private async build(progress: Progress): Promise<void> {
    const architecture = await engineArchitecture(this.docker);
    const base = await this.findBase(progress);
    const folder = mkdtempSync(join(tmpdir(), "countersign-image-"));
    try {
      const context = tar.pack();
      const downloads: [name: string, file: string][] = [];
      for (const [agent, { version, platforms }] of Object.entries(this.lock.agents)) {
        const pinned = platforms[architecture];
        if (!pinned) {
          throw new Failure(
            "sandbox_unavailable",
            `${agent} has no build for this engine's ${architecture} processor.`,
          );
        }
        progress(`Downloading ${pinned.package} ${version}.`);
        downloads.push([
          `agents/${agent}.tgz`,
          await downloadPackage(`${pinned.package}@${version}`, pinned.integrity, join(folder, agent)),
        ]);
      }
      const fill = async (): Promise<void> => {
        for (const { name, text } of this.files) context.entry({ name }, text);
        for (const [name, file] of downloads) {
          await new Promise((resolve, reject) => {
            const entry = context.entry({ name, size: statSync(file).size }, resolve);
            createReadStream(file)
              .on("error", reject)
              .pipe(entry as unknown as NodeJS.WritableStream);
          });
        }
        context.finalize();
      };
      const options = { t: this.tag, buildargs: { BASE: base }, networkmode: "none", forcerm: true };
      await Promise.all([fill(), this.follow(this.docker.buildImage(Readable.from(context), options))]);
    } catch (error) {
      throw error instanceof Failure
        ? error
        : new Failure("sandbox_unavailable", `The worker image could not be built on ${base}: ${messageOf(error)}`);
    } finally {
      rmSync(folder, { recursive: true, force: true });
    }
  }

  private async findBase(progress: Progress): Promise<string> {
    if (this.base === undefined && (await this.find(LOCAL_BASE))) return LOCAL_BASE;
    const base = this.base ?? DEFAULT_BASE;
    if (await this.find(base)) return base;
    progress(`Pulling ${base}.`);
    await this.follow(this.docker.pull(/[:@][^/]*$/.test(base) ? base : `${base}:latest`)).catch((error: unknown) => {
      const fix = "Set runner.base_image to an image that the engine has, with git and Node in it";
      throw new Failure(
        "sandbox_unavailable",
        `The base image ${base} cannot be pulled: ${messageOf(error)}\n${fix}.`,
        { reason: "base_image_unavailable" },
      );
    });
    return base;
  }

  /** A failed build or pull ends normally, with the error as one of its events. */
  private async follow(started: Promise<NodeJS.ReadableStream>): Promise<void> {
    const stream = await started;
    const events = await new Promise<{ error?: string; stream?: string }[]>((resolve, reject) => {
      this.docker.modem.followProgress(stream, (error, all: object[]) => {
        if (error) reject(error);
        else resolve(all);
      });
    });
    const failure = events.find(({ error }) => error)?.error;
    const lastOutput = events
      .flatMap((event) => event.stream?.trim() ?? [])
      .filter(Boolean)
      .slice(-3);
    if (failure) throw new Error([...lastOutput, failure].join("\n"));
  }
}
