import * as z from "zod";
import { clip } from "../../../proto/text.js";

// What a request may hold. A field that no rule names is passed on, since vendors add fields all the time.

export interface Findings {
  efforts: string[];
  /** Tokens that the provider may count beyond the request's bytes. */
  hiddenTokens: number;
  longCache: boolean;
}

export interface Allowed {
  model: string;
  /** A dearer tier that the configuration has priced. */
  tier?: string;
}

/** The client's own data, such as a tool's arguments, on which the provider does not act. */
export const DATA = Symbol("data");

/** Returns why the request is refused, if it is. It is given each member of a list in turn. */
export type Rule = (value: unknown, at: { key: string; found: Findings; allowed: Allowed }) => string | undefined;

/** By `key` or `parent.key`. The request itself is `$`. */
export type Rules = ReadonlyMap<string, Rule | typeof DATA>;

/** Google reads snake_case as camelCase, and servers written in Go ignore case. */
const fold = (key: string): string => key.toUpperCase().replaceAll("_", "");

export function rulesOf(table: Record<string, Rule | typeof DATA>): Rules {
  return new Map(Object.entries({ ...COMMON, ...table }).map(([name, rule]) => [fold(name), rule]));
}

/** Walks the whole request, and returns the first reason to refuse it. */
export function applyRules(request: object, rules: Rules, allowed: Allowed): Findings | string {
  const found: Findings = { efforts: [], hiddenTokens: 0, longCache: false };
  const pending: [parent: string, value: object][] = [["$", request]];
  for (let next = pending.pop(); next; next = pending.pop()) {
    const [parent, object] = next;
    const seen = new Set<string>();
    for (const [key, value] of Object.entries(object) as [string, unknown][]) {
      const name = fold(key);
      if (seen.has(name)) return `the request spells ${shown(key)} in two ways`;
      seen.add(name);
      const rule = rules.get(`${parent}.${name}`) ?? rules.get(name);
      if (rule === DATA || value === null) continue;
      const check = rule ?? (/UR[LI]S?$/.test(name) ? inline : undefined);
      // An empty list still says that the field is wanted.
      for (const member of Array.isArray(value) && value.length > 0 ? (value as unknown[]) : [value]) {
        if (member !== value && Array.isArray(member)) return `${shown(key)} holds a list within a list`;
        const refusal = check?.(member, { key, found, allowed });
        if (refusal) return refusal;
        if (isObject(member)) pending.push([name, member]);
      }
    }
  }
  return found;
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export const shown = (value: unknown): string => clip(typeof value === "string" ? value : JSON.stringify(value), 100);

/** Refuses a field, unless it has one of these values. */
function only(values: unknown[], why: string): Rule {
  return (value, { key }) => (values.includes(value) ? undefined : `${shown(key)} ${why}`);
}

export const outward = only([false], "would make the provider reach out");
export const stored = only([], "would use what the provider has stored, which cannot be inspected or reserved for");
export const unreserved = only([false], "would run up a cost that cannot be reserved");
export const single = only([1], "may ask for only one answer");
export const textOnly = only(["text", "TEXT"], "may ask for only text");
const fallback = only([], "would let another model answer");

/** An image of a few bytes can count as thousands of tokens. */
const TOKENS = { attachment: 5000, tool: 1000 };

export const attachment: Rule = (_, { found }) => void (found.hiddenTokens += TOKENS.attachment);

export const inline: Rule = (value, at) => {
  if (typeof value !== "string") return undefined;
  return value.startsWith("data:")
    ? attachment(value, at)
    : `${shown(at.key)} is not inline, so the provider would fetch it`;
};

/** `isClients` knows the tools that the client runs. Any other runs at the provider, and may reach the internet. */
export function tools(isClients: (tool: Record<string, unknown>) => boolean): Rule {
  return (tool, { found }) => {
    if (!isObject(tool)) return Array.isArray(tool) ? undefined : `the tool ${shown(tool)} would run at the provider`;
    // The provider adds instructions of its own on how to call tools.
    found.hiddenTokens = Math.max(found.hiddenTokens, TOKENS.tool);
    return isClients(tool) ? undefined : `the tool ${shown(tool.type ?? Object.keys(tool))} would run at the provider`;
  };
}

export const effort: Rule = (value, { found }) => void found.efforts.push(shown(value).toLowerCase());

const STANDARD_TIERS = ["auto", "default", "flex", "standard", "standard_only", "global", "unspecified"];

export const tier: Rule = (value, { key, allowed }) =>
  STANDARD_TIERS.includes(shown(value).toLowerCase()) || value === allowed.tier
    ? undefined
    : `${shown(key)}: ${shown(value)} costs more than the model's price. Give its price, with tier, under the provider's prices`;

export const sameModel: Rule = (value, { allowed }) =>
  value === allowed.model ? undefined : `this route may call only ${allowed.model}, not ${shown(value)}`;

export const OutputLimit = z.int().positive().max(10_000_000);

/** Routing gateways take their own fields in every protocol. */
const COMMON: Record<string, Rule | typeof DATA> = {
  model: sameModel,
  "$.models": fallback,
  "$.fallbacks": fallback,
  "$.context_window_fallbacks": fallback,
  "$.content_policy_fallbacks": fallback,
  "$.route": fallback,
  "$.provider": only([], "would choose who serves the call, and at what price"),
  "$.preset": stored,
  "$.plugins": outward,
  "$.mcp_servers": outward,
  "$.web_search_options": outward,
  "$.search_parameters": outward,
  "$.api_base": outward,
  "$.extra_body": only([], "cannot be inspected"),
  "$.service_tier": tier,
  "$.reasoning_effort": effort,
  "$.metadata": DATA,
  effort,
  file_id: stored,
  ttl: (value, { found }) => void (found.longCache ||= value === "1h"),
};
