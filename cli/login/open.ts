import { Ticket } from "../../proto/access.js";
import { Failure } from "../../proto/status.js";
import { taskPath } from "../../proto/task-path.js";
import { TaskView } from "../../proto/task.js";
import { visible } from "../../proto/text.js";
import { connect } from "../connect.js";
import { ok, tell, type Options, type Report } from "../output.js";
import { openBrowser } from "./browser.js";

export async function open(id: string | undefined, options: Options & { print?: boolean }): Promise<Report> {
  const client = await connect(options);
  const path = id === undefined ? "/" : taskPath((await client.get(taskPath(id), TaskView)).id);
  const link = URL.parse((await client.post("/tickets", {}, Ticket)).url);
  // A system's opener would also start a program, given a link of another kind.
  if (!link || !/^https?:$/.test(link.protocol)) {
    throw new Failure("transport_error", "The server's link is no web address.\nNext: check its public_url");
  }
  link.pathname = path;
  const page = link.origin + path;
  if (!options.print && (await openBrowser(link, { secret: true }))) {
    return ok(`Opened ${page} in your browser.`, { opened: true, page });
  }
  const message = `${options.print ? "" : "No browser could be opened. "}This link signs one browser in as you, within two minutes.`;
  if (!options.json) tell(message);
  return { ...ok(message, { opened: false, page, url: link.href }), text: visible(link.href) };
}
