import * as z from "zod";
import { Failure } from "../status.js";

// The subjects, and who may use which.

export const NATS_VARIABLE = "COUNTERSIGN_NATS_URL";

export const REQUEST_SUBJECT = "countersign.v1.requests";
export const WORK_SUBJECT = "countersign.v1.work";
/** Where a runner that may not use JetStream asks the control plane for the next announcement. */
export const NEXT_SUBJECT = "countersign.v1.next";
export const ROLL_CALL_SUBJECT = "countersign.v1.roll_call";
export const INBOX = "_INBOX";

export function signalSubject(type: string, id: string): string {
  return `countersign.v1.${type}.${id}`;
}

export function inboxOf(nkey: string): string {
  return `${INBOX}.${nkey}`;
}

/**
 * As nats-server's configuration has them. None is for JetStream: NATS does not check where a request asks for its
 * reply, so any use of that API would let a runner have the server publish for it.
 */
export function runnerPermissions(nkey: string): object {
  return {
    publish: { allow: [REQUEST_SUBJECT, NEXT_SUBJECT] },
    subscribe: {
      allow: [`${inboxOf(nkey)}.>`, ROLL_CALL_SUBJECT, signalSubject("revoked", "*"), signalSubject("wanted", "*")],
    },
    // A roll call is answered twice.
    allow_responses: { max: 2, expires: "1m" },
  };
}

export const NatsAccess = z
  .object({
    version: z.literal(1),
    /** Null unless the server signs in with a name and a password. */
    server_user: z.string().nullable(),
    /** One for each live token. One from an earlier release has no `nkey` until it is next used. */
    runners: z.array(z.object({ name: z.string(), token: z.string(), nkey: z.string().nullable() })),
  })
  .meta({ id: "NatsAccess" });
export type NatsAccess = z.infer<typeof NatsAccess>;

export function natsUrl(address: string): { url: URL; user: string; password: string } {
  try {
    const url = new URL(address.includes("://") ? address : `nats://${address}`);
    // After an unescaped / ? or #, the user and part of the password would pass for a host and a port.
    if ((url.pathname + url.search + url.hash).includes("@")) throw new URIError();
    return { url, user: decodeURIComponent(url.username), password: decodeURIComponent(url.password) };
  } catch {
    const next = "correct it, and percent-encode any punctuation in its password";
    throw new Failure("needs_context", `${NATS_VARIABLE} must look like nats://host:4222.\nNext: ${next}`);
  }
}
