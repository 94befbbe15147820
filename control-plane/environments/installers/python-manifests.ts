import { isDeepStrictEqual } from "node:util";
import { parse, stringify } from "smol-toml";
import * as z from "zod";
import { textsIn } from "../../../proto/text.js";
import { addedLines, LINE } from "./project.js";

/** A name, with extras, versions, markers and hashes. Anything else could have the installer run code. */
const REQUIREMENT =
  /^([A-Za-z\d][\w.-]*(\[[\w,. -]*\])?([ (]*(===?|[<>]=?|[!~]=) *[\w.*+!]+[,)]*)* *(;[\w .<>=!~'"(),*]*)?)?( *--hash=\w+:\w+)* *\\?$/;
const ARCHIVE = /\.(zip|whl|tgz|tbz|txz|tlz|tar(\.\w+)?)\b/i;

function refuseOdd(requirements: string[]): void {
  const odd = requirements.find((line) => line.length > 1000 || !REQUIREMENT.test(line) || ARCHIVE.test(line));
  if (odd) throw new Error(`asks for "${odd}". Only a name and version from a registry can be added`);
}

export function acceptRequirements(reviewed = "", proposed: string): string {
  // A comment can name the file's encoding, and so change what its other lines say.
  const bare = (text: string): string => text.replace(/(^|[ \t])#.*/gm, "");
  refuseOdd(addedLines(bare(reviewed), bare(proposed)));
  // Otherwise a reviewed line could have a new package built from source.
  return bare(proposed).replace(LINE, (line) => (line.trim().startsWith("--no-binary") ? "" : line));
}

export function requiredNames(requirements: Map<string, string>): Set<string> {
  const names = [...requirements.values()].flatMap(
    (text) => text.match(/^[A-Za-z\d][\w.-]*(?=[\s[(<>=!~;]|$)/gm) ?? [],
  );
  return new Set(names.map((name) => name.toLowerCase().replace(/[_.]/g, "-")));
}

const Pyproject = z.looseObject({
  project: z.record(z.string(), z.unknown()).default({}),
  "dependency-groups": z.unknown().optional(),
});

function dependenciesOf({ project, "dependency-groups": groups }: z.infer<typeof Pyproject>): unknown[] {
  return [project.dependencies, project["optional-dependencies"], groups, project.version];
}

/** The reviewed file with the proposed one's dependencies. uv would run a build backend that the rest could name. */
export function acceptPyproject(reviewed = "", proposed: string): string {
  let after: z.infer<typeof Pyproject>;
  try {
    after = Pyproject.parse(parse(proposed));
  } catch {
    throw new Error("is not valid TOML");
  }
  const before = Pyproject.parse(parse(reviewed));
  if (isDeepStrictEqual(dependenciesOf(before), dependenciesOf(after))) return reviewed;
  const known = new Set(textsIn(dependenciesOf(before)));
  refuseOdd(textsIn(dependenciesOf(after)).filter((text) => !known.has(text)));
  const [dependencies, optional, groups, version] = dependenciesOf(after);
  const project = {
    ...before.project,
    dependencies,
    "optional-dependencies": optional,
    version: version ?? before.project.version,
  };
  return stringify({ ...before, project, "dependency-groups": groups });
}
