import * as z from "zod";
import {
  AddRemoteRequest,
  Credential,
  RemoteList,
  RemoteName,
  RemoteSnapshotReply,
  RemoteSnapshotRequest,
  RemoteView,
} from "../../proto/remote.js";
import type { Api, Services } from "../services.js";
import { addRemote, listRemotes, openRemote, removeRemote, setCredential } from "./registry.js";
import { takeRemoteSnapshot } from "./snapshots.js";

export function remoteRoutes(api: Api, services: Services): void {
  const config = { access: "caller" } as const;
  const params = z.object({ name: RemoteName });
  const response = { 200: RemoteView };

  api.get(
    "/v1/remotes",
    { config, schema: { summary: "The registered repositories", response: { 200: RemoteList } } },
    async () => ({ repositories: await listRemotes(services) }),
  );

  api.post(
    "/v1/remotes",
    { config, schema: { summary: "Register a repository by its URL", body: AddRemoteRequest, response } },
    ({ principal, body }) => addRemote(services, principal, body),
  );

  api.post(
    "/v1/remotes/:name/credential",
    { config, schema: { summary: "Replace a registered repository's token", params, body: Credential, response } },
    ({ principal, params: { name }, body }) => setCredential(services, principal, name, body),
  );

  api.post(
    "/v1/remotes/:name/remove",
    { config, schema: { summary: "Forget a registered repository and its token", params, response } },
    ({ principal, params: { name } }) => removeRemote(services, principal, name),
  );

  api.post(
    "/v1/remotes/:name/snapshots",
    {
      config,
      schema: {
        summary: "Fetch a registered repository, and take a snapshot that a task can start from",
        params,
        body: RemoteSnapshotRequest,
        response: { 200: RemoteSnapshotReply },
      },
    },
    async ({ params: { name }, body }) => takeRemoteSnapshot(services, await openRemote(services, { name }), body.ref),
  );
}
