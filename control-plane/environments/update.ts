import type { DeltaSummary, Finding } from "../../proto/delta.js";
import type { Environment, SetupStep, Update } from "../../proto/environment.js";
import type { Policy } from "../../proto/policy.js";
import { messageOf } from "../../proto/status.js";
import { clip } from "../../proto/text.js";
import { pathMatcher } from "../evidence/audit.js";
import { Files } from "./files.js";
import { otherInputs, Selection, type Store } from "./inputs.js";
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
  return changed.some(pathMatcher(origin.watched, { broad: false }));
}

/** What a delta's changes to set-up's input files call for. Of those changes, set-up sees only dependencies. */
export async function assessUpdate(
  store: Store,
  environment: Environment,
  { setup, image }: Policy,
  proposal: Proposal,
): Promise<Assessment> {
  const { origin } = environment;
  const { changed, earlier } = proposal;
  const [reviewed, snapshot, result] = [origin.tree, proposal.snapshot, proposal.result].map(
    (tree) => new Files(store.objects, tree),
  ) as [Files, Files, Files];
  const projects = await findProjects(reviewed, setup, origin.folders);
  const [before, after] = [
    await findProjects(snapshot, setup, origin.folders),
    await findProjects(result, setup, origin.folders),
  ];
  const reasons = new Map<string, string>();
  const flag = (paths: Iterable<string>, reason: string): void => {
    for (const path of paths) if (changed.includes(path)) reasons.set(path, reason);
  };
  const isOther = pathMatcher(await otherInputs(reviewed, setup, projects), { broad: false });
  const UNUSED = "is an input of set-up, which ran without this change to it";
  flag([...changed.filter(isOther), image?.dockerfile ?? ""], UNUSED);

  const manifests = new Map<string, string | undefined>();
  const steps: SetupStep[] = [];
  const locks: string[] = [];
  const regenerated: string[] = [];
  let own = false;
  const findings = (): Finding[] =>
    [...reasons].map(([file, reason]) => ({ kind: "setup_input", severity: "flag", file, line: null, reason }));
  for (const project of projects) {
    const same = (other: Project): boolean => other.cwd === project.cwd && other.installer === project.installer;
    const [from = project, to] = [before.find(same), after.find(same)];
    flag([...project.manifests.keys(), ...(to?.manifests.keys() ?? []), ...project.locks], UNUSED);
    // A delta that takes the installer or its lock file away leaves nothing to update.
    if (!to || (to.unlocked && project.install.length > 0)) continue;
    let accepted: Map<string, string>, inherited: Map<string, string>;
    try {
      [inherited, accepted] = [accept(project, from), accept(project, to)];
    } catch (error) {
      return {
        findings: findings(),
        regenerated: earlier?.regenerated ?? [],
        update_problem: clip(messageOf(error), 1000),
      };
    }
    const edited = differing(inherited, accepted);
    const lockEdited = project.locks.some((path) => changed.includes(path));
    if (edited.length === 0 && !lockEdited && differing(project.manifests, accepted).length === 0) continue;
    const commands = project.update(project.manifests, accepted);
    if (commands.length === 0) continue;

    for (const path of [...project.manifests.keys(), ...accepted.keys()]) manifests.set(path, accepted.get(path));
    steps.push(...toSteps(project, commands, true));
    locks.push(...project.locks);
    own ||= edited.length > 0 || lockEdited;
    const written = project.locks.filter((path) => !accepted.has(path));
    regenerated.push(...written.filter((path) => edited.length > 0 || earlier?.regenerated.includes(path)));
    flag(written, "was written by set-up, not by the worker");
    flag(edited, "changes dependencies, so the gates ran in an environment of its own, with no new install script run");
  }
  if (!own) return { findings: findings(), regenerated };

  const inputsWith = async (locksFrom: Files): Promise<string> => {
    const inputs = new Selection(store, environment.inputs);
    await inputs.copy(locksFrom, locks);
    for (const [path, text] of manifests) {
      await (text === undefined ? inputs.remove(path) : inputs.write(new Map([[path, text]])));
    }
    return inputs.save();
  };
  const sealed = await inputsWith(result);
  const locked = proposal.locked || (earlier?.locked === true && earlier.inputs === sealed);
  // A worker has no registry, so a lock file from its hand could only be a guess, or point somewhere else.
  const inputs = locked ? sealed : await inputsWith(snapshot);
  return { findings: findings(), regenerated, update: { inputs, steps, locks, regenerated, locked } };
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
