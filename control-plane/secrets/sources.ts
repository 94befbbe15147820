import { readFileSync } from "node:fs";
import { unescape } from "node:querystring";
import { NATS_VARIABLE } from "../../proto/bus/nats-access.js";
import { besideConfig } from "../config-path.js";
import { KEY_VARIABLE } from "../remotes/vault.js";
import type { Services, Settings } from "../services.js";
import { remember } from "./known.js";

const SOURCE = /(?:key|token|secret)_(env|file)$/;

/** For each database, a digest of the forge tokens that were last read from it. */
const digests = new WeakMap<object, string | null>();

/** Reads every source again, since a file can be rotated, and another replica can store a forge token. */
export async function learnSecrets(services: Services): Promise<void> {
  learnSettings(services);
  const { db, vault } = services;
  const [{ digest } = { digest: null }] = await db.$queryRaw<{ digest: string | null }[]>`
    SELECT encode(sha256(convert_to(string_agg(credential, '' ORDER BY id), 'UTF8')), 'hex') AS digest FROM remote`;
  if (digest === digests.get(db)) return;
  for (const { credential, url } of await db.remote.findMany({ select: { credential: true, url: true } })) {
    if (credential !== null) remember(vault.open(credential, url)?.token);
  }
  digests.set(db, digest);
}

/** Those of the configuration and the environment. */
export function learnSettings({ config, configPath }: Settings): void {
  const { providers, setup, triggers, webhooks, oidc, network } = config;
  const { env } = process;
  const holders = [providers, setup.registries, triggers, webhooks].flatMap((each) => Object.values<object>(each));
  for (const [key, name] of [...holders, oidc ?? {}].flatMap((holder) => Object.entries<unknown>({ ...holder }))) {
    const kind = SOURCE.exec(key)?.[1];
    if (!kind || typeof name !== "string") continue;
    const text = (kind === "env" ? env[name] : readIfPresent(besideConfig(configPath, name)))?.trim() ?? "";
    // While a webhook's secret is being changed there are two.
    remember(...(key.startsWith("secret_") ? text.split(/\s+/) : [text]));
  }
  for (const { authorization } of Object.values(setup.registries)) {
    const [scheme, value = ""] = authorization?.value.split(" ") ?? [];
    remember(value, scheme === "Basic" ? Buffer.from(value, "base64").toString().replace(/^.*?:/, "") : undefined);
  }
  learnPasswords([network.proxy, ...Object.values(providers).map(({ base_url }) => base_url)].map(parse));
  learnVariables();
}

/** Those that are known before any configuration is read. A runner has no others. */
export function learnVariables(): void {
  const { env } = process;
  remember(...(env[KEY_VARIABLE] ?? "").split(",").map((key) => key.trim()), env.PGPASSWORD);
  const [database, nats] = [env.COUNTERSIGN_DATABASE_URL, env[NATS_VARIABLE]].map(parse);
  learnPasswords([
    database,
    nats,
    ...[env.OTEL_EXPORTER_OTLP_ENDPOINT, env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT].map(parse),
  ]);
  // With no password, what stands in a NATS user's place is a token.
  if (nats && !nats.password) remember(nats.username, unescape(nats.username));
  remember(database?.searchParams.get("password") ?? undefined);
}

function learnPasswords(urls: (URL | null | undefined)[]): void {
  for (const url of urls) if (url) remember(url.password, unescape(url.password));
}

/** Only the credentials matter, and a PostgreSQL URL may have no host. */
function parse(address = ""): URL | null {
  return URL.parse((address.includes("://") ? address : `nats://${address}`).trim().replace("@/", "@host/"));
}

/** Whatever needs the secret says that its file is missing. */
function readIfPresent(file: string): string | undefined {
  try {
    return readFileSync(file, "utf8");
  } catch {
    return undefined;
  }
}
