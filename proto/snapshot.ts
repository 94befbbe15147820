import * as z from "zod";
import { domainHash, Oid } from "./hash.js";

export const EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904";
export const MAX_LINEAGE = 100;

export const Snapshot = z
  .object({
    version: z.literal(1),
    repository: z.string().max(64),
    /** Null before a repository's first commit. */
    base_commit: Oid.nullable(),
    tree: Oid,
    /** The tree of `HEAD`, from which the repository's policy is read. */
    policy_tree: Oid,
    /** The trees of the base commit and its latest ancestors, newest first: all that a sandbox may be built on. */
    lineage: z.array(Oid).max(MAX_LINEAGE),
    /** What a sandbox holds in place of submodules and LFS pointers. See git/view.ts. */
    filled: Oid.optional(),
    /** Set when the control plane took the snapshot from a registered repository. */
    remote: z.object({ name: z.string().max(200), ref: z.string().max(1000) }).optional(),
  })
  .meta({ id: "Snapshot" });
export type Snapshot = z.infer<typeof Snapshot>;

export function sourceSnapshotHash({ repository, base_commit, tree, filled }: Snapshot): string {
  return domainHash("source_snapshot", { repository, base_commit, tree, filled });
}
