import type { Client } from "../proto/client.js";
import { remotePath, RemoteSnapshotReply } from "../proto/remote.js";
import type { Snapshot } from "../proto/snapshot.js";
import { tell } from "./output.js";

/** Has the control plane fetch a registered repository, and tells the user what the snapshot leaves out. */
export async function remoteSnapshot(client: Client, name: string, ref?: string): Promise<Snapshot> {
  const { snapshot, notes } = await client.post(remotePath(name, "/snapshots"), { ref }, RemoteSnapshotReply);
  for (const note of notes) tell(note);
  return snapshot;
}
