import picomatch from "picomatch";
import type { Change, Finding } from "../../proto/delta.js";
import { decodePath } from "../../proto/path.js";
import { POLICY_FILE } from "../../proto/policy.js";
import type { Brief } from "../../proto/task.js";

export function audit({ spec, policy }: Pick<Brief, "spec" | "policy">, changes: Change[]): Finding[] {
  const allowed = pathMatcher(spec.allowed_paths, { ignoreCase: false });
  // On macOS and Windows a name in another case is the same file.
  const isProtected = pathMatcher([POLICY_FILE, ...policy.protect], { ignoreCase: true });
  return changes.flatMap(({ path: file }): Finding[] => {
    const refusal = { severity: "refuse", file, line: null } as const;
    if (isProtected(file)) return [{ ...refusal, kind: "protected", reason: `is protected (see ${POLICY_FILE})` }];
    return allowed(file) ? [] : [{ ...refusal, kind: "out_of_scope", reason: "is outside the allowed paths" }];
  });
}

/** Each pattern is taken as a file, as a folder, and as a glob, since names like `app/[id]` are all three. */
export function pathMatcher(patterns: string[], { ignoreCase }: { ignoreCase: boolean }): (path: string) => boolean {
  const fold = (text: string): string => (ignoreCase ? text.toLowerCase() : text).normalize("NFC");
  const matchers = patterns.map(fold).map((pattern) => {
    const literal = pattern.replace(/\/$/, "");
    // picomatch would read these as a regular expression's groups and quotes.
    const escaped = (pattern.endsWith("/") ? `${pattern}**` : pattern).replace(/[()|+"^$]/g, "\\$&");
    const glob = picomatch(escaped, {
      dot: true,
      noextglob: true,
      nonegate: true,
      posix: true,
      flags: "s",
      windows: false,
    });
    return (path: string) => literal === "." || path === literal || path.startsWith(`${literal}/`) || glob(path);
  });
  return (path) => {
    const text = fold(decodePath(path).toString());
    return matchers.some((matches) => matches(text));
  };
}
