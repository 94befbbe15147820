import { viewOf } from "../../git/view.js";
import type { Snapshot } from "../../proto/snapshot.js";
import type { Services } from "../services.js";

/** The tree that a sandbox holds for `tree`, stored in the snapshot's repository. */
export async function storedView(
  { repositories }: Pick<Services, "repositories">,
  { repository, filled }: Snapshot,
  tree: string,
): Promise<string> {
  if (filled === undefined) return tree;
  using objects = (await repositories.open(repository, [tree, filled])).objects();
  return await repositories.addTree(repository, await viewOf(objects, tree, filled));
}
