import type { Client } from "../../proto/client.js";
import { remotePath, RemoteSnapshotReply } from "../../proto/remote.js";
import type { Snapshot } from "../../proto/snapshot.js";
import { refusePathsInSubmodules } from "../../proto/submodules.js";
import { tell } from "../output.js";

/** Has the control plane fetch a registered repository, and tells the user what the snapshot leaves out. */
export async function remoteSnapshot(
  client: Client,
  name: string,
  ref?: string,
  allowedPaths?: string[],
): Promise<Snapshot> {
  const reply = await client.post(remotePath(name, "/snapshots"), { ref }, RemoteSnapshotReply);
  refusePathsInSubmodules(allowedPaths, reply, "registered");
  for (const note of reply.notes) tell(note);
  return reply.snapshot;
}
