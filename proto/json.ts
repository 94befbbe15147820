export function parseJson(source: string): unknown {
  try {
    return JSON.parse(source);
  } catch {
    return undefined;
  }
}

/** It goes level by level, so no depth can exhaust the stack. */
export function nestsDeeper(value: unknown, most: number): boolean {
  const isNested = (member: unknown): member is object => typeof member === "object" && member !== null;
  let level = [value].filter(isNested);
  for (let depth = 1; depth <= most && level.length > 0; depth++) {
    level = level.flatMap((each) => (Object.values(each) as unknown[]).filter(isNested));
  }
  return level.length > 0;
}

/** For valid JSON and its parsed value. Two readers may each take another of two equal keys. */
export function repeatsKey(source: string, value: unknown): boolean {
  let keys = 0;
  // Each colon outside a string follows a key.
  for (let at = 0; at < source.length; at++) {
    if (source[at] === '"') at = endOfString(source, at);
    else if (source[at] === ":") keys += 1;
  }
  const pending = [value];
  while (pending.length > 0) {
    const next = pending.pop();
    if (next === null || typeof next !== "object") continue;
    for (const member of Object.values(next)) {
      if (!Array.isArray(next)) keys -= 1;
      pending.push(member);
    }
  }
  return keys !== 0;
}

/** The next quote that an even number of backslashes comes before. */
function endOfString(source: string, start: number): number {
  for (let end = source.indexOf('"', start + 1); end >= 0; end = source.indexOf('"', end + 1)) {
    let before = end - 1;
    while (source[before] === "\\") before -= 1;
    if ((end - before) % 2 === 1) return end;
  }
  return source.length;
}
