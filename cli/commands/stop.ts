import { ServerInfo } from "../../proto/api.js";
import { count } from "../../proto/text.js";
import { homePath } from "../home.js";
import { findServer, ownerClient, stopServer } from "../local-server.js";
import { ok, type Report } from "../output.js";

export async function stop(): Promise<Report> {
  const server = await findServer();
  if (!server) return ok(`No server is running for ${homePath()}.`, { stopped: false });
  const { active_tasks } = await ownerClient(server).get("/server", ServerInfo);
  await stopServer(server);
  const unfinished =
    active_tasks > 0 ? ` ${count(active_tasks, "unfinished task")} will go on when it next starts.` : "";
  return ok(`The server has stopped.${unfinished}`, { stopped: true, active_tasks });
}
