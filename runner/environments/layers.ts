import type { ImageInfo } from "dockerode";
import { packedObjects } from "../../git/objects.js";
import { sha256 } from "../../proto/hash.js";
import { viewsOf, type Manifest } from "../../proto/invocation.js";
import { readAtMost } from "../../proto/streams.js";
import { Turns } from "../../proto/turns.js";
import type { Opened } from "../backend.js";
import type { Lease } from "../lease.js";
import type { DockerSandbox } from "../sandbox/docker-sandbox.js";
import type { Engine } from "../sandbox/engine.js";
import { answered } from "../sandbox/patience.js";
import { tie, type Sandbox } from "../sandbox/sandbox.js";
import { checkOut, refreshIndex } from "../workspace.js";
import { findImage } from "./engine-images.js";

const LABELS = {
  owner: "countersign.layer.runner",
  family: "countersign.layer.family",
  tree: "countersign.layer.tree",
};

/** Up to here, unpacking into each sandbox is as quick as starting from a layer. */
const SMALL_PACK = { objects: 400, bytes: 8 * 2 ** 20 };
const KEPT = { perRepository: 2, inAll: 12 };

interface Layer {
  image: string;
  tree?: string;
}

/** Keeps a recent commit of each repository as an image layer, so that a sandbox unpacks only what differs from it. */
export class Layers {
  private readonly building = new Map<string, Turns>();
  private listed?: Promise<ImageInfo[]>;

  constructor(private readonly engine: Engine) {}

  /** Starts a sandbox on the best layer, having built a better one first if the difference is large. */
  async open(
    environment: string,
    manifest: Manifest,
    lease: Lease,
    contents: "workspace" | "whole",
    start: (image: string) => Promise<Sandbox>,
  ): Promise<Opened> {
    const { repository, lineage, filled = "" } = manifest.snapshot;
    const { base: cacheable, concealed = "" } = viewsOf(manifest);
    const base = cacheable && lineage[0];
    const family = sha256(`${this.engine.instance} ${environment} ${repository}${filled}${concealed}`).slice(0, 24);
    const nearest = (await this.nearest(family, lineage)) ?? { image: environment };
    // The difference is nearly always small, so the sandbox does not wait to find out.
    const [sandbox, pack] = await Promise.all([start(nearest.image), lease.pack(contents, nearest.tree)]);
    if (base === undefined || nearest.tree === base) return { sandbox, pack };
    const head = await readAtMost(pack, SMALL_PACK.bytes);
    if (head.length < SMALL_PACK.bytes && packedObjects(head) <= SMALL_PACK.objects) return { sandbox, pack: [head] };

    void sandbox.destroy();
    const built = await this.inTurn(
      family,
      async () => (await this.nearest(family, [base])) ?? this.build(family, environment, base, manifest, lease),
    );
    return { sandbox: await start(built.image), pack: await lease.pack(contents, built.tree) };
  }

  clear(): Promise<void> {
    return this.evict(0);
  }

  /** Only an ancestor will do: a layer's objects stay readable, and another branch's are none of this task's business. */
  private async nearest(family: string, lineage: string[]): Promise<Layer | undefined> {
    const pick = (images: ImageInfo[]): Layer | undefined => {
      const own = images.filter(({ Labels }) => Labels[LABELS.family] === family);
      for (const tree of lineage) {
        const image = own.find(({ Labels }) => Labels[LABELS.tree] === tree);
        if (image) return { image: image.Id, tree };
      }
      return undefined;
    };
    const known = pick(await this.list());
    if (!known || (await findImage(this.engine.docker, known.image))) return known;
    this.listed = undefined;
    return pick(await this.list());
  }

  /** An engine looks at every image that it has to answer this. Only this runner adds to the answer. */
  private list(): Promise<ImageInfo[]> {
    const { docker, instance } = this.engine;
    return (this.listed ??= answered(docker.listImages({ filters: { label: [`${LABELS.owner}=${instance}`] } })).catch(
      (error: unknown) => {
        this.listed = undefined;
        throw error;
      },
    ));
  }

  /** No agent or gate ever runs in the containers that become a layer. */
  private async build(
    family: string,
    environment: string,
    tree: string,
    manifest: Manifest,
    lease: Lease,
  ): Promise<Layer> {
    const view = viewsOf(manifest).base ?? tree;
    lease.log.add("note", "Caching the repository's files for later sandboxes.");
    const step = async (image: string, work: (sandbox: DockerSandbox) => Promise<string>): Promise<string> => {
      const sandbox = await this.engine.start({ image, limits: manifest.limits, role: "sandbox" });
      tie(sandbox, lease.signal);
      return work(sandbox).finally(() => void sandbox.destroy());
    };
    const files = await step(environment, async (sandbox) => {
      await checkOut(sandbox, { snapshot: view, tree: view, pack: await lease.pack("base") });
      return sandbox.commit();
    });
    try {
      const labels = { [LABELS.owner]: this.engine.instance, [LABELS.family]: family, [LABELS.tree]: tree };
      const image = await step(files, async (sandbox) => {
        await refreshIndex(sandbox);
        return sandbox.commit({ tag: `countersign-snapshot:${family}-${tree.slice(0, 12)}`, labels });
      });
      void this.evict().catch(() => undefined);
      return { image, tree };
    } catch (error) {
      await this.engine.docker
        .getImage(files)
        .remove({ force: true })
        .catch(() => undefined);
      throw error;
    }
  }

  /** The engine refuses to remove a layer that is in use, and a later eviction gets it. */
  private async evict(most = KEPT.inAll): Promise<void> {
    const { docker } = this.engine;
    this.listed = undefined;
    const images = await this.list();
    const kept: (string | undefined)[] = [];
    for (const { Id, Labels } of images.toSorted((a, b) => b.Created - a.Created)) {
      const family = Labels[LABELS.family];
      if (kept.length < most && kept.filter((other) => other === family).length < KEPT.perRepository) {
        kept.push(family);
      } else {
        await docker
          .getImage(Id)
          .remove()
          .catch(() => undefined);
      }
    }
  }

  /** Ten tasks that want the same layer build it once. */
  private inTurn<T>(family: string, work: () => Promise<T>): Promise<T> {
    const turns = this.building.get(family) ?? new Turns();
    this.building.set(family, turns);
    return turns.take(work);
  }
}
