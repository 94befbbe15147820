import { createReadStream, existsSync } from "node:fs";
import { realpath } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from "node:path";
import { findCheckoutIfAny, type Checkout } from "../../git/checkout.js";
import { formatPack, formatTree, objectId, parseListing } from "../../git/objects.js";
import { Tree } from "../../git/tree.js";
import { RepositoryReply } from "../../proto/api.js";
import type { Client } from "../../proto/client.js";
import { cannotRead, MAX_DOCUMENT_BYTES } from "../../proto/document.js";
import { sha256 } from "../../proto/hash.js";
import { MAX_ATTACHED_BYTES } from "../../proto/kind.js";
import { foldName, toRaw } from "../../proto/path.js";
import { POLICY_FILE } from "../../proto/policy.js";
import type { Snapshot } from "../../proto/snapshot.js";
import { Failure } from "../../proto/status.js";
import { readAtMost } from "../../proto/streams.js";
import { repositoryOf } from "../snapshot.js";

// A direct call's snapshot holds only its attachments, and the policy that says where they may go.

const NO_REPOSITORY = { key: sha256("countersign, outside a repository"), name: "no-repository" };

export interface Attachment {
  name: string;
  content: Buffer;
}

/** The checkout whose policy holds: the one that the command is in, or else the one that an attachment is in. */
export async function checkoutFor(paths: string[], cwd: string): Promise<Checkout | undefined> {
  let checkout = await findCheckoutIfAny(cwd);
  for (const path of paths.filter((each) => each !== "-")) {
    for (const place of [resolve(path), await realpath(path).catch(() => resolve(path))]) {
      if (checkout && nameIn(checkout, place) !== undefined) continue;
      const own = existsSync(place) ? await findCheckoutIfAny(dirname(place)) : undefined;
      if (own && checkout && own.root !== checkout.root) {
        const why = `${path} is in the repository ${own.root}, whose policy says where it may go.`;
        throw new Failure("needs_context", `${why}\nNext: run this there, with none of another repository's files`);
      }
      checkout ??= own;
    }
  }
  return checkout;
}

function nameIn({ root }: Checkout, path: string): string | undefined {
  const parts = relative(root, path).split(sep);
  return parts[0] === ".." || isAbsolute(parts.join(sep)) ? undefined : parts.join("/");
}

/** A file of the checkout keeps its path there, so that a private one is known as such. */
export async function readAttachments(paths: string[], checkout?: Checkout): Promise<Attachment[]> {
  const attachments: Attachment[] = [];
  let room = MAX_ATTACHED_BYTES;
  for (const path of new Set(paths)) {
    const source = path === "-" ? process.stdin : createReadStream(path);
    const content = await readAtMost(source, room + 1).catch((error: unknown) => {
      throw cannotRead(path, error);
    });
    room -= content.length;
    if (room < 0) {
      throw new Failure(
        "needs_context",
        `${path} takes the attachments past ${String(MAX_ATTACHED_BYTES / 2 ** 20)} MiB.`,
      );
    }
    attachments.push({ name: path === "-" ? "input" : await nameOf(path, checkout), content });
  }
  return attachments;
}

/** A link in the checkout has two names, and either may be the private one. */
async function nameOf(path: string, checkout: Checkout | undefined): Promise<string> {
  if (!checkout) return basename(path);
  const real = await realpath(path).catch(() => resolve(path));
  const [typed, name] = [nameIn(checkout, resolve(path)), nameIn(checkout, real)];
  if (typed === undefined || foldName(toRaw(typed)) === foldName(toRaw(name ?? ""))) return name ?? basename(path);
  throw new Failure("needs_context", `${path} is a link, or lies behind one.\nNext: attach ${real}`);
}

export async function sendAttachments(
  client: Client,
  attachments: Attachment[],
  checkout?: Checkout,
): Promise<Snapshot> {
  const [files, policy] = [Tree.empty(), Tree.empty()];
  for (const { name, content } of attachments) {
    if ((await files.get(toRaw(name))) ?? (await files.obstacle(toRaw(name)))) {
      throw new Failure("needs_context", `Two attachments are called ${name}.\nNext: rename one`);
    }
    await files.set(toRaw(name), "100644", content);
  }
  if (checkout) {
    const { git, root } = checkout;
    const read = (source: AsyncIterable<Buffer>): Promise<Buffer> => readAtMost(source, MAX_DOCUMENT_BYTES + 1);
    // Before the first commit there is no HEAD.
    const listed = parseListing(await git.records(["ls-tree", "-z", "HEAD", POLICY_FILE]).catch(() => []));
    for (const { mode, oid } of listed.values()) {
      await policy.set(POLICY_FILE, mode, await read(git.stream(["cat-file", "blob", oid])));
    }
    const edited = join(root, POLICY_FILE);
    if (existsSync(edited)) await files.set(POLICY_FILE, "100644", await read(createReadStream(edited)));
  }

  const [tree, policyTree] = [files.write(), policy.write()];
  const trees = [...new Set([tree.oid, policyTree.oid])];
  const where = checkout ? repositoryOf(checkout) : NO_REPOSITORY;
  const { id, known_trees } = await client.post("/repositories", { ...where, trees }, RepositoryReply);
  if (trees.some((oid) => !known_trees.includes(oid))) {
    const objects = [formatTree(new Map()), ...tree.objects, ...policyTree.objects];
    const distinct = new Map(objects.map((object) => [objectId(object), object]));
    await client.upload(`/repositories/${id}/packs?trees=${trees.join(",")}&held=`, [
      await formatPack([...distinct.values()]),
    ]);
  }
  return { version: 1, repository: id, base_commit: null, tree: tree.oid, policy_tree: policyTree.oid, lineage: [] };
}
