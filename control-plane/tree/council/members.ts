import { MAX_MEMBERS } from "../../../proto/built-in-kinds.js";
import type { ServerConfig } from "../../../proto/config.js";
import type { Member } from "../../../proto/council.js";
import { heightOf } from "../../../proto/route.js";
import { causeOf, Failure } from "../../../proto/status.js";
import { NO_TOKENS } from "../../../proto/usage.js";
import { priceOf } from "../../gateway/prices.js";
import { identify } from "../../routing/catalogue.js";
import { findNamed, type Candidate } from "../../routing/workers.js";
import type { Settings } from "../../services.js";

// Who sits on a council. Pure.

export interface Wishes {
  named?: string[];
  /** The family that wrote what is reviewed. */
  author?: string;
  /** Throws a Failure if the route cannot work on the review. */
  tryRoute: (name: string) => unknown;
}

export interface Seating {
  members: Member[];
  /** What the caller should know of the choice. */
  notes: string[];
}

export function chooseMembers(settings: Settings, wishes: Wishes): Seating {
  const { members, notes } = wishes.named ? asNamed(settings, wishes.named, wishes) : byDefault(settings, wishes);
  const own = members.find(({ family }) => family === wishes.author);
  return {
    members,
    notes: [
      `Members: ${members.map(describeMember).join(", ")}.`,
      ...(own ? [`${own.route} is of the author's family.`] : []),
      ...notes,
    ],
  };
}

export function describeMember({ route, family }: Member): string {
  return `${route} (${family})`;
}

function asNamed(settings: Settings, names: string[], wishes: Wishes): Seating {
  const members: Member[] = [];
  for (const name of names) {
    const member = admit(settings, findNamed(settings, name), wishes);
    const kin = members.find(({ family }) => family === member.family);
    if (kin) {
      throw new Failure(
        "needs_context",
        `${kin.route} and ${name} are both of the ${kin.family} family, and a council has one member of each.\nNext: put a route of another family in --members`,
      );
    }
    members.push(member);
  }
  return { members, notes: [] };
}

function byDefault(settings: Settings, wishes: Wishes): Seating {
  const fit: Member[] = [];
  const unfit: string[] = [];
  for (const route of strongestFirst(settings.config)) {
    try {
      const member = admit(settings, route, wishes);
      if (!fit.some(({ family }) => family === member.family)) fit.push(member);
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      unfit.push(`\n  ${route.name}: ${causeOf(error)}`);
    }
  }
  if (fit.length < 2) {
    const found = fit[0] ? `only ${describeMember(fit[0])}` : "no route";
    const next = `${unfit.length > 0 ? "put one of those right, or " : ""}add a route with an agent and another family's model under routes in ${settings.configPath}; one family can still run countersign review`;
    throw new Failure(
      "needs_context",
      `A council needs two model families, and ${found} can sit on this one.${unfit.join("")}\nNext: ${next}`,
    );
  }
  const author = fit.length > 2 ? fit.find(({ family }) => family === wishes.author) : undefined;
  const others = fit.filter((member) => member !== author);
  const notes = [
    ...(author ? [`${describeMember(author)} is left out, as it is of the author's family.`] : []),
    ...others
      .slice(MAX_MEMBERS)
      .map((member) => `${describeMember(member)} is left out, as a council has ${String(MAX_MEMBERS)} seats.`),
  ];
  return { members: others.slice(0, MAX_MEMBERS), notes };
}

function admit({ config, configPath }: Settings, { name, model }: Candidate, { tryRoute }: Wishes): Member {
  const family = identify(model ?? "", config.models)?.family;
  if (family === undefined) {
    const [why, next] = model
      ? [`The family of "${model}", the model of the route "${name}", is unknown`, "add it under models"]
      : [`The route "${name}" has no model, and so no family`, "choose another from routes"];
    throw new Failure("needs_context", `${why}.\nNext: ${next} in ${configPath}`);
  }
  tryRoute(name);
  return { route: name, family };
}

/** By the route's rung, then the catalogue's, then the price of its output. */
function strongestFirst({ routes, providers, models }: ServerConfig): Candidate[] {
  return Object.entries(routes)
    .flatMap(([name, route]) => {
      const provider = providers[route.provider ?? ""];
      if (!provider || !route.model) return [];
      const listed = heightOf(identify(route.model, models) ?? route);
      const price = priceOf(provider, route.model, { ...NO_TOKENS, output: 10_000 }) ?? 0;
      return [{ route: { name, ...route }, listed, price }];
    })
    .sort((a, b) => heightOf(b.route) - heightOf(a.route) || b.listed - a.listed || b.price - a.price)
    .map(({ route }) => route);
}
