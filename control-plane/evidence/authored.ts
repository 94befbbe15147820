import { GITLINK } from "../../git/objects.js";
import { MAX_CHANGED_FILES } from "../../proto/delta.js";
import { fromRaw } from "../../proto/path.js";
import type { Snapshot } from "../../proto/snapshot.js";
import { Failure } from "../../proto/status.js";
import { readAtMost } from "../../proto/streams.js";
import type { Basis } from "../../proto/task.js";
import { count } from "../../proto/text.js";
import type { Services } from "../services.js";
import type { CapturedChange } from "./capture.js";
import { sealAndAudit, type NewDelta } from "./sealing.js";

export async function authoredPaths({ repositories }: Services, snapshot: Snapshot, tree: string): Promise<string[]> {
  const bare = await repositories.open(snapshot.repository, [snapshot.tree, tree]);
  return (await bare.differences(snapshot.tree, tree)).map(({ path }) => fromRaw(path));
}

/** Seals the difference between the snapshot and a tree that the lead uploaded, as if a worker had made it. */
export async function sealAuthored(services: Services, basis: Basis, tree: string): Promise<NewDelta> {
  const { snapshot } = basis;
  const bare = await services.repositories.open(snapshot.repository, [snapshot.tree, tree]);
  const differences = await bare.differences(snapshot.tree, tree);
  const tooLarge = (limit: string): Failure =>
    new Failure("needs_context", `The change is over the limit of ${limit}. Is build output missing from .gitignore?`);
  if (differences.length > MAX_CHANGED_FILES) throw tooLarge(count(MAX_CHANGED_FILES, "file"));

  const { delta_mb } = services.config.sandbox;
  let room = delta_mb * 2 ** 20;
  using objects = bare.objects();
  const captured: CapturedChange[] = [];
  for (const { path, mode, oid } of differences) {
    const content =
      mode === null || mode === GITLINK ? Buffer.alloc(0) : await readAtMost(objects.chunks(oid), room + 1);
    room -= content.length;
    if (room < 0) throw tooLarge(`${String(delta_mb)} MB (sandbox.delta_mb)`);
    captured.push({ path, mode, content });
  }
  // What a person left in the tree is theirs to submit, however much it looks like build output.
  return await sealAndAudit(services, basis, captured, { derived: true });
}
