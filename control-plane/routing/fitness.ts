import type { Route } from "../../proto/route.js";
import type { TaskClass } from "../../proto/routing.js";
import { Failure } from "../../proto/status.js";
import { isPriced, unpriced } from "../gateway/prices.js";
import { protocolOf } from "../gateway/protocols/choose.js";
import { findProvider } from "../gateway/providers.js";
import type { Settings } from "../services.js";

export interface Needs {
  class: TaskClass;
  /** Why the task is private, if it is. */
  private?: string;
  budgeted: boolean;
  /** The types of its attachments that are not text. */
  media?: string[];
}

/** Why a route may not serve a task in any role, even if it is named. A command with no model sends nothing anywhere. */
export function unfitness(
  settings: Settings,
  route: Pick<Route, "provider" | "model">,
  needs: Needs,
): Failure | undefined {
  const { config, configPath } = settings;
  const { provider: name, model } = route;
  if (name === undefined || model === undefined) return undefined;
  const unfit = (why: string, next: string): Failure => new Failure("needs_context", `${why}.\nNext: ${next}`);
  if (needs.private !== undefined && !config.providers[name]?.cleared_for_private) {
    return unfit(
      `The provider "${name}" is not cleared for private work, and ${needs.private}`,
      `use a route whose provider has cleared_for_private: true in ${configPath}`,
    );
  }
  if (config.providers[name]?.free_tier && needs.class !== "long_read") {
    return unfit(
      `The provider "${name}" is on a free tier, which is only for extracting and summarising`,
      "use another route, or if the task is such work give it --class long_read",
    );
  }
  try {
    const provider = findProvider(settings, name);
    const type = needs.media?.find((each) => !protocolOf(provider).takes.test(each));
    if (type) {
      return unfit(`The provider "${name}" takes no ${type} attachment`, "convert it, or use a route to Gemini");
    }
    const priced = isPriced(provider, model);
    if (priced || !needs.budgeted) return undefined;
    return unfit(`No price is known for ${model}, so a budget cannot be held`, unpriced(name, model, configPath));
  } catch (error) {
    if (error instanceof Failure) return error;
    throw error;
  }
}
