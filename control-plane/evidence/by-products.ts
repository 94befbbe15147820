import type { Tree } from "../../git/tree.js";
import type { Finding } from "../../proto/delta.js";
import { fromRaw, type RawPath } from "../../proto/path.js";
import { pathMatcher } from "../../proto/path-matcher.js";
import type { CapturedChange } from "./capture.js";

// A worker that runs the gates leaves their output behind, and not every repository ignores it.

/** Each matches up to the end of a by-product's name. */
const CERTAIN =
  /^(.*?\/)??(node_modules|__pycache__|\.(pytest|mypy|ruff)_cache|\.nyc_output|\.eslintcache|htmlcov|\.coverage(\.\w[^/]*\.\d+[^/]*)?|coverage\.xml|cover(age)?\.out|lcov\.info|[^/]+\.(egg-info|tsbuildinfo|pyc))(?=\/|$)/s;
/** These are also the names of people's own folders. */
const LIKELY = /^(.*?\/)??(dist|build|out|target|coverage)(?=\/)/s;
/** Files that only a tool puts in a folder of its own. */
const SIGNATURE =
  /^(.+)\/(CACHEDIR\.TAG|\.rustc_info\.json|pyvenv\.cfg|(?<=(?:^|\/)coverage\/)(lcov\.info|coverage-final\.json|clover\.xml|tmp\/coverage-[^/]*))$/s;
const KEPT_ON_PURPOSE = /(^|\/)(_*fixtures?_*|testdata)\//;

/** Takes new build output and coverage files out of a capture, unless the allowed paths name them. */
export async function withoutByProducts(
  snapshot: Tree,
  allowedPaths: string[],
  captured: CapturedChange[],
): Promise<{ kept: CapturedChange[]; findings: Finding[] }> {
  const allowed = pathMatcher(allowedPaths, { broad: false });
  const signed = new Set(captured.flatMap(({ path }) => SIGNATURE.exec(path)?.[1] ?? []));
  const rootOf = (path: RawPath): RawPath | undefined =>
    [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index)).find((folder) => signed.has(folder)) ??
    CERTAIN.exec(path)?.[0] ??
    (allowed(fromRaw(path)) ? undefined : LIKELY.exec(path)?.[0]);
  const isNamed = (root: RawPath): boolean =>
    allowedPaths.some((pattern) => pattern.split("/").includes(fromRaw(root).replace(/.*\//s, "")));

  const roots = new Set<RawPath>();
  const kept: CapturedChange[] = [];
  for (const change of captured) {
    const root = KEPT_ON_PURPOSE.test(change.path) ? undefined : rootOf(change.path);
    if (root === undefined || isNamed(root) || (await snapshot.get(root))) kept.push(change);
    else roots.add(root);
  }
  const reason = "looks like build output, and was left out. To keep it, name it in --allow";
  return {
    kept,
    findings: [...roots].map((root) => ({
      kind: "by_product",
      severity: "flag",
      file: fromRaw(root),
      line: null,
      reason,
    })),
  };
}
