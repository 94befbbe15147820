import { Fingerprint, type Actor } from "../../proto/actor.js";
import type { ServerConfig } from "../../proto/config.js";
import { Rung } from "../../proto/route.js";
import { Failure } from "../../proto/status.js";
import { actorOf, isUndeclared, type Principal } from "../auth/principal.js";
import { identify, type Model } from "./catalogue.js";

// Which model a caller or a route is.

export function fingerprintOf({ family, model, variant }: Omit<Model, "rung">): string {
  return `${family}:${model}:${variant}`;
}

export function sameModel(a: Model | undefined, b: Model | undefined): boolean {
  return a !== undefined && a.model === b?.model;
}

/** A caller's fingerprint, spelt as the catalogue spells it. A route's name stands for its model. */
export function readDeclaration({ routes, models }: ServerConfig, typed: string): string {
  const parsed = Fingerprint.safeParse(typed);
  if (!parsed.success) {
    throw new Failure("needs_context", `The fingerprint ${String(parsed.error.issues[0]?.message)}.`);
  }
  const [family = "", ...rest] = parsed.data.split(":");
  const variant = (rest.length > 1 ? rest.pop() : undefined) ?? "";
  const name = rest.join(":");
  const routed = Object.hasOwn(routes, name) ? routes[name]?.model : undefined;
  // A name such as qwen3:32b holds a colon of its own.
  const whole =
    variant && Object.hasOwn(models, `${name}:${variant}`) ? identify(`${name}:${variant}`, models) : undefined;
  const known = whole ?? identify(name, models) ?? identify(routed ?? "", models);
  if (!known) return fingerprintOf({ family, model: name, variant: variant || "default" });
  return fingerprintOf(whole || !variant ? known : { ...known, variant });
}

/** The model behind a fingerprint, if the catalogue knows it. */
export function modelBehind({ models }: ServerConfig, fingerprint: string | null | undefined): Model | undefined {
  return fingerprint ? identify(fingerprint.split(":").slice(1, -1).join(":"), models) : undefined;
}

/** The caller, provided that it is a person or a service, or says which model it is. */
export function identified(principal: Principal): Actor {
  if (isUndeclared(principal)) throw undeclared(principal);
  return actorOf(principal);
}

export function undeclared({ name }: Actor): Failure {
  return new Failure(
    "needs_context",
    `The token of ${name} is an agent's, so its model must say what it is.\nNext: add --fingerprint FAMILY:MODEL:VARIANT, or set COUNTERSIGN_FINGERPRINT`,
  );
}

export function isTopRung(rung: Rung): boolean {
  return rung === "orchestrator" || rung === "executive";
}

/** The highest rung that a route gives the model, or else the catalogue's. */
export function rungOf({ routes, models }: ServerConfig, model: Model): Rung {
  const given = Object.values(routes)
    .filter((route) => sameModel(model, identify(route.model ?? "", models)))
    .map(({ rung }) => rung);
  return Rung.options.findLast((rung) => given.includes(rung)) ?? model.rung;
}
