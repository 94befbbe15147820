import { Topic, type Check, type Pin } from "../../proto/health.js";
import type { ProviderConfig } from "../../proto/provider.js";
import { NO_TOKENS } from "../../proto/usage.js";
import { priceOf, unpriced } from "../gateway/prices.js";
import { identify } from "../routing/catalogue.js";
import { cannotWork } from "../routing/workers.js";
import type { Settings } from "../services.js";
import { isListed, isMismatch, isMoving, newestOf } from "./lineage.js";
import { readListings, type Listing, type Store } from "./listings.js";

/** Too few for any vendor's long-context price. */
const SAMPLE_TOKENS = 10_000;
const RECENT_MS = 30 * 24 * 3600 * 1000;

/** What the database knows of pins: listings by provider, and the model that last answered by route. */
export interface Seen {
  listings: Map<string, Listing>;
  answers: Map<string, string>;
}

export async function readSeen(store: Store): Promise<Seen> {
  const answers = new Map<string, string>();
  const startedAt = { gte: new Date(Date.now() - RECENT_MS) };
  for (const [name, { provider, model }] of Object.entries(store.config.routes)) {
    if (model === undefined) continue;
    const call = await store.db.modelCall.findFirst({
      where: { provider, requestedModel: model, answeringModel: { not: null }, startedAt },
      select: { answeringModel: true },
      orderBy: { startedAt: "desc" },
    });
    if (call?.answeringModel) answers.set(name, call.answeringModel);
  }
  return { listings: await readListings(store), answers };
}

export function pinsOf({ config, configPath }: Settings, { listings, answers }: Seen): Pin[] {
  return Object.entries(config.routes).flatMap(([route, { provider = "", model }]) => {
    const where = config.providers[provider];
    if (!where || model === undefined) return [];
    const { models: names, listed_at = "" } = listings.get(provider) ?? {};
    const listed = names ? isListed(model, names) : null;
    const newest = (names && newestOf(model, names)) ?? null;
    const answered_by = answers.get(route) ?? null;
    const newer = newest !== null && newest !== model;
    const listing = `the listing of "${provider}" (${listed_at.slice(0, 10)})`;
    const move = newer ? `countersign models bump ${route}` : `change routes.${route}.model in ${configPath}`;

    const drift: Pin["drift"] = [];
    if (listed === false) drift.push({ kind: "unlisted", message: `${model} is not in ${listing}.`, fix: move });
    if (newer) drift.push({ kind: "newer", message: `${newest} is newer than ${model}.`, fix: move });
    if (answered_by !== null && isMismatch(model, answered_by, config.models)) {
      drift.push({ kind: "mismatch", ...describeMismatch(provider, model, answered_by) });
    }
    const prices = { price: listPrice(where, model), newest_price: newest === null ? null : listPrice(where, newest) };
    return [{ route, provider, model, listed, newest: listed || newer ? newest : null, ...prices, answered_by, drift }];
  });
}

export function describeMismatch(provider: string, model: string, answered: string): { message: string; fix: string } {
  return {
    message: `${answered} answered in place of ${model}.`,
    fix: `turn off aliases and fall-backs at providers.${provider}.base_url, or pin the model that answers`,
  };
}

function listPrice(provider: ProviderConfig, model: string): Pin["price"] {
  const input = priceOf(provider, model, { ...NO_TOKENS, input: SAMPLE_TOKENS });
  const output = priceOf(provider, model, { ...NO_TOKENS, output: SAMPLE_TOKENS });
  return input === null || output === null ? null : { input: input / SAMPLE_TOKENS, output: output / SAMPLE_TOKENS };
}

export function checkPins(settings: Settings, seen: Seen): Check[] {
  const { config, configPath } = settings;
  return pinsOf(settings, seen).flatMap(({ route: name, provider, model, price, listed, drift }) => {
    const topic = new Topic("pin", name);
    const route = config.routes[name];
    const faults: Check[] = [];
    const misfit = route?.agent && cannotWork(settings, { name, ...route });
    if (misfit) faults.push(topic.from(misfit, `change routes.${name}.agent or routes.${name}.provider`));
    if (isMoving(model, config.models)) {
      const message = `${model} is an alias, which its provider can move to another model.`;
      faults.push(topic.warning(message, `give routes.${name}.model a model's full name; doctor --run shows it`));
    } else if (!identify(model, config.models)) {
      const message = `The catalogue does not know ${model}, so in Max its replies must name a model that it does.`;
      faults.push(
        topic.warning(message, `add models: { ${JSON.stringify(model)}: { family: MAKER } } to ${configPath}`),
      );
    }
    if (!price) {
      const [message, fix] = [`No price is known for ${model}`, unpriced(provider, model, configPath)];
      faults.push(
        config.budgets.length > 0
          ? topic.failed("needs_context", `${message}, so it is refused wherever a budget holds.`, fix)
          : topic.warning(`${message}, so its cost is unknown, and --budget refuses it.`, fix),
      );
    }
    faults.push(...drift.map(({ message, fix }) => topic.warning(message, fix)));
    return faults.length > 0
      ? faults
      : [topic.ok(`${model} is known${listed ? ", priced and listed" : " and priced"}.`)];
  });
}
