import { heightOf } from "../../proto/route.js";
import { Failure } from "../../proto/status.js";
import { NO_TOKENS, type Tokens } from "../../proto/usage.js";
import { priceOf } from "../gateway/prices.js";
import type { Settings } from "../services.js";

/** The model that the work might have gone to instead. */
export interface Strong {
  route: string;
  model: string;
  /** In micro-dollars. */
  price: (tokens: Tokens) => number | null;
}

const SAMPLE = { ...NO_TOKENS, input: 10_000, output: 1000 };

/** The route that is named, or else the dearest on the highest rung. */
export function findStrong({ config, configPath }: Settings, named?: string): Strong | undefined {
  const routes = Object.entries(config.routes).flatMap(([route, { provider = "", model, rung }]) => {
    const where = config.providers[provider];
    return where && model ? [{ route, model, rung, price: (tokens: Tokens) => priceOf(where, model, tokens) }] : [];
  });
  if (named === undefined) {
    return routes.sort((a, b) => heightOf(b) - heightOf(a) || (b.price(SAMPLE) ?? -1) - (a.price(SAMPLE) ?? -1))[0];
  }
  const found = routes.find(({ route }) => route === named);
  if (found) return found;
  const known = routes.map(({ route }) => route).join(", ");
  throw new Failure(
    "needs_context",
    `No route "${named}" with a model is in ${configPath}.\nNext: ${known ? `give --strong one of ${known}` : "leave out --strong"}`,
  );
}
