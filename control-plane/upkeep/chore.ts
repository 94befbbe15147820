import type { Services } from "../services.js";
import type { Needed } from "./needed.js";

export interface Pass extends Services {
  /** Count, and remove nothing. */
  dry: boolean;
  /** Only what is older may go. */
  before: Date;
  needed: () => Promise<Needed>;
}

export interface Batch {
  count: number;
  bytes: number;
}

/** Removes one kind of thing, and yields after each batch. */
export type Chore = (pass: Pass) => AsyncGenerator<Batch>;

const GRACE_MS = 86_400_000;

/** What was touched within a day may be part of a request that is still going, whatever the settings say. */
export function withGrace(before: Date): Date {
  return new Date(Math.min(before.getTime(), Date.now() - GRACE_MS));
}
