import * as z from "zod";
import { Prose } from "./fields.js";
import { LedgerEntry } from "./ledger.js";
import { Day } from "./report.js";
import { Status, TaskState, TaskView } from "./task.js";

// The queries of `GET /v1/tasks` and `GET /v1/ledger`. A caller gets only what its roles let it see.

const Words = Prose.max(200);

export const TaskQuery = z.object({
  limit: z.coerce.number().int().min(1).max(1000).default(20),
  mine: z.stringbool().default(false).describe("Only those that the token's holder started"),
  open: z.stringbool().default(false).describe("Only those that have not ended"),
  inbox: z.stringbool().default(false).describe("Only those that wait for something that the caller can give"),
  q: Words.optional().describe("Words of the goal, or the start of an id"),
  state: TaskState.optional(),
  status: Status.optional(),
  repository: Words.optional(),
  user: Words.optional(),
  before: Words.optional().describe("The `next` of the page before"),
});
export type TaskQuery = z.infer<typeof TaskQuery>;

export const TaskPage = z.object({ tasks: z.array(TaskView), next: z.string().nullable().default(null) });
export type TaskPage = z.infer<typeof TaskPage>;

export const LedgerFilter = z.object({
  task: z.string().optional(),
  type: Words.optional().describe("One type, or several with commas between"),
  actor: Words.optional().describe("The name of whoever did it"),
  since: Day.optional(),
  until: Day.optional().describe("The last day that counts"),
});
export type LedgerFilter = z.infer<typeof LedgerFilter>;

export const LedgerQuery = LedgerFilter.extend({
  order: z.enum(["oldest", "newest"]).default("oldest"),
  after: z.coerce.number().int().min(0).default(0),
  before: z.coerce.number().int().min(1).optional(),
  limit: z.coerce.number().int().min(1).max(1000).default(1000),
});
export type LedgerQuery = z.infer<typeof LedgerQuery>;

export const LedgerPage = z.object({ entries: z.array(LedgerEntry) });

/** The type of the entry that ends an export. */
export const EXPORTED = "ledger_exported";

/** Its data. `whole` says that neither a filter nor the caller's roles left anything out. */
export const ExportRecord = z.object({ filter: LedgerFilter, whole: z.boolean() });
export type ExportRecord = z.infer<typeof ExportRecord>;
