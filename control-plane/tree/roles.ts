import type { SubmitRequest } from "../../proto/api.js";
import type { ServerConfig } from "../../proto/config.js";
import { distinct } from "../../proto/distinct.js";
import { CHANGE } from "../../proto/kind.js";
import { heightOf } from "../../proto/route.js";
import { refusal } from "../../proto/status.js";
import { identify } from "../routing/catalogue.js";
import { isTopRung, sameModel } from "../routing/identity.js";
import type { Candidate } from "../routing/workers.js";

// Models that are named in the last sentence of a goal fill its roles. Pure.

const LONGEST_LIST = 300;
const LIST = /[.!?]\s+(?:(?:use|using|with)\s+)?(\w[\w.:/-]*(?:(?:\s*[,+&]\s*(?:and\s+)?|\s+and\s+)\w[\w.:/-]*)*)!?$/i;
const SEPARATOR = /\s*[,+&]\s*(?:and\s+)?|\s+and\s+/i;

/** Flags win: the words fill only what the request leaves open. */
export function fillRoles(config: ServerConfig, request: SubmitRequest): SubmitRequest {
  const { task, authored_tree, batch, council, purpose } = request;
  if (authored_tree ?? council ?? purpose) return request;
  const filled = { ...request, ...fill(config, request) };
  if (!batch) return filled;
  const tasks = batch.tasks.map((entry) => {
    const { worker, lead } = (entry.worker ?? entry.lead ?? entry.rung) ? entry : request;
    const own = { ...entry, kind: entry.kind ?? task.kind };
    const { task: worded, ...roles } = fill(config, {
      task: own,
      worker,
      lead,
      attempts: entry.attempts ?? request.attempts,
    });
    return worded === own ? entry : { ...entry, goal: worded.goal, ...roles };
  });
  return { ...filled, batch: { ...batch, tasks } };
}

type Roles = Pick<SubmitRequest, "task" | "lead" | "worker">;

function fill(config: ServerConfig, request: Roles & Pick<SubmitRequest, "attempts">): Roles {
  const { task, attempts = 1 } = request;
  const unchanged = { task, lead: request.lead, worker: request.worker };
  if ((task.kind ?? CHANGE) !== CHANGE) return unchanged;
  const tail = task.goal.slice(-LONGEST_LIST);
  const match = LIST.exec(tail);
  const named = routesNamed(config, match?.[1]?.replace(/\.$/, "").split(SEPARATOR) ?? []);
  if (!match || named.length === 0) return unchanged;

  const goal = task.goal.slice(0, task.goal.length - tail.length + match.index + 1);
  const roles = attempts > 1 ? { workers: named } : divide(config, named, request);
  const worker = request.worker ?? (roles.workers.map(({ name }) => name).join(",") || undefined);
  return { task: { ...task, goal }, lead: request.lead ?? roles.lead?.name, worker };
}

function divide(
  { routes }: ServerConfig,
  named: Candidate[],
  { lead, worker }: Roles,
): { lead?: Candidate; workers: Candidate[] } {
  const ranked = named.toSorted((a, b) => heightOf(b) - heightOf(a));
  const [top, ...lower] = ranked;
  if (lead !== undefined) {
    const height = heightOf(routes[lead] ?? { rung: "executive" });
    const open = top && lower[0] && heightOf(top) > heightOf(lower[0]) ? lower : ranked;
    return { workers: open.filter((route) => heightOf(route) < height) };
  }
  const tied = ranked.find((route, index) => route.rung === ranked[index + 1]?.rung);
  // With a worker given, only a lead is still to be found.
  if (tied && worker !== undefined && tied === top && !isTopRung(tied.rung)) return { workers: [] };
  if (tied && (worker === undefined || tied === top)) {
    const names = ranked.filter(({ rung }) => rung === tied.rung).map(({ name }) => name);
    throw refusal(
      `${names.join(" and ")} are on one rung, ${tied.rung}. Which is to do what?\nNext: say so with --lead, --worker or --reviewer, or let them compete with --attempts`,
    );
  }
  if (!top || lower.length > 0) return { lead: top, workers: lower };
  const others =
    worker === undefined ? Object.values(routes) : worker.split(",").flatMap((name) => routes[name.trim()] ?? []);
  const leads = isTopRung(top.rung) && others.some((route) => route.agent && heightOf(route) < heightOf(top));
  return leads ? { lead: top, workers: [] } : { workers: [top] };
}

/** Empty if no word names a route with a model, as in any ordinary last sentence. */
function routesNamed(config: ServerConfig, words: string[]): Candidate[] {
  const found = words.map((word) => ({ word, routes: routesFor(config, word) }));
  if (found.every(({ routes }) => routes.length === 0)) return [];
  const next = "Next: use the routes' names, or reword the last sentence if it names no models";
  const chosen = found.map(({ word, routes: [route, other] }) => {
    if (!route) throw refusal(`The goal ends with a list of models, and "${word}" is no route's.\n${next}`);
    if (other) throw refusal(`"${word}" could be the route ${route.name} or ${other.name}. Which?\n${next}`);
    return route;
  });
  return distinct(chosen);
}

/** By a route's name, or else its model's id, or else the name of that model's line. */
function routesFor({ routes, models }: ServerConfig, typed: string): Candidate[] {
  const word = typed.toLowerCase();
  const all = Object.entries(routes).flatMap(([name, route]) => (route.model ? [{ name, ...route }] : []));
  const tests = [
    ({ name }: Candidate): boolean => name.toLowerCase() === word,
    ({ model = "" }: Candidate): boolean =>
      model.toLowerCase() === word || sameModel(identify(word, models), identify(model, models)),
    ({ model = "" }: Candidate): boolean =>
      /^[a-z]{4,}$/.test(word) &&
      model
        .toLowerCase()
        .split(/[^a-z]+/)
        .includes(word),
  ];
  return tests.map((test) => all.filter(test)).find((matches) => matches.length > 0) ?? [];
}
