import { commandsPage } from "./commands.mjs";
import { configurationPage, policyPage, tasksPage } from "./files.mjs";
import { routesPage } from "./routes.mjs";
import { statusesPage } from "./statuses.mjs";
import { toolsPage } from "./tools.mjs";

/** The text of each file in docs/reference. */
export async function referencePages() {
  return {
    "commands.md": commandsPage(),
    "configuration.md": configurationPage(),
    "http-routes.md": await routesPage(),
    "mcp-tools.md": await toolsPage(),
    "policy.md": policyPage(),
    "statuses.md": statusesPage(),
    "tasks.md": tasksPage(),
  };
}
