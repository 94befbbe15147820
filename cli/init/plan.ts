import { existsSync } from "node:fs";
import { devNull } from "node:os";
import { resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { quote } from "shlex";
import { findCheckoutIfAny } from "../../git/checkout.js";
import { POLICY_FILE } from "../../proto/policy.js";
import { Failure } from "../../proto/status.js";
import { loadConfig, type LoadedConfig } from "../config.js";
import { DEFAULT_KEYS, DEFAULT_URLS } from "../config/default-routes.js";
import { remotePlace } from "../connect.js";
import { variable } from "../home.js";
import { chosenContext } from "../login/contexts.js";
import { tell, type Options } from "../output.js";
import { CALLERS, CLAUDE_CODE, hookPart, hookPath, isInstalled, ownCommand, type Launch } from "./callers.js";
import type { Manifest } from "./manifest.js";
import { recordOf, type Part } from "./parts.js";
import { planPolicy } from "./policy.js";
import { keysSet, planProviders } from "./providers.js";
import { namesIn, type Questions } from "./questions.js";
import { isCommitted } from "./repositories.js";
import { detectStacks } from "./stack.js";

export interface InitOptions extends Options {
  yes?: boolean;
  dryRun?: boolean;
  remove?: boolean;
  agent?: string[];
  provider?: string[];
  gate?: string[];
  hook?: boolean;
}

export interface Plan {
  parts: Part[];
  notes: string[];
  /** Absent for a removal. */
  setup?: Setup;
}

export interface Setup {
  detected: { agents: string[]; keys: string[]; stacks: string[] };
  agents: string[];
  /** Where code may be sent. */
  providers: { name: string; host: string; routes: string[] }[];
  gates?: string[];
  smoke: string;
}

const SECRETS = ["TOKEN", "SECRET_KEY", "DATABASE_URL", "NATS_URL"].map((name) => `COUNTERSIGN_${name}`);
/** Not secrets, but named like them. */
const CERTIFICATES = ["DOCKER_CERT_PATH", "NODE_EXTRA_CA_CERTS"];
const VARIABLES = [
  "COUNTERSIGN_HOME",
  "COUNTERSIGN_URL",
  "COUNTERSIGN_CONTEXT",
  "DOCKER_CONFIG",
  "DOCKER_CONTEXT",
  "DOCKER_HOST",
  "DOCKER_TLS_VERIFY",
  "XDG_CONFIG_HOME",
];
const NPMRC = ["npm_config_userconfig", "NPM_CONFIG_USERCONFIG"];

export async function planSetup(options: InitOptions, manifest: Manifest, questions: Questions): Promise<Plan> {
  const known = CALLERS.map(({ name }) => name);
  const named = namesIn("--agent", options.agent, known);
  const [checkout, loaded] = [await findCheckoutIfAny(process.cwd()), await loadIfThere(options.config)];
  const stacks = checkout ? detectStacks(checkout.root) : [];
  const detected = {
    agents: CALLERS.filter(isInstalled).map(({ name }) => name),
    keys: keysSet(),
    stacks: stacks.map(({ name }) => name),
  };
  if (!options.json) {
    const found = Object.entries(detected).map(([what, names]) => `${what}: ${names.join(", ") || "none"}`);
    tell(`Found ${found.join("; ")}.`);
  }

  const team = remotePlace(options);
  if (team && options.provider) {
    throw new Failure("needs_context", `The server at ${team} has its own providers, so leave out --provider.`);
  }
  const server = team ? undefined : await planProviders(loaded, options.provider, manifest, questions);
  const policy = checkout && (await planPolicy({ root: checkout.root, stacks }, options.gate, manifest, questions));
  const launch = launchOf(loaded, options);
  // The other two share their skill, so it does not say which of them was chosen.
  const earlier = CALLERS.filter((caller) =>
    caller
      .parts(launch)
      .some(({ kind, path }) => (kind !== "skill" || caller === CLAUDE_CODE) && recordOf(manifest, path)),
  );
  const byDefault = earlier.length > 0 ? earlier.map(({ name }) => name) : detected.agents;
  const agents = named ?? (await questions.pick("Which agents will you delegate from?", known, byDefault));
  const hook = await wantsHook(options.hook, agents, manifest, questions);
  const callers = await planCallers(agents, hook, launch);

  const routes = Object.entries(server?.config.routes ?? {});
  const providers = Object.entries(server?.config.providers ?? {}).map(([name, { base_url }]) => ({
    name,
    host: new URL(base_url).host,
    routes: routes.filter(([, { provider }]) => provider === name).map(([route]) => route),
  }));
  const worker = routes.find(([, { agent, provider }]) => agent && provider)?.[0];
  const smoke = `countersign doctor${options.config === undefined ? "" : ` --config ${quote(loaded.path)}`}${worker ? ` --run ${worker}` : ""}`;

  const parts = [...(server?.parts ?? []), ...(policy?.parts ?? []), ...callers.parts];
  return {
    // Codex and Gemini CLI read the same skill.
    parts: [...new Map(parts.map((part) => [part.path, part])).values()],
    notes: [
      ...(server?.notes ?? [teamNote(options)]),
      ...(policy?.notes ?? [`This is no git repository. Run init in each of yours too, for its ${POLICY_FILE}.`]),
      ...callers.notes,
    ],
    setup: { detected, agents, providers, gates: policy?.gates, smoke },
  };
}

export async function planRemoval({ parts }: Manifest): Promise<Plan> {
  const plan: Plan = { parts: [], notes: [] };
  for (const { path, kind } of parts) {
    if (kind === "policy" && (await isCommitted(path))) {
      plan.notes.push(`${path} stays, since it is committed and binds others too. To delete it, use git rm.`);
    } else plan.parts.push({ path, kind, value: undefined });
  }
  return plan;
}

/** Elsewhere --config must name a file that exists. */
async function loadIfThere(flag: string | undefined): Promise<LoadedConfig> {
  if (flag === undefined || existsSync(flag)) return loadConfig(flag);
  return { ...(await loadConfig(devNull)), path: resolve(flag) };
}

/** Undefined to leave Claude Code's settings alone. */
async function wantsHook(
  flag: boolean | undefined,
  agents: string[],
  manifest: Manifest,
  questions: Questions,
): Promise<boolean | undefined> {
  if (flag === undefined && !agents.includes(CLAUDE_CODE.name)) return undefined;
  const present = recordOf(manifest, hookPath()) !== undefined;
  const question = "In Claude Code, answer a prompt such as @haiku QUESTION without the main model?";
  const wanted = flag ?? (await questions.confirm(question, present));
  return wanted || present ? wanted : undefined;
}

async function planCallers(agents: string[], hook: boolean | undefined, launch: Launch): Promise<Plan> {
  const partsFor = (how: Launch): Part[] => [
    ...CALLERS.filter(({ name }) => agents.includes(name)).flatMap((caller) => caller.parts(how)),
    ...(hook === undefined ? [] : [hook ? hookPart(how) : { ...hookPart(how), value: undefined }]),
  ];
  const [parts, portable] = [partsFor(launch), partsFor({ ...launch, argv: ["countersign"] })];
  const notes: string[] = [];
  if (agents.length === 0) {
    notes.push("No agent is set up. Use countersign run, or name one: countersign init --agent claude-code");
  } else if (launch.argv[0] !== "countersign") {
    notes.push("This countersign is not on PATH, so agents start it by its full path. If you move it, run init again.");
  }
  for (const [index, part] of portable.entries()) {
    if (isDeepStrictEqual(part, parts[index]) || !(await isCommitted(part.path))) continue;
    parts[index] = part;
    notes.push(
      `${part.path} is committed, so it gets no path of yours. It needs countersign on PATH, and takes no --config or --server.`,
    );
  }
  return { parts, notes };
}

/** A server that an agent's `countersign mcp` starts must see all that one started from the shell would. */
function launchOf({ path, keys, variables }: LoadedConfig, { config, server }: Options): Launch {
  const distinct = (...lists: string[][]): string[] => [...new Set(lists.flat())].sort();
  return {
    argv: [
      ...ownCommand(),
      ...(config === undefined ? [] : ["--config", path]),
      ...(server === undefined ? [] : ["--server", server]),
    ],
    secrets: distinct(SECRETS, CERTIFICATES, DEFAULT_KEYS, keys),
    variables: distinct(VARIABLES, NPMRC, DEFAULT_URLS, variables),
  };
}

function teamNote(options: Options): string {
  const context = chosenContext(options);
  if (context) {
    const pin = ` Agents use whichever context is in use when they start; to keep them to this one, add --server ${context.name}.`;
    return `Code goes to the server at ${context.url}, which chooses the providers.${options.server === undefined ? pin : ""}`;
  }
  const token = variable("COUNTERSIGN_TOKEN") === undefined ? ", which is not set," : "";
  return `Code goes to the server at COUNTERSIGN_URL, which chooses the providers. Export that and COUNTERSIGN_TOKEN${token} where you start your agent.`;
}
