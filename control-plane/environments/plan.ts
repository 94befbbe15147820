import { posix } from "node:path";
import { LOCAL_PREFIX, type Environment, type SetupStep } from "../../proto/environment.js";
import { toArgv, type Gate } from "../../proto/gate.js";
import { POLICY_FILE, type Policy } from "../../proto/policy.js";
import { Files } from "./files.js";
import { planImage } from "./image.js";
import { otherInputs, InputTree, type Store } from "./inputs.js";
import type { Project } from "./installers/project.js";
import { commandLine, DETECTED_BY, detectProjects } from "./projects.js";
import { planServices } from "./services.js";

/** Set-up is not root, so whatever it would install for the whole system goes to the worker's home. */
const AS_THE_WORKER = { npm_config_prefix: LOCAL_PREFIX, PIP_BREAK_SYSTEM_PACKAGES: "1" };

/** The environment for the tree `trees.source`, if it needs or could come to need one, and what to tell the caller. */
export async function planEnvironment(
  store: Store,
  trees: { source: string; policy: string },
  policy: Policy,
  gates: Gate[],
): Promise<{ environment?: Environment; notes: string[] }> {
  const { setup } = policy;
  const files = new Files(store.objects, trees.source);
  const found = await detectProjects(files, setup, gates);
  const notes = setup?.run ? [] : [...found.flatMap(describe), ...(await undetected(files, found))];
  const projects = found.filter(({ unlocked }) => setup?.run ?? !unlocked);
  if (projects.length === 0 && !setup && !policy.image && !policy.services) return { notes };

  const others = await otherInputs(files, setup, projects);
  const locks = projects.flatMap((project) => project.locks);
  const inputs = new InputTree(store);
  await inputs.copy(files, [...(await files.match(others)), ...locks]);
  for (const { manifests } of projects) await inputs.write(manifests);
  for (const pattern of setup?.inputs ?? []) {
    if ((await files.match([pattern])).length === 0) {
      notes.push(`${POLICY_FILE}: no file matches the input ${pattern}.`);
    }
  }

  const custom = policy.image && (await planImage(store, new Files(store.objects, trees.policy), policy.image));
  const { services, env: serviceEnv } = planServices(policy.services);
  const merged = (key: "env" | "offline_env"): Record<string, string> =>
    Object.fromEntries(projects.flatMap((project) => Object.entries(project[key] ?? {})));
  const watched = projects.flatMap(({ cwd, manifests }) => [
    ...manifests.keys(),
    ...DETECTED_BY.map((name) => posix.join(cwd, name)),
  ]);
  const environment: Environment = {
    version: 1,
    image: custom?.image,
    inputs: await inputs.save(),
    steps: stepsOf(projects, policy, gates),
    env: { ...AS_THE_WORKER, ...merged("env"), ...setup?.env },
    offline_env: { ...merged("offline_env"), ...serviceEnv },
    path: {
      before: [...projects.flatMap(({ path }) => path?.before ?? []), `${LOCAL_PREFIX}/bin`],
      after: projects.flatMap(({ path }) => path?.after ?? []),
    },
    services,
    origin: {
      tree: trees.source,
      folders: [...new Set(projects.map(({ cwd }) => cwd))],
      watched: [...new Set([...watched, ...locks, ...others, ...(custom?.watched ?? [])])],
      candidates: projects.flatMap(({ candidates }) => candidates),
    },
  };
  return { environment, notes };
}

function describe({ installer, found, install: [command], unlocked }: Project): string[] {
  return unlocked ? [unlocked] : command ? [`Detected ${installer} from ${found}. Set-up: ${command}`] : [];
}

/** The toolchain of each file that declares dependencies but is no ground for a detected set-up. */
const UNDETECTED = {
  "pyproject.toml": "python3",
  "setup.py": "python3",
  Pipfile: "python3",
  "Cargo.toml": "cargo",
  Gemfile: "ruby",
  "composer.json": "php",
  "pom.xml": "java",
  "build.gradle": "java",
  "build.gradle.kts": "java",
};

async function undetected(files: Files, projects: Project[]): Promise<string[]> {
  const names: string[] = [];
  for (const [name, toolchain] of Object.entries(UNDETECTED)) {
    if (!projects.some((project) => project.toolchain === toolchain) && (await files.file(name))) names.push(name);
  }
  return names.length > 0
    ? [`Nothing is installed from ${names.join(" or ")}. For that, commit a setup in ${POLICY_FILE}.`]
    : [];
}

function stepsOf(projects: Project[], { setup }: Policy, gates: Gate[]): SetupStep[] {
  const commands = (setup?.run ?? gates).map(commandLine).join("\n");
  const detected = projects.flatMap((project) => {
    const required = project.usedBy.test(commands);
    // The repository's own commands still get the installer that they call.
    const lines = setup?.run ? (required ? project.tools : []) : [...project.tools, ...project.install];
    return toSteps(project, lines, required);
  });
  return [...detected, ...(setup?.run ?? [])];
}

export function toSteps({ cwd, toolchain, found }: Project, lines: string[], required: boolean): SetupStep[] {
  return lines.map((line) => ({ argv: toArgv(line), cwd, needs: { program: toolchain, for: found, required } }));
}
