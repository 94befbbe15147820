import fc from "fast-check";
import { expect, test } from "vitest";
import { count } from "../../proto/text.js";

test("a count is grouped as the locale would group it", () => {
  expect([count(1, "file"), count(1234.5, "hour")]).toEqual(["1 file", "1,234.5 hours"]);
  const grouped = fc.property(fc.maxSafeNat(), (n) => count(n, "file").startsWith(`${n.toLocaleString("en-US")} `));
  fc.assert(grouped, { seed: 1 });
});
