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
import { holds } from "../auth/roles.js";
import type { Api, Services } from "../services.js";
import { addRemote, listRemotes, openRemote, removeRemote, setCredential } from "./registry.js";
import { takeRemoteSnapshot } from "./snapshots.js";

export function remoteRoutes(api: Api, services: Services): void {
  const config = { access: { role: "admin", own: "approver", of: "remote" } } as const;
  const params = z.object({ name: RemoteName });
  const response = { 200: RemoteView };

  api.get(
    "/v1/remotes",
    {
      config: { access: "caller" },
      schema: { summary: "The registered repositories that the caller may see", response: { 200: RemoteList } },
    },
    async ({ principal }) => ({
      repositories: (await listRemotes(services)).filter(({ name }) => holds(principal, "viewer", name)),
    }),
  );

  api.post(
    "/v1/remotes",
    {
      config: { access: { role: "approver", of: "every" } },
      schema: { summary: "Register a repository by its URL", body: AddRemoteRequest, response },
    },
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
      config: { access: { role: "member", of: "remote" } },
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
