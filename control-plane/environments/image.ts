import { posix } from "node:path";
import { CONTEXT_DOCKERFILE, type CustomImage } from "../../proto/environment.js";
import { POLICY_FILE, type Policy } from "../../proto/policy.js";
import { Failure } from "../../proto/status.js";
import type { Files } from "./files.js";
import { InputTree, type Store } from "./inputs.js";

/** `files` is the tree that the policy came from. `watched` is the files that the image is made from. */
export async function planImage(
  store: Store,
  files: Files,
  { name, dockerfile = "", context = "." }: NonNullable<Policy["image"]>,
): Promise<{ image: CustomImage; watched: string[] }> {
  if (name !== undefined) return { image: { name }, watched: [] };
  const text = await files.text(dockerfile);
  if (text === undefined) {
    throw new Failure("needs_context", `${POLICY_FILE} names the image ${dockerfile}, but no such file is committed.`);
  }
  const { readDockerfile } = await import("../../proto/dockerfile.js");
  const sources = readDockerfile(dockerfile, text).sources.map((source) =>
    posix.join(context, posix.join("/", source)),
  );
  // A glob that ends in `*` may name folders too.
  const patterns = sources
    .map((source) => posix.normalize(source).replace(/\/$/, ""))
    .flatMap((source) => (/[*?]/.test(source) ? [source, `${source}/**`] : [source]));
  const copied = new InputTree(store);
  await copied.copy(files, await files.match(patterns), (path) => posix.relative(context, path));
  await copied.write(new Map([[CONTEXT_DOCKERFILE, text]]));
  return { image: { dockerfile, context: await copied.save() }, watched: [dockerfile, ...patterns] };
}
