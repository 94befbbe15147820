import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { ServerConfig } from "../../proto/config.js";
import { parseBytes, readSource } from "../../proto/document.js";
import type { Pin } from "../../proto/health.js";
import { Failure } from "../../proto/status.js";
import { count, visible } from "../../proto/text.js";
import { remotePlace } from "../connect.js";
import { replaceFile } from "../files/replace.js";
import type { Options, Report } from "../output.js";
import { movePins } from "./edit-pins.js";
import { fetchPins } from "./models.js";
import { renderChecks, statusOf } from "./render.js";
import { requireRoutes } from "./routes.js";

interface BumpOptions extends Options {
  dryRun?: boolean;
}

interface Change {
  route: string;
  provider: string;
  from: string;
  to: string;
  price_from: Pin["price"];
  price_to: Pin["price"];
}

export async function bump(named: string[], options: BumpOptions): Promise<Report> {
  const { dryRun = false } = options;
  const remote = remotePlace(options);
  // With a remote server, --config names a copy of its file.
  const reply = await fetchPins(remote ? { ...options, config: undefined } : options);
  requireRoutes(
    named,
    reply.pins.map(({ route }) => route),
  );
  const pins = reply.pins.filter(({ route }) => named.length === 0 || named.includes(route));
  const unlisted = reply.listings.filter(
    ({ subject, state }) => state !== "ok" && pins.some(({ provider }) => provider === subject),
  );
  // An earlier listing may name a model that has been withdrawn since.
  const changes = pins.flatMap(({ route, provider, model, newest, price, newest_price }): Change[] =>
    newest === null || newest === model || unlisted.some(({ subject }) => subject === provider)
      ? []
      : [{ route, provider, from: model, to: newest, price_from: price, price_to: newest_price }],
  );
  const path = resolve(options.config ?? reply.config_path);
  if (changes.length > 0 && remote && options.config === undefined) {
    const next = "run countersign models bump on its host, or give --config a copy of its file to edit";
    throw refusal(changes, `The configuration is on the server at ${remote}`, next);
  }
  const written = changes.length > 0 && (await edit(path, changes, options));

  const restart = remote ? "restart the server on this file" : "restart the server with countersign stop";
  const next = `Next: ${restart}, then countersign doctor --run ${changes.map(({ route }) => route).join(" ")}`;
  const moved = `${count(changes.length, "pin")} in ${path}`;
  const message =
    changes.length === 0
      ? "No pin was moved: no listing has a newer model of its line."
      : dryRun
        ? `This would move ${moved}. Nothing was written.`
        : `${written ? "Moved" : "Already moved:"} ${moved}. The server keeps the old ones until it is restarted.\n${next}`;
  const stuck = pins.filter(({ listed, newest }) => listed === false && newest === null);
  const parts = [
    visible(changes.map(describe).join("\n")),
    visible(
      stuck
        .map(({ route, model }) => `${route}: ${model} is not listed, and has no successor. Change it by hand.`)
        .join("\n"),
    ),
    unlisted.length > 0 && renderChecks(unlisted),
    visible(message),
  ];
  const fields = { path, dry_run: dryRun, written, changes, listings: unlisted };
  return {
    document: { version: 1, status: statusOf(unlisted), message, ...fields },
    text: parts.filter(Boolean).join("\n\n"),
  };
}

/** Returns whether it wrote the file. */
async function edit(path: string, changes: Change[], { config, dryRun }: BumpOptions): Promise<boolean> {
  const bytes = config !== undefined || existsSync(path) ? (await readSource(path)).bytes : Buffer.alloc(0);
  const { routes } = parseBytes(path, bytes, ServerConfig);
  if (Object.keys(routes).length === 0) {
    const next = "write providers and routes there, as docs/configuration.md shows, with the models above";
    throw refusal(changes, `The routes are the built-in ones: ${path} has none to edit`, next);
  }
  for (const { route, provider, from, to } of changes) {
    const found = Object.hasOwn(routes, route) ? routes[route] : undefined;
    if (found?.provider === provider && (found.model === from || found.model === to)) continue;
    const next = "restart the server on that file, and run this again";
    throw refusal(changes, `routes.${route} in ${path} is not the route that the server has`, next);
  }
  const edited = movePins(path, bytes, new Map(changes.map(({ route, to }) => [route, to])));
  if (dryRun || edited.equals(bytes)) return false;
  replaceFile(path, edited);
  return true;
}

function refusal(changes: Change[], why: string, next: string): Failure {
  const message = `${why}, so this was not done:\n${changes.map(describe).join("\n")}\nNext: ${next}`;
  return new Failure("needs_context", message, { changes });
}

function describe({ route, provider, from, to, price_from, price_to }: Change): string {
  const price = !price_to
    ? `No price is known for it, so budgets refuse it until providers.${provider}.prices has one.`
    : isDeepStrictEqual(price_from, price_to)
      ? `The price stays ${describePrice(price_to)}, for a million tokens.`
      : `The price goes from ${describePrice(price_from)} to ${describePrice(price_to)}, for a million tokens.`;
  return `${route}: ${from} -> ${to}\n  ${price}`;
}

function describePrice(price: Pin["price"]): string {
  const format = new Intl.NumberFormat("en-US", { style: "currency", currency: "USD", maximumFractionDigits: 4 });
  return price ? `${format.format(price.input)} in and ${format.format(price.output)} out` : "unknown";
}
