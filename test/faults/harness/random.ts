import { createHash } from "node:crypto";

/** Each purpose has a series of its own, so that what one draws does not depend on when another does. */
export function seeded(seed: number, purpose: string) {
  let drawn = 0;
  const next = () => createHash("sha256").update(`${seed} ${purpose} ${drawn++}`).digest().readUInt32BE() / 2 ** 32;
  return {
    next,
    between: (low: number, high: number) => low + Math.floor(next() * (high - low + 1)),
    pick: <T>(items: T[]) => items[Math.floor(next() * items.length)],
    shuffle: <T>(items: T[]) =>
      items
        .map((item) => ({ item, place: next() }))
        .sort((a, b) => a.place - b.place)
        .map(({ item }) => item),
  };
}

export type Random = ReturnType<typeof seeded>;
