import type { Bus } from "../../proto/bus/bus.js";
import type { ServerConfig } from "../../proto/config.js";
import { Topic, type Check } from "../../proto/health.js";
import { messageOf } from "../../proto/status.js";
import { activePauses, statePause } from "../gateway/pauses.js";
import type { Services, Settings } from "../services.js";
import { checkKeys } from "./keys.js";
import { checkPins, readSeen, type Seen } from "./pins.js";
import { checkReviewers } from "./reviewers.js";

/** It calls no provider. */
export async function checkServer(services: Services): Promise<Check[]> {
  const { db, bus } = services;
  const [row] = await db.$queryRaw<{ version: string }[]>`SELECT version()`;
  const [name = "PostgreSQL"] = /^\S+ [\d.]+/.exec(row?.version ?? "") ?? [];
  const embedded = /PGlite|emscripten/i.test(row?.version ?? "") ? ", embedded" : "";
  const carrier = await checkBus(bus);
  const fleet =
    carrier.state === "ok" ? await checkRunners(services) : [new Topic("engine").skipped("It needs the bus.")];
  const pauses = (await activePauses(db)).map((pause) =>
    new Topic("pause", pause.provider).warning(
      statePause(pause),
      `${pause.held_by ? "" : "wait, or "}countersign admin resume ${pause.provider}`,
    ),
  );
  const routes = checkRoutes(services, await readSeen(services));
  return [new Topic("database").ok(name + embedded), carrier, ...fleet, ...pauses, ...routes];
}

/** What can be told from the configuration, even with no server. */
export function checkRoutes(settings: Settings, seen: Seen = { listings: new Map(), answers: new Map() }): Check[] {
  const fix = `give a route an agent in ${settings.configPath}`;
  const idle = Object.values(settings.config.routes).some(({ agent }) => agent)
    ? []
    : [new Topic("routes").warning("No route has an agent, so only submit can start a task.", fix)];
  return [...idle, ...checkKeys(settings), ...checkPins(settings, seen), ...checkReviewers(settings, seen)];
}

export function checkBus(bus: Pick<Bus, "check">): Promise<Check> {
  const topic = new Topic("bus");
  const fix = "start NATS with --jetstream, or correct COUNTERSIGN_NATS_URL";
  return bus.check().then(
    (name) => topic.ok(name),
    (error: unknown) => topic.failed("transport_error", messageOf(error), fix),
  );
}

/** Work goes on while any one runner has an engine, so the others' faults are then warnings. */
async function checkRunners({ bus, config }: Services): Promise<Check[]> {
  const runners = await bus.rollCall();
  if (runners.length === 0) {
    const fix = "start countersign runner on a host with Docker, or upgrade it if it is of an earlier release";
    return [new Topic("engine").failed("sandbox_unavailable", "No runner answers, so tasks stay queued.", fix)];
  }
  const silent = new Topic("engine").failed("sandbox_unavailable", "Its engine does not answer.", "restart Docker");
  const all = runners
    .toSorted((a, b) => a.host.localeCompare(b.host))
    .flatMap(({ host, checks }) =>
      ofAgentsInUse(config, checks.length > 0 ? checks : [silent]).map((each) => ({
        ...each,
        subject: [each.subject, host].filter(Boolean).join(" on "),
      })),
    );
  const working = all.some(({ check, state }) => check === "engine" && state === "ok");
  return all.map((each) => (working && each.state === "failed" ? { ...each, state: "warning", status: "ok" } : each));
}

/** A runner knows no routes, so it speaks of every agent. */
export function ofAgentsInUse({ routes }: ServerConfig, checks: Check[]): Check[] {
  const used = Object.values(routes).map(({ agent }) => String(agent));
  return checks.filter(({ check, subject }) => check !== "agent" || used.includes(String(subject)));
}
