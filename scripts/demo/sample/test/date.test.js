import assert from "node:assert/strict";
import { test } from "node:test";
import { daysInMonth } from "../src/date.js";

test("most months never change", () => {
  assert.equal(daysInMonth(2023, 1), 31);
  assert.equal(daysInMonth(2024, 4), 30);
});

test("February has 29 days in a leap year", () => {
  assert.equal(daysInMonth(2024, 2), 29);
  assert.equal(daysInMonth(2023, 2), 28);
});

test("a century is a leap year only every 400 years", () => {
  assert.equal(daysInMonth(1900, 2), 28);
  assert.equal(daysInMonth(2000, 2), 29);
});
