import fs from "node:fs";
import { dirname, relative } from "node:path";
import { parse, stringify } from "yaml";
import { ServerConfig } from "../../proto/config.js";
import { PRESETS } from "../../proto/presets.js";
import { Failure } from "../../proto/status.js";
import { listSome } from "../../proto/text.js";
import { DEFAULTS, providerOf, routesOf, type Defaults } from "../config/default-routes.js";
import { homePath, variable } from "../home.js";
import { tell } from "../output.js";
import type { Manifest } from "./manifest.js";
import { isOurs, type Part } from "./parts.js";
import { namesIn, type Questions } from "./questions.js";
import { repositoryAround } from "./repositories.js";

// The server's configuration: which providers may be sent code, and where their keys are.

export interface ProviderPlan {
  parts: Part[];
  notes: string[];
  /** As the server will have it. */
  config: Pick<ServerConfig, "providers" | "routes">;
}

interface Typed {
  providers: Record<string, object | undefined>;
  routes: Record<string, { provider?: string }>;
}

const NAMES = DEFAULTS.map(({ preset }) => preset);
const HEADER =
  "# Your code may be sent to each provider that is listed here. To check them: countersign doctor --run\n";

const keyName = ({ preset }: Defaults): string => PRESETS[preset].key_env ?? "";

export function keysSet(): string[] {
  return DEFAULTS.map(keyName).filter((name) => variable(name) !== undefined);
}

export async function planProviders(
  { path, config }: { path: string; config: ServerConfig },
  flag: string[] | undefined,
  manifest: Manifest,
  questions: Questions,
): Promise<ProviderPlan> {
  const named = namesIn("--provider", flag, NAMES);
  const text = fs.existsSync(path) ? fs.readFileSync(path, "utf8") : undefined;
  if (!isOurs(manifest, path)) {
    const lacking = DEFAULTS.filter(({ preset }) => named?.includes(preset) && !(preset in config.providers));
    const advice = `init does not change ${path}. To add what you named, merge in:\n${stringify(typedFor(lacking)).trim()}`;
    return {
      parts: [{ path, kind: "configuration", value: HEADER }],
      notes: lacking.length > 0 ? [advice] : [],
      config,
    };
  }

  const earlier = text === undefined ? undefined : (parse(text) as Typed);
  const found = DEFAULTS.filter((each) => keysSet().includes(keyName(each))).map(({ preset }) => preset);
  // A key that is kept for some other tool must not receive code unasked.
  const byDefault = earlier ? Object.keys(earlier.providers) : found.slice(0, 1);
  const question = `Which providers may be sent your code? (${NAMES.join(", ")})`;
  const names = named ?? (await questions.pick(question, NAMES, byDefault));
  const chosen = DEFAULTS.filter(({ preset }) => names.includes(preset));
  const typed = typedFor(chosen, earlier);
  const planned = ServerConfig.parse(typed);
  if (chosen.length === 0 && found.length > 0) {
    const why = `With no provider listed, tasks would go to ${String(found[0])}, since its key is set. Nothing was changed.`;
    throw new Failure("needs_context", `${why}\nNext: name a provider, or unset that key`);
  }
  const exposed = Object.entries(planned.providers).find(([, { base_url }]) => /^[^/]*\/\/[^/]*@/.test(base_url));
  if (exposed && repositoryAround(path)) {
    const why = `The address of ${exposed[0]} holds a password, and ${path} is inside a repository. Nothing was changed.`;
    throw new Failure("needs_context", `${why}\nNext: give a --config outside it`);
  }

  const parts: Part[] = [];
  const notes: string[] = [];
  for (const each of chosen.filter(({ preset }) => !found.includes(preset))) {
    const file = homePath("keys", each.preset);
    const key_file = relative(dirname(path), file);
    const key = fs.existsSync(file) ? undefined : await pasteKey(each, questions);
    if (key) parts.push({ path: file, kind: "key", value: `${key}\n` });
    if (key || fs.existsSync(file)) typed.providers[each.preset] = { ...typed.providers[each.preset], key_file };
    else notes.push(`${keyName(each)} is not set. Export it where you start your agent.`);
  }
  const unused = found.filter((name) => !names.includes(name));
  if (chosen.length === 0) {
    notes.push(
      "No provider is listed. Export a key such as ANTHROPIC_API_KEY and run init again, or paste one at its prompt.",
    );
  } else if (unused.length > 0) {
    notes.push(`Not listed, though a key is set: ${listSome(unused)}. To choose: countersign init --provider NAME...`);
  }
  if (chosen.length > 0 || earlier) {
    parts.push({ path, kind: "configuration", value: chosen.length > 0 ? HEADER + stringify(typed) : undefined });
  }
  return { parts, notes, config: ServerConfig.parse(typed) };
}

/** What an earlier init wrote stays, so that a pin moves only by `models bump`. */
function typedFor(chosen: Defaults[], earlier?: Typed): Typed {
  const routes = chosen.flatMap((each) => {
    const kept = Object.entries(earlier?.routes ?? {}).filter(([, { provider }]) => provider === each.preset);
    return kept.length > 0 ? kept : routesOf(each);
  });
  return {
    providers: Object.fromEntries(
      chosen.map((each) => [each.preset, earlier?.providers[each.preset] ?? providerOf(each)]),
    ),
    routes: Object.fromEntries(routes),
  };
}

async function pasteKey(provider: Defaults, questions: Questions): Promise<string | undefined> {
  if (!questions.asking) return undefined;
  const repository = repositoryAround(homePath("keys"));
  if (repository) {
    tell(`No key can be pasted, since ${homePath()} is inside the repository at ${repository}.`);
    return undefined;
  }
  for (;;) {
    const question = `Paste the key for ${provider.preset}, which is not shown, or press Enter to use ${keyName(provider)}:`;
    const key = await questions.line(question, { hidden: true });
    if (/^[!-~]*$/.test(key) && !/["']|_KEY=/.test(key)) return key;
    tell("That is not a key. Paste it alone, with no name, quotes or spaces.");
  }
}
