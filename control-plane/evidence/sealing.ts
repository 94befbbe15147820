import type { ObjectReader } from "../../git/objects.js";
import { Tree } from "../../git/tree.js";
import { AUDIT_CHECKS, deltaHashes, type DeltaSummary, type Finding, type SealedDelta } from "../../proto/delta.js";
import { isHidden } from "../../proto/gate.js";
import type { Basis, Brief, ConflictedFile } from "../../proto/task.js";
import { assessUpdate, NO_UPDATE, touchesInputs } from "../environments/update.js";
import { conceal, storedView } from "../repos/views.js";
import type { Services } from "../services.js";
import { audit, auditConflicts, HIDDEN_PATH, withoutHidden } from "./audit.js";
import { withoutByProducts } from "./by-products.js";
import type { CapturedChange } from "./capture.js";
import { seal } from "./seal.js";
import { auditContent } from "./suspicions.js";

/** A delta whose objects are stored, and that no task has yet. */
export interface NewDelta {
  delta: SealedDelta;
  pack: string;
  summary: Omit<DeltaSummary, "invocation">;
}

export interface Provenance {
  /** The delta that this one follows. */
  earlier?: DeltaSummary | null;
  /** True if it is made from `earlier` with no worker, and so keeps the findings on what was left out of that. */
  derived?: boolean;
  /** True if set-up wrote its lock files. */
  locked?: boolean;
  resolving?: ConflictedFile[];
  /** The delta with which a refresh compares it. */
  replays?: SealedDelta;
}

const RECOMPUTED: Finding["kind"][] = ["out_of_scope", "protected", "setup_input", ...AUDIT_CHECKS];

function outlivesItsDelta({ kind, reason }: Finding): boolean {
  return !RECOMPUTED.includes(kind) || reason === HIDDEN_PATH;
}

/** Every delta is made here, whether a worker, set-up or a refresh supplied its files. */
export async function sealAndAudit(
  services: Services,
  basis: Basis & Pick<Brief, "parent">,
  captured: CapturedChange[],
  { earlier, derived = false, locked = false, resolving = [], replays }: Provenance,
): Promise<NewDelta> {
  const { repositories } = services;
  const { snapshot, spec, policy, environment } = basis;
  const { repository, tree, filled = tree } = snapshot;
  const bare = await repositories.open(repository, [tree, filled]);
  using objects = bare.objects();
  const { kept: meant, findings: leftOut } = derived
    ? { kept: captured, findings: earlier?.findings.filter(outlivesItsDelta) ?? [] }
    : await withoutByProducts(new Tree(objects, tree), spec.allowed_paths, captured);
  const { kept, findings: trespasses } = withoutHidden(basis, meant);
  const { delta, made, refused } = await seal(objects, snapshot, kept);
  const packHash = await repositories.addDelta(repository, made, delta.result_tree);
  const lines = await bare.lineCounts(tree, delta.result_tree);

  const changed = delta.changes.map(({ path }) => path);
  const {
    findings: flagged,
    regenerated,
    ...update
  } = environment && touchesInputs(environment, changed)
    ? await assessUpdate({ repositories, repository, objects }, environment, policy, {
        snapshot: await storedView(services, snapshot, tree, basis),
        result: await storedView(services, snapshot, delta.result_tree, basis),
        changed,
        earlier: earlier?.update,
        locked,
      })
    : NO_UPDATE;
  const audited = audit(basis, delta.changes).filter(
    ({ kind, file }) => kind !== "out_of_scope" || !regenerated.includes(file),
  );
  const findings = [...refused, ...trespasses, ...audited, ...leftOut, ...auditConflicts(resolving, kept), ...flagged];
  const refusedFiles = new Set(findings.filter(({ severity }) => severity === "refuse").map(({ file }) => file));
  const summary: NewDelta["summary"] = {
    ...deltaHashes(delta),
    ...update,
    result_tree: delta.result_tree,
    files: delta.changes.map(({ path, before, after }) => ({
      path,
      change: !before ? "added" : after ? "modified" : "deleted",
      ...(lines.get(path) ?? { added: null, removed: null }),
    })),
    findings: [
      ...new Map(findings.map((finding) => [`${finding.kind} ${finding.file}`, finding])).values(),
      ...(await auditAsSeen(services, objects, basis, delta)).filter(({ file }) => !refusedFiles.has(file)),
    ],
  };
  if (replays) {
    await repositories.open(repository, [replays.snapshot_tree, replays.result_tree]);
    const [before, after] = await Promise.all(
      [replays, delta].map((each) => bare.patchId(each.snapshot_tree, each.result_tree)),
    );
    summary.patch_changed = before !== after;
  }
  return { delta, pack: packHash, summary };
}

/** Findings go to the worker, so the rules read no hidden gate and no hidden file. */
async function auditAsSeen(
  services: Services,
  objects: ObjectReader,
  basis: Basis,
  delta: SealedDelta,
): Promise<Finding[]> {
  const { snapshot, spec } = basis;
  const seen = async (tree: string): Promise<string> => (await conceal(services, snapshot, tree, basis)).tree;
  const gates = spec.gates.filter((gate) => !isHidden(gate));
  const trees = { snapshot_tree: await seen(delta.snapshot_tree), result_tree: await seen(delta.result_tree) };
  return auditContent(objects, { ...basis, spec: { ...spec, gates } }, { ...delta, ...trees });
}
