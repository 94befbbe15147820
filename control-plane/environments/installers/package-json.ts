import * as z from "zod";
import { parseJson } from "../../../proto/json.js";

const Manifest = z.record(z.string(), z.unknown());

/** As npm does, it passes over any other value, such as a list of comments under `"//"`. */
const Strings = Manifest.transform((record) =>
  Object.fromEntries(Object.entries(record).filter((entry): entry is [string, string] => typeof entry[1] === "string")),
)
  .optional()
  .catch(undefined);

const PackageJson = z.looseObject({
  scripts: Strings,
  dependencies: Strings,
  devDependencies: Strings,
  optionalDependencies: Strings,
  packageManager: z.string().optional().catch(undefined),
  bin: z.union([z.string(), Strings]),
  workspaces: z
    .union([z.array(z.string()), z.looseObject({ packages: z.array(z.string()) })])
    .optional()
    .catch(undefined),
});
export type PackageJson = z.infer<typeof PackageJson>;

export function readPackage(text: string | undefined): PackageJson {
  return PackageJson.safeParse(parseJson(text ?? "")).data ?? { bin: undefined };
}

export function dependenciesOf(manifest: PackageJson): string[] {
  return Object.values({ ...manifest.dependencies, ...manifest.devDependencies, ...manifest.optionalDependencies });
}

/**
 * The manifest with only the scripts that an install or the `commands` would run. So a change to the test script
 * installs nothing again, and `prepare`, which builds from sources that set-up does not see, is left out.
 */
export function withInstallScripts(text: string, commands: string): string {
  const manifest = Manifest.safeParse(parseJson(text)).data;
  if (!manifest) return text;
  const { scripts = {} } = readPackage(text);
  const wordsOf = (command: string): string[] => command.split(/[^\w:.-]+/);
  const kept = new Set(["install", ...wordsOf(commands)]);
  for (const name of kept) {
    const hooks = [name, `pre${name}`, `post${name}`].filter((each) => Object.hasOwn(scripts, each));
    for (const hook of hooks) for (const word of [hook, ...wordsOf(scripts[hook] ?? "")]) kept.add(word);
  }
  return format(
    {
      ...manifest,
      scripts: Object.fromEntries(Object.entries(scripts).filter(([name]) => kept.has(name))),
    },
    text,
  );
}

const SPECIFIERS = [
  "dependencies",
  "devDependencies",
  "optionalDependencies",
  "peerDependencies",
  "overrides",
  "resolutions",
];
/** With the specifiers, all that a lock file records. None can name code to run. */
const DESCRIPTIONS = [
  "name",
  "version",
  "license",
  "bin",
  "engines",
  "os",
  "cpu",
  "workspaces",
  "peerDependenciesMeta",
];

/** A range, a tag, an alias or a folder. Installers run a git dependency's scripts even when told to run none. */
const PLAIN_SPECIFIER =
  /^((npm:(@[\w.-]+\/)?[\w.-]+(?![\w.-])@?|workspace:|catalog:)?[\w.*^~<>=|+ -]*|\$[\w@/.-]+|(file|link|workspace):[\w@./-]+)$/;

/** The reviewed manifest with the proposed one's dependencies. */
export function withDependencies(reviewed: string | undefined, proposed: string): string {
  const after = Manifest.safeParse(parseJson(proposed)).data;
  if (!after) throw new Error("is not a JSON object");
  const before = Manifest.safeParse(parseJson(reviewed ?? "")).data ?? {};
  const specifiers = (value: unknown, name = ""): [string, string][] =>
    typeof value === "object" && value !== null
      ? Object.entries(value).flatMap(([key, each]) => specifiers(each, key))
      : [[name, String(value)]];
  const listed = (manifest: Record<string, unknown>): [string, string][] =>
    SPECIFIERS.flatMap((field) => specifiers(manifest[field] ?? {}));
  const known = new Set(listed(before).map(String));
  const odd = listed(after).find((entry) => !known.has(String(entry)) && !PLAIN_SPECIFIER.test(entry[1]));
  if (odd) throw new Error(`asks for ${odd[0]} as "${odd[1]}". Only a version from a registry can be added`);
  const taken = Object.fromEntries([...SPECIFIERS, ...DESCRIPTIONS].map((field) => [field, after[field]]));
  return format({ ...before, ...taken }, reviewed ?? proposed);
}

/** Installers lay out the lock file as they find the manifest laid out. */
function format(manifest: object, like: string): string {
  const text = `${JSON.stringify(manifest, null, /\n([ \t]+)"/.exec(like)?.[1] ?? 2)}\n`;
  return like.includes("\r\n") ? text.replaceAll("\n", "\r\n") : text;
}
