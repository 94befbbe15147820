import { UNTRIED_INPUT, type DeltaSummary, type Finding } from "../../proto/delta.js";
import type { Environment, Update } from "../../proto/environment.js";
import type { Policy } from "../../proto/policy.js";
import { messageOf } from "../../proto/status.js";
import { clip } from "../../proto/text.js";
import { pathMatcher } from "../../proto/path-matcher.js";
import { Files } from "./files.js";
import { InputTree, type Store } from "./inputs.js";
import type { Project } from "./installers/project.js";
import { toSteps } from "./plan.js";
import { findProjects } from "./projects.js";

export interface Proposal {
  /** The views of the snapshot and of the delta's result. */
  snapshot: string;
  result: string;
  changed: string[];
  /** The update of the delta that this one follows. */
  earlier?: Update;
  /** True when set-up wrote this delta's lock files. */
  locked: boolean;
}

export interface Assessment extends Pick<DeltaSummary, "update" | "update_problem" | "findings"> {
  /** Lock files that change because of set-up, and so need not be in scope. */
  regenerated: string[];
}

export const NO_UPDATE: Assessment = { findings: [], regenerated: [] };

export function touchesInputs({ origin }: Environment, changed: string[]): boolean {
  return changed.some(pathMatcher([...origin.watched, ...origin.candidates], { broad: false }));
}

/** One project's part of an update. */
interface Part {
  project: Project;
  manifests: Map<string, string>;
  commands: string[];
  /** The manifests whose dependencies this delta changed, and not one below it in a stack. */
  edited: string[];
  /** The lock files that hold nothing of the worker's. */
  written: string[];
}

const REASONS = {
  written: "was written by set-up, not by the worker",
  edited: "changes dependencies, so the gates ran in an environment of its own, with no new install script run",
};

/** What a delta's changes to set-up's input files call for. Of those changes, set-up sees only dependencies. */
export async function assessUpdate(
  store: Store,
  environment: Environment,
  { setup }: Policy,
  proposal: Proposal,
): Promise<Assessment> {
  const { earlier } = proposal;
  const changed = new Set(proposal.changed);
  const filesOf = (tree: string): Files => new Files(store.objects, tree);
  const projectsIn = (tree: string): Promise<Project[]> =>
    findProjects(filesOf(tree), setup, environment.origin.folders);
  const reviewed = await projectsIn(environment.origin.tree);
  // They differ only in a stack.
  const before = proposal.snapshot === environment.origin.tree ? reviewed : await projectsIn(proposal.snapshot);

  let after: Project[];
  let parts: Part[];
  try {
    after = await projectsIn(proposal.result);
    for (const project of reviewed) await requireLocks(project, filesOf(proposal.result), changed);
    parts = inSafeOrder(reviewed.flatMap((project) => partOf(project, before, after, changed) ?? []));
  } catch (error) {
    return { findings: [], regenerated: earlier?.regenerated ?? [], update_problem: clip(messageOf(error), 1000) };
  }
  const isInput = pathMatcher(environment.origin.watched, { broad: false });
  const touched = [...changed].filter((path) => after.some(({ manifests }) => manifests.has(path)) || isInput(path));
  const reasons = new Map([
    ...parts.flatMap(({ written }) => written.map((path) => [path, REASONS.written] as const)),
    ...parts.flatMap(({ edited }) => edited.map((path) => [path, REASONS.edited] as const)),
  ]);
  const findings = touched.map((file): Finding => {
    return { kind: "setup_input", severity: "flag", file, line: null, reason: reasons.get(file) ?? UNTRIED_INPUT };
  });
  const regenerated = parts.flatMap(({ edited, written }) =>
    written.filter((path) => edited.length > 0 || earlier?.regenerated.includes(path)),
  );
  const locks = parts.flatMap(({ project }) => project.locks);
  const own = parts.some(({ edited }) => edited.length > 0) || locks.some((path) => changed.has(path));
  if (!own) return { findings, regenerated };

  const inputsWithLocksOf = async (tree: string): Promise<string> => {
    const inputs = new InputTree(store, environment.inputs);
    for (const { project } of parts) for (const path of project.manifests.keys()) await inputs.remove(path);
    await inputs.copy(filesOf(tree), locks);
    for (const { manifests } of parts) await inputs.write(manifests);
    return inputs.save();
  };
  const sealed = await inputsWithLocksOf(proposal.result);
  const locked = proposal.locked || (earlier?.locked === true && earlier.inputs === sealed);
  // A worker has no registry, so a lock file from its hand could only be a guess, or point somewhere else.
  const inputs = locked ? sealed : await inputsWithLocksOf(proposal.snapshot);
  const steps = parts.flatMap(({ project, commands }) => toSteps(project, commands, true));
  return { findings, regenerated, update: { inputs, steps, locks, regenerated, locked } };
}

/** With its lock file gone, a changed manifest would be installed by nothing, and the gates would never try it. */
async function requireLocks({ manifests, locks }: Project, result: Files, changed: Set<string>): Promise<void> {
  let edited = false;
  for (const path of manifests.keys()) edited ||= changed.has(path) && (await result.file(path)) !== undefined;
  for (const lock of edited ? locks : []) {
    if (changed.has(lock) && !(await result.file(lock))) {
      throw new Error(`${lock} is deleted. Put it back as it was; set-up brings it up to date.`);
    }
  }
}

function partOf(project: Project, before: Project[], after: Project[], changed: Set<string>): Part | undefined {
  const same = (other: Project): boolean => other.cwd === project.cwd && other.installer === project.installer;
  const [from = project, to] = [before.find(same), after.find(same)];
  // A delta that takes the installer or its lock file away leaves nothing to update.
  if (!to || (to.unlocked && project.install.length > 0)) return undefined;
  const manifests = accept(project, to);
  const edited = differing(accept(project, from), manifests);
  const lockEdited = project.locks.some((path) => changed.has(path));
  if (edited.length === 0 && !lockEdited && differing(project.manifests, manifests).length === 0) return undefined;
  const commands = project.update(project.manifests, manifests);
  const written = project.locks.filter((path) => !manifests.has(path));
  return commands.length > 0 ? { project, manifests, commands, edited, written } : undefined;
}

function inSafeOrder(parts: Part[]): Part[] {
  const last = parts.filter(({ project }) => project.installsLiveCode);
  if (last.length > 1) {
    const names = last.map(({ project }) => project.found).join(" and ");
    throw new Error(`${names} both change. One change may add dependencies to only one Python project.`);
  }
  return [...parts.filter((part) => !last.includes(part)), ...last];
}

function accept(reviewed: Project, proposed: Project): Map<string, string> {
  return new Map(
    [...proposed.manifests].map(([path, text]) => {
      const known = reviewed.manifests.get(path);
      try {
        return [path, text === known ? text : reviewed.accept(known, text)];
      } catch (error) {
        throw new Error(`${path} ${messageOf(error)}.`, { cause: error });
      }
    }),
  );
}

function differing(a: Map<string, string>, b: Map<string, string>): string[] {
  return [...new Set([...a.keys(), ...b.keys()])].filter((path) => a.get(path) !== b.get(path));
}
