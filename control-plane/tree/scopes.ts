import { pathMatcher } from "../../proto/path-matcher.js";

// How two scopes lie to each other. Globs cannot be compared exactly, so each answer errs on its safe side.

const GLOB = /[*?[{]/;

/** The folder or file that holds all that a pattern can match, with a slash at its end. The root's is empty. */
function stemOf(pattern: string): string {
  const fixed = pattern.replace(/(?<![^/])[^/*?[{]*[*?[{].*/s, "");
  return fixed === "." || fixed === "" ? "" : fixed.replace(/\/?$/, "/");
}

/** As a file system that ignores case sees them. */
export function stemsOf(scope: string[] = ["."]): string[] {
  return scope.map((pattern) => stemOf(pattern).toLowerCase());
}

interface Folder<T> {
  below: Map<string, Folder<T>>;
  /** Those with a stem that ends here. */
  at: Set<T>;
  /** Those with one that ends here or below. */
  within: Set<T>;
}

const newFolder = <T>(): Folder<T> => ({ below: new Map(), at: new Set(), within: new Set() });
const namesIn = (stem: string): string[] => stem.split("/").slice(0, -1);

/** Finds the scopes that overlap another, without looking at the rest. Two stems overlap if one starts with the other. */
export class ScopeIndex<T> {
  private readonly root = newFolder<T>();

  add(stems: string[], owner: T): void {
    for (const stem of stems) {
      let folder = this.root;
      folder.within.add(owner);
      for (const name of namesIn(stem)) {
        const next = folder.below.get(name) ?? newFolder();
        folder.below.set(name, next);
        folder = next;
        folder.within.add(owner);
      }
      folder.at.add(owner);
    }
  }

  overlaps(stems: string[]): boolean {
    return this.groupsAround(stems).some(({ size }) => size > 0);
  }

  /** One may come more than once. */
  overlapping(stems: string[]): T[] {
    return this.groupsAround(stems).flatMap((group) => [...group]);
  }

  private groupsAround(stems: string[]): Set<T>[] {
    const groups = new Set<Set<T>>();
    for (const stem of stems) {
      let folder: Folder<T> | undefined = this.root;
      for (const name of namesIn(stem)) {
        if (folder) groups.add(folder.at);
        folder = folder?.below.get(name);
      }
      if (folder) groups.add(folder.within);
    }
    return [...groups];
  }
}

/** The first of `inner` that is not plainly within `outer`. The audit holds a delta to both in any case. */
export function firstOutside(inner: string[], outer: string[]): string | undefined {
  const matches = pathMatcher(outer, { broad: false });
  const folders = outer
    .map((pattern) => pattern.replace(/(^|\/)\*\*(\/\*)?$/, "$1"))
    .filter((each) => !GLOB.test(each))
    .map(stemOf);
  return inner.find((pattern) => {
    const stem = stemOf(pattern);
    if (outer.includes(pattern) || folders.some((folder) => stem.startsWith(folder))) return false;
    return pattern === "." || GLOB.test(pattern) || !matches(pattern.replace(/\/$/, ""));
  });
}
