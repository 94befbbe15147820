import type { Environment, Update } from "../../proto/environment.js";
import type { Backend } from "../backend.js";
import type { Use } from "../host.js";
import type { Cached, ImageCache } from "./cache.js";
import { Setup, type Job } from "./setup.js";

/** Makes one invocation's environment, as layers: an image, then the repository's set-up, then a delta's update. */
export class Environments {
  private readonly worker: Cached;
  private readonly cache: ImageCache;

  constructor(
    private readonly backend: Backend,
    workerImage: string,
    private readonly use: Use,
  ) {
    this.cache = backend.cache;
    this.worker = { id: workerImage, notes: [] };
  }

  /** The image's id. */
  async ensure(update: Update | undefined): Promise<string> {
    const { manifest, lease } = this.use;
    const { environment } = manifest;
    if (!environment) return this.worker.id;
    const shared = await this.shared(environment);
    if (manifest.kind === "worker") for (const note of shared.notes) lease.log.add("note", note);
    if (!update) return shared.id;
    const built = await this.cache.ensure(lease, shared, this.recipe(update), (key) => {
      lease.log.add("note", "Installing the changed dependencies, in a private environment.");
      return this.install(shared, update, key);
    });
    return built.id;
  }

  /** Has the installers write the lock files, hands those over, and keeps the result as the delta's environment. */
  async lock(environment: Environment, update: Update): Promise<string> {
    const { lease } = this.use;
    const shared = await this.shared(environment);
    await using setup = await Setup.start(this.backend, shared.id, this.use);
    const { capture } = await setup.install(update);
    const locked = await lease.uploadCapture(() => [capture]);
    if (!locked) return shared.id;
    const key = this.cache.keyOf(shared, this.recipe(locked));
    this.cache.hold(lease, key);
    await setup.sandbox.save(key);
    return (await this.cache.add(shared, key, [])).id;
  }

  private async shared(environment: Environment): Promise<Cached> {
    const { lease } = this.use;
    const base = environment.image
      ? await this.backend.customImage(environment.image, this.worker, this.use)
      : this.worker;
    if (environment.steps.length === 0) return base;
    return this.cache.ensure(lease, base, this.recipe(environment), (key) => {
      lease.log.add("note", "Setting up the environment. Later tasks use it as it is.");
      return this.install(base, environment, key);
    });
  }

  private async install(base: Cached, job: Job, key: string): Promise<string[]> {
    await using setup = await Setup.start(this.backend, base.id, this.use);
    const { notes } = await setup.install(job);
    await setup.sandbox.save(key);
    return notes;
  }

  /** The parent image's id stands for the image and the platform. */
  private recipe({ inputs, steps }: Job): unknown {
    const { snapshot, environment } = this.use.manifest;
    // Whether a toolchain is required depends on a task's gates, and changes nothing that is installed.
    const commands = steps.map(({ argv, cwd }) => ({ argv, cwd }));
    return { repository: snapshot.repository, inputs, commands, env: environment?.env };
  }
}
