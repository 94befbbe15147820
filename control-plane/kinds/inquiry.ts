import type { Material } from "../../proto/kind.js";
import { Failure } from "../../proto/status.js";
import type { Basis, Brief } from "../../proto/task.js";
import { planEnvironment } from "../environments/plan.js";
import { readConventions } from "../repos/conventions.js";
import { unseenPatterns } from "../repos/hidden.js";
import { conceal, wholeView } from "../repos/views.js";
import type { Services } from "../services.js";
import type { Opened } from "../tasks/intake/basis.js";
import { hidingTaskFiles } from "../tasks/intake/hidden-gates.js";
import type { Source } from "./source.js";

// The basis of a task that only reads.

/** Codex takes a prompt of a million characters, and most models less. */
const MAX_DIFF_BYTES = 400 * 1024;

type Asked = Pick<Brief, "spec" | "policy" | "withheld" | "kind" | "attached" | "against">;

/** No gate is run, but what one hides stays hidden: an answer may be handed to a worker. */
export async function resolveInquiry(
  services: Services,
  opened: Opened,
  asked: Asked,
  source: Source | undefined,
): Promise<{ basis: Basis & Pick<Brief, "against" | "material">; instructions: string }> {
  const { policy, kind, attached } = asked;
  const spec = { ...asked.spec, gates: [] };
  const gates = [
    ...opened.policy.gates,
    ...(await hidingTaskFiles(opened.objects, opened.snapshot.tree, asked.spec.gates)),
  ];
  const { snapshot, against = asked.against, unseen = [] } = source?.files ?? { snapshot: opened.snapshot };
  const patterns = unseenPatterns({ spec: { gates }, withheld: [...(asked.withheld ?? []), ...unseen] });
  // Attaching a private file has made the task private, and it is shown no other.
  const withheld = patterns.length > 0 && !attached?.length ? patterns : undefined;
  const basis = { spec, policy, snapshot, withheld };
  const diff = against === undefined ? [] : [await diffAgainst(services, basis, against)];
  const given = { ...basis, against, material: [...(source?.material ?? []), ...diff] };
  if (kind?.tools === "none") return { basis: given, instructions: "" };
  if (source?.files) {
    return { basis: { ...given, environment: await earlier(services, basis, source) }, instructions: "" };
  }

  const { objects } = opened;
  const { repository, tree, policy_tree } = snapshot;
  const seen = async (oid: string): Promise<string> => (await conceal(services, snapshot, oid, basis)).tree;
  const trees = { source: await seen(await wholeView(services, snapshot, tree)), policy: await seen(policy_tree) };
  const planned = kind?.environment
    ? await planEnvironment({ repositories: services.repositories, repository, objects }, trees, policy, [])
    : {};
  // They are the author's words, of which an independent model is told nothing.
  const conventions = kind?.independent
    ? undefined
    : await readConventions(objects, { ...snapshot, tree: await seen(tree) });
  return { basis: { ...given, ...planned }, instructions: conventions?.instructions ?? "" };
}

/** The earlier task's environment, unless it may hold what has become hidden or private since. */
async function earlier(services: Services, basis: Basis, { files }: Source): Promise<Basis["environment"]> {
  const made = files?.environment?.origin.tree;
  const clean = made !== undefined && (await conceal(services, basis.snapshot, made, basis)).tree === made;
  return clean ? files?.environment : undefined;
}

/** With no commit message, and with nothing of a file that the task may not see. */
async function diffAgainst(services: Services, basis: Basis, against: string): Promise<Material> {
  const { snapshot } = basis;
  const before = (await conceal(services, snapshot, against, basis)).tree;
  const after = (await conceal(services, snapshot, snapshot.tree, basis)).tree;
  if (before === after) {
    const hidden = against === snapshot.tree ? "" : " but in files that are hidden or private";
    throw new Failure("needs_context", `The diff is empty${hidden}.\nNext: name what it is against, as in --diff main`);
  }
  const patch = await services.repositories.patch(snapshot.repository, [before, after], { maxBytes: MAX_DIFF_BYTES });
  if (!patch) {
    throw new Failure(
      "needs_context",
      "The diff is over 400 KB, and is never cut.\nNext: review it in parts, with --ref",
    );
  }
  return { title: "The diff", text: patch.toString().replaceAll("\0", "\ufffd") };
}
