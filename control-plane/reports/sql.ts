import { Prisma } from "../prisma/generated/client.js";

/** A task's document as jsonb, which cannot hold the NULs and lone surrogates that a gate may have printed. */
export const DOCUMENT = Prisma.raw(
  String.raw`regexp_replace(task.document, '\\u(0000|d[89a-f][0-9a-f]{2})', '\\u003f', 'g')::jsonb`,
);

/** As `shortName` gives it. */
export function shortNameOf(name: string): Prisma.Sql {
  return Prisma.raw(`regexp_replace(${name}, '^.*/', '')`);
}
