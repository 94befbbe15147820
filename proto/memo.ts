import * as z from "zod";
import { Oid, Sha256 } from "./hash.js";

/** An uploaded tree that no repository holds: a `filled` tree, or one of large uncommitted files. */
export const SentTree = z.object({
  tree: Oid,
  /** The tree objects that were made for it, in base64. */
  trees: z.array(z.string()),
  /** The id of each LFS file's content, by its SHA-256. */
  blobs: z.record(Sha256, Oid),
});
export type SentTree = z.infer<typeof SentTree>;

/** What the CLI remembers of a repository, so that it reads and sends a large file once. It holds no file's content. */
export const MemoDocument = z.object({
  version: z.literal(1),
  /** The SHA-256 of LFS files that git's index does not vouch for, by inode, size and dates. */
  digests: z.record(z.string(), Sha256),
  /** Newest first. */
  sent: z.array(SentTree),
});
export type MemoDocument = z.infer<typeof MemoDocument>;
