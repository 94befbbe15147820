import { randomBytes, randomInt } from "node:crypto";
import { LoginConfirmation } from "../../proto/access.js";
import { isPerson } from "../../proto/actor.js";
import { Done } from "../../proto/api.js";
import { sha256 } from "../../proto/hash.js";
import { LoginPoll, LoginRequest, LoginResult, LoginStarted } from "../../proto/login.js";
import { originOf } from "../auth/browser.js";
import { requirePrivacy } from "../auth/sessions.js";
import { deriveToken, holderOf, inSeconds } from "../auth/tokens.js";
import { HttpFailure } from "../errors.js";
import type { Api, Services } from "../services.js";

// The server's side of `countersign login`. The token is made as it is collected, so it is never stored.

const LOGIN_SECONDS = 600;
const MOST_WAITING = 1000;
const MOST_FROM_ONE_ADDRESS = 20;
/** For each account at each replica, within a code's life. */
const MOST_TRIES = 20;
const LOGIN_LOCK = 0x6c6f6769;
/** With no vowel, a code spells no word. */
const LETTERS = "BCDFGHJKLMNPQRSTVWXZ";
const AGAIN = "Next: run countersign login again";

const hashCode = (typed: string): string => sha256(typed.toUpperCase().replace(/[\s-]/g, ""));

function newCode(): string {
  const half = (): string => Array.from({ length: 4 }, () => LETTERS.charAt(randomInt(LETTERS.length))).join("");
  return `${half()}-${half()}`;
}

export function loginRoutes(api: Api, services: Services): void {
  const { db } = services;
  const open = { config: { access: "public" }, bodyLimit: 1024 } as const;
  const countTry = api.createRateLimit({ max: MOST_TRIES, timeWindow: LOGIN_SECONDS * 1000 });

  api.post(
    "/v1/logins",
    { ...open, schema: { summary: "Begin to sign a CLI in", body: LoginRequest, response: { 200: LoginStarted } } },
    async (request) => {
      requirePrivacy(services, request);
      const [code, secret, address] = [newCode(), randomBytes(32).toString("base64url"), request.ip];
      await db.$transaction(async (tx) => {
        await tx.$executeRaw`SELECT pg_advisory_xact_lock(${LOGIN_LOCK})`;
        await tx.login.deleteMany({ where: { expiresAt: { lte: new Date() } } });
        const [all, own] = [await tx.login.count(), await tx.login.count({ where: { address } })];
        if (all >= MOST_WAITING || own >= MOST_FROM_ONE_ADDRESS) {
          const message = "Too many logins wait for their codes.\nNext: try again in ten minutes, or give --token-file";
          throw new HttpFailure(429, message, "transport_error");
        }
        const terms = { label: `login from ${request.body.host}`, address, expiresAt: inSeconds(LOGIN_SECONDS) };
        await tx.login.create({ data: { sha256: sha256(secret), codeSha256: hashCode(code), ...terms } });
      });
      return { code, secret, url: `${originOf(services.config, request)}/device`, expires_in_seconds: LOGIN_SECONDS };
    },
  );

  api.post(
    "/v1/logins/confirm",
    {
      config: { access: "caller" },
      bodyLimit: 1024,
      schema: {
        summary: "Let the CLI that shows this code act as the person whose session this is",
        body: LoginConfirmation,
        response: { 200: Done },
      },
    },
    async (request) => {
      const { principal, body } = request;
      if (!isPerson(principal) || principal.token?.use !== "session") {
        throw new HttpFailure(403, "Only a person's browser can confirm a login.\nNext: type the code at /device");
      }
      const tries = await countTry(request);
      if (!tries.isAllowed && tries.isExceeded) {
        throw new HttpFailure(429, "You have tried too many codes.\nNext: try again in ten minutes", "transport_error");
      }
      const { count } = await db.login.updateMany({
        where: { codeSha256: hashCode(body.code), session: null, expiresAt: { gt: new Date() } },
        data: { session: principal.token.sha256 },
      });
      if (count > 0) return { status: "ok" as const };
      throw new HttpFailure(400, `That code is mistyped, used or expired.\n${AGAIN}, if it is as your terminal shows`);
    },
  );

  api.post(
    "/v1/logins/token",
    {
      ...open,
      schema: { summary: "Collect a confirmed login's token, once", body: LoginPoll, response: { 200: LoginResult } },
    },
    async (request) => {
      requirePrivacy(services, request);
      const where = { sha256: sha256(request.body.secret), expiresAt: { gt: new Date() } };
      const login = await db.login.findFirst({ where });
      if (login?.session === null) return { token: null };
      if (!login || (await db.login.deleteMany({ where })).count === 0) {
        throw new HttpFailure(400, `The login has expired, or its token has been collected.\n${AGAIN}`);
      }
      const holder = await holderOf(db, login.session, ["session"]);
      if (!holder) throw new HttpFailure(400, `The session that confirmed the login has ended.\n${AGAIN}`);
      const terms = { use: "api", seconds: services.config.access.login, label: login.label } as const;
      return { token: (await deriveToken(db, holder, terms)).token };
    },
  );
}
