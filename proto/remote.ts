import * as z from "zod";
import { Snapshot } from "./snapshot.js";

// The API bodies for registered repositories, which the control plane fetches from and pushes to.

export const RemoteSnapshotRequest = z.strictObject({
  /** A branch, tag or commit. Without it, the default branch. */
  ref: z.string().min(1).max(1000).optional(),
});
export const RemoteSnapshotReply = z.object({
  snapshot: Snapshot,
  /** What the snapshot leaves out, and why. */
  notes: z.array(z.string()),
});

export function remotePath(name: string, rest = ""): string {
  return `/remotes/${encodeURIComponent(name)}${rest}`;
}
