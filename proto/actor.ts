import * as z from "zod";

export const PrincipalKind = z.enum(["user", "agent", "runner"]);
export type PrincipalKind = z.infer<typeof PrincipalKind>;

export const PrincipalName = z.string().regex(/^[\w.@-]{1,100}$/, "may hold letters, digits and . @ - _");

/** Whoever holds the token in the server's home. */
export const OWNER = "owner";

/** As a caller types it. The variant may be left out. */
export const Fingerprint = z
  .string()
  .trim()
  .regex(
    /^(?=.{1,200}$)[\w.-]+:[!-9;-~][!-~]*$/,
    "must be FAMILY:MODEL:VARIANT, such as anthropic:claude-sonnet-4-6:default",
  );

export const Actor = z.object({
  kind: PrincipalKind,
  name: z.string(),
  /** Declared by a calling model or observed for a lead on the fleet, and spelt as the catalogue spells it. */
  fingerprint: z.string().optional(),
  /** An agent that is a program, such as CI, and no model. */
  service: z.literal(true).optional(),
});
export type Actor = z.infer<typeof Actor>;

/** No token's name can hold a colon, so no caller can pass for one of these. */
const FLEET_LEAD = "lead:";

export function fleetLead(route: string, fingerprint?: string): Actor {
  return { kind: "agent", name: FLEET_LEAD + route, fingerprint };
}

export function isFleetLead({ name }: Actor): boolean {
  return name.startsWith(FLEET_LEAD);
}

export function isPerson({ kind, fingerprint }: Actor): boolean {
  return kind === "user" && fingerprint === undefined;
}

/** A fingerprint without its variant, which independence ignores. */
export function modelOf(fingerprint: string): string {
  return fingerprint.slice(0, fingerprint.lastIndexOf(":"));
}

export function samePrincipal(a: Actor, b: Actor): boolean {
  return a.kind === b.kind && a.name === b.name;
}

export function sameActor(a: Actor, b: Actor): boolean {
  return samePrincipal(a, b) && modelOf(a.fingerprint ?? "") === modelOf(b.fingerprint ?? "");
}

export function describeActor(actor: Actor): string {
  const { name, fingerprint } = actor;
  const kind = actor.service ? "service account" : actor.kind;
  const known = isFleetLead(actor) ? "observed" : "declared";
  return `${name} (${fingerprint === undefined ? kind : `${known} as ${fingerprint}`})`;
}
