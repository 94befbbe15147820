import type { Client } from "../../proto/client.js";
import { remotePath, RemoteSnapshotReply } from "../../proto/remote.js";
import type { Snapshot } from "../../proto/snapshot.js";
import { Failure } from "../../proto/status.js";
import { tell } from "../output.js";

/** Has the control plane fetch a registered repository, and tells the user what the snapshot leaves out. */
export async function remoteSnapshot(
  client: Client,
  name: string,
  ref?: string,
  allowedPaths: string[] = [],
): Promise<Snapshot> {
  const { snapshot, notes, submodules } = await client.post(
    remotePath(name, "/snapshots"),
    { ref },
    RemoteSnapshotReply,
  );
  const inside = submodules.find((folder) => allowedPaths.some((path) => `${path}/`.startsWith(`${folder}/`)));
  if (inside !== undefined) {
    throw new Failure(
      "needs_context",
      `An allowed path is in the submodule ${inside}, which is a repository of its own.\nNext: countersign repo add its URL, and run the task on that`,
    );
  }
  for (const note of notes) tell(note);
  return snapshot;
}
