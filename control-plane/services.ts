import type {
  FastifyBaseLogger,
  FastifyInstance,
  RawReplyDefaultExpression,
  RawRequestDefaultExpression,
  RawServerDefault,
} from "fastify";
import type { ZodTypeProvider } from "fastify-type-provider-zod";
import type { Bus } from "../proto/bus/bus.js";
import type { ServerConfig } from "../proto/config.js";
import type { Outbound } from "./outbound.js";
import type { Db } from "./prisma/database.js";
import type { Keyring } from "./receipts/keyring.js";
import type { Mirrors } from "./remotes/mirrors.js";
import type { Vault } from "./remotes/vault.js";
import type { Repositories } from "./repos/repositories.js";
import type { ReviewDesk } from "./tasks/desk.js";
import type { Observer } from "./telemetry/observer.js";

/** What every part of the control plane is handed. */
export interface Services {
  db: Db;
  bus: Bus;
  config: ServerConfig;
  /** Named in messages that ask for a change of setting. */
  configPath: string;
  /** COUNTERSIGN_HOME. */
  home: string;
  /** It is embedded, and listens only on loopback. */
  localOnly: boolean;
  /** The hashes of the tokens in its home. */
  ownTokens: Set<string>;
  /** Reads the configuration again, as a start would. It throws if the file is wrong. */
  readConfig: () => Promise<ServerConfig>;
  repositories: Repositories;
  mirrors: Mirrors;
  vault: Vault;
  keyring: Keyring;
  outbound: Outbound;
  reviewDesk: ReviewDesk;
  /** The model calls that this process is relaying. */
  inFlight: Set<bigint>;
  log: FastifyBaseLogger;
  observers: Observer[];
  /** Aborted when the control plane begins to stop. */
  stopping: AbortSignal;
}

export type Api = FastifyInstance<
  RawServerDefault,
  RawRequestDefaultExpression,
  RawReplyDefaultExpression,
  FastifyBaseLogger,
  ZodTypeProvider
>;

/** For what needs no running server. */
export type Settings = Pick<Services, "config" | "configPath">;
