// FUZZ_TIMES=100 runs each property with that many times its cases, and FUZZ_SEED draws other ones.
import fc from "fast-check";

export const seed = Number(process.env.FUZZ_SEED ?? 1);
export const times = (cases) => cases * Number(process.env.FUZZ_TIMES ?? 1);

export function fuzz(cases, property) {
  return fc.assert(property, { seed, numRuns: times(cases) });
}

/** The lengths of the pieces in which a stream arrives. */
export const cuts = fc.array(fc.integer({ min: 1, max: 60 }), { minLength: 1, maxLength: 6 });

export function inPieces(whole, lengths) {
  const pieces = [];
  for (let at = 0; at < whole.length;) pieces.push(whole.slice(at, (at += lengths[pieces.length % lengths.length])));
  return pieces;
}

/** The text with a few stretches cut out, or replaced by one of the `marks` or by another stretch of itself. */
export function damaged(text, marks) {
  const place = fc.noBias(fc.nat(text.length));
  const stretch = fc.tuple(place, fc.nat(40)).map(([at, length]) => text.slice(at, at + length));
  const edit = fc.tuple(place, fc.nat(8), fc.oneof(fc.constantFrom("", ...marks), stretch));
  return fc
    .array(edit, { minLength: 1, maxLength: 4 })
    .map((edits) => edits.reduce((all, [at, cut, put]) => all.slice(0, at) + put + all.slice(at + cut), text));
}

const ODD_VALUES = [undefined, null, true, false, "", "5", "a/b", 0, -1, 0.5, 2 ** 53, [], {}, [null], [[]], [{}]];

/** The value with a few of its parts left out, put in or out of a list, or replaced by something odd or by another part. */
export function altered(value) {
  const partsOf = (part, path = []) => [
    { path, part },
    ...Object.entries(typeof part === "object" ? (part ?? {}) : {}).flatMap(([key, each]) =>
      partsOf(each, [...path, key]),
    ),
  ];
  const parts = fc.noBias(fc.constantFrom(...partsOf(value).slice(1)));
  const change = fc.oneof(
    fc
      .oneof(
        fc.constantFrom(...ODD_VALUES),
        parts.map(({ part }) => part),
      )
      .map((other) => () => other),
    fc.constantFrom(
      (part) => [part],
      (part) => (typeof part === "object" ? Object.values(part ?? {})[0] : part),
    ),
  );
  return fc.array(fc.tuple(parts, change), { maxLength: 3 }).map((changes) => {
    const copy = structuredClone(value);
    for (const [{ path }, make] of changes) {
      const holder = path.slice(0, -1).reduce((at, key) => at?.[key], copy);
      if (typeof holder === "object" && holder) holder[path.at(-1)] = structuredClone(make(holder[path.at(-1)]));
    }
    return JSON.parse(JSON.stringify(copy));
  });
}
