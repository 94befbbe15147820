import type { Chain } from "../values.js";

// `assertThat(a).startsWith(b).hasSize(c)` makes two claims, so a link may be added and none may be lost.

const START = /^assertThat\w*$/;
const CLAIMS = /^(is|has|contains|doesNot|startsWith|endsWith|matches|satisfies|(all|any|none)(Match|Satisfy))/;
const DESCRIBES = /^(as|describedAs|withFailMessage|overridingErrorMessage)$/;

/** One chain for each claim. A link that is neither a claim nor a message bears on all that follow it. */
export function splitFluent(chain: Chain): Chain[] {
  const [first, ...links] = chain.calls ?? [];
  const start = chain.names.findIndex((name) => START.test(name));
  if (!first || start === -1 || first.name !== chain.names[start]) return [chain];
  let subject = { ...chain, names: chain.names.slice(0, start + 1), args: first.args };
  const claims: Chain[] = [];
  const telling = links.filter(({ name }) => !DESCRIBES.test(name));
  for (const [index, { name, args }] of telling.entries()) {
    const longer = { ...subject, names: [...subject.names, name], args: [...subject.args, ...args] };
    if (CLAIMS.test(name) || index === telling.length - 1) claims.push(longer);
    else subject = longer;
  }
  return claims.length > 0 ? claims : [chain];
}
