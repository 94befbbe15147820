import { posix } from "node:path";
import * as z from "zod";
import { spelt } from "./spellings.js";

// Fields that people type. Each accepts the usual spellings and yields one.

const SECONDS_PER: Record<string, number> = { "": 1, s: 1, m: 60, h: 3600, d: 86_400 };
const AMOUNT = /(\d+(?:\.\d+)?)\s*(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|$)\s*/giy;

/** `300`, `5m`, `5 minutes` or `1h30m`. In `1h30`, the 30 could be minutes or seconds. */
function parseDuration(typed: string): number | undefined {
  const text = typed.trim();
  const parts = [...text.matchAll(AMOUNT)];
  const isClear = parts.length === 1 || parts.every(([, , unit]) => unit);
  if (text === "" || !isClear || parts.map(([part]) => part).join("") !== text) return undefined;
  return parts.reduce(
    (sum, [, amount, unit = ""]) => sum + Number(amount) * (SECONDS_PER[unit.charAt(0).toLowerCase()] ?? 1),
    0,
  );
}

export function seconds(most: number, { orZero = false } = {}): z.ZodType<number, number | string> {
  const expected = "expected a duration, such as 300 or 5m";
  return z
    .union([z.number(), z.string()], expected)
    .transform((value, context) => {
      if (typeof value === "number") return value;
      const duration = value.length <= 100 ? parseDuration(value) : undefined;
      if (duration === undefined) context.addIssue(`${expected}, not "${value}"`);
      return duration ?? NaN;
    })
    .pipe(
      z
        .number()
        .refine((value) => value > 0 || (orZero && value === 0), orZero ? "must be 0 or more" : "must be above 0")
        .max(most, `must be at most ${String(most)} seconds`),
    );
}

export const Version = spelt([{ const: "1" }], (value) => (value === "1" ? 1 : value), z.literal(1))
  .default(1)
  .describe("The version of this format.");

export const Prose = z
  .string()
  .trim()
  .min(1, "must not be empty")
  .refine((text) => !text.includes("\0") && text.isWellFormed(), "must be text, with no NUL character");

export const Name = z
  .string()
  .regex(
    /^\w[\w.-]{0,63}$/,
    "a name may hold letters from a to z, digits, dots, dashes and underscores, up to 64 in all",
  );

const VARIABLE = /^[A-Za-z_]\w*$/;

/** The message must not repeat the value: people paste the key itself here. */
export const SecretVariable = z.string().regex(VARIABLE, "must be the name of a variable, not the key itself");

/** Values are taken as they stand: `$NAME` in one is not expanded. */
export const Variables = z.record(
  z.string().regex(VARIABLE, "a variable's name may hold letters, digits and underscores"),
  z
    .union([z.string(), z.number(), z.boolean()], "expected text")
    .transform(String)
    .refine((value) => !value.includes("\0") && value.length <= 32_768, "must be text of at most 32,768 characters"),
);

/** A list, for which one item may stand alone. */
export function listOf<T extends z.ZodType>(item: T, most: number): z.ZodPreprocess<z.ZodArray<T>> {
  const tooMany = `may hold at most ${String(most)} entries`;
  return spelt(
    [item],
    (value, context): unknown => {
      // Zod would first check every one of them.
      if (Array.isArray(value) && value.length > most) context.addIssue(tooMany);
      return Array.isArray(value) ? value : [value];
    },
    z.array(item).max(most, tooMany),
  );
}

/** A file, folder or glob, relative to the repository's root. The root itself is `.`. */
export const RepositoryPath = Prose.max(1000).transform((typed, context) => {
  const path = posix.normalize(typed.replaceAll("\\", "/")).normalize("NFC");
  if (/^(\/|[a-z]:\/|~\/)/i.test(path)) context.addIssue(`"${typed}" must be relative to the repository's root`);
  else if (path === ".." || path.startsWith("../")) context.addIssue(`"${typed}" is outside the repository`);
  else if (path.startsWith("!")) context.addIssue(`"${typed}": a path cannot be negated; list what is included`);
  return path === "./" ? "." : path;
});
