import { buildApi } from "../../test/support/routes.ts";
import { code, page, prose, table } from "./markdown.mjs";

const CALLERS = {
  public: "Anyone",
  signed: "A [trigger's](../triggers.md#issues-to-pull-requests) forge, by its signature",
  runner: "A runner",
  caller: "Any account",
  admin: "An admin",
};
const PLACES = {
  every: "on every repository",
  some: "on some repository",
  task: "on the task's repository",
  remote: "on that repository",
};

export async function routesPage() {
  const routes = [];
  const api = await buildApi((route) => routes.push(route));
  await api.ready();
  await api.close();
  const served = routes.filter(({ url, method }) => url.startsWith("/v1/") && method !== "HEAD");
  const unexplained = served.find(({ schema }) => !schema?.summary);
  if (unexplained) throw new Error(`Give ${unexplained.method} ${unexplained.url} a schema.summary.`);
  const rows = (forRunners) =>
    served
      .filter(({ config }) => (config.access === "runner") === forRunners)
      .map(({ method, url, config, schema }) => ({ url, method: [method].flat().join(", "), ...config, ...schema }))
      .sort((one, other) => (`${one.url} ${one.method}` < `${other.url} ${other.method}` ? -1 : 1))
      .map(({ method, url, access, summary }) => [
        code(`${method} ${url}`),
        !forRunners && who(access),
        prose(summary),
      ]);
  const head = ["Route", "Who may call it", "Does"];
  return page(
    "HTTP routes",
    "the routes in control-plane/",
    "`GET /v1/openapi.json` has their parameters, bodies and replies, but for a forge's events. Besides these, a server has [`/mcp`](../mcp.md#on-a-teams-server)\nand the [console](../console.md).",
    "A [role](../access.md#roles) includes those below it. *Any account* is any but a runner's, and gets only what its roles cover. *An admin* is\none on every repository. Where a role on *some repository* will do, the route then checks the one that a request names.",
    table(head, rows(false)),
    "## For runners",
    "These take only a runner's token.",
    table(head, rows(true)),
  );
}

function who(access) {
  if (typeof access === "string") return CALLERS[access];
  return `${code(access.role)} ${PLACES[access.of]}${access.own ? `, or ${code(access.own)} for their own` : ""}`;
}
