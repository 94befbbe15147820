import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { breached, BREACHES } from "../invariants/breaches.mjs";

test.each(BREACHES)("the edit that breaks invariant $number still applies", (breach) => {
  const source = readFileSync(new URL(`../../${breach.file}`, import.meta.url), "utf8");
  expect(breached(source, breach)).not.toBe(source);
  expect(() => breached(source + source, breach)).toThrow("no longer applies");
});
