import * as z from "zod";
import { parseJson } from "../../proto/json.js";
import type { Tx } from "../prisma/database.js";

// All that reports count of one task. docs/costs.md has the rules.

const Staff = z.object({ route: z.string(), model: z.string() });
type Staff = z.infer<typeof Staff>;

const CallFacts = z.object({
  day: z.string(),
  billed_to: Staff,
  /** Absent unless the task was delegated. */
  worked_for: Staff.optional(),
  review: z.boolean(),
  /** It was made by the task's first attempt. */
  first: z.boolean(),
  /** In micro-dollars. */
  cost: z.number().nullable(),
  estimated: z.boolean(),
  limited: z.boolean(),
  /** Of a successful call. */
  ms: z.number().nullable(),
  /** In the order of `Tokens`. */
  tokens: z.array(z.number()).nullable(),
});
export type CallFacts = z.infer<typeof CallFacts>;

const PatchFacts = z.object({
  day: z.string(),
  /** Each route whose work went on to be checked, and then its last. */
  turns: z.array(Staff),
  open: z.boolean(),
  accepted: z.boolean(),
  /** Null while the first attempt runs, and if it was stopped through no fault of its own. */
  first_pass: z.boolean().nullable(),
  /** Until the gates first passed. */
  ms: z.number().nullable(),
});
export type PatchFacts = z.infer<typeof PatchFacts>;

export const Facts = z.object({
  version: z.literal(1),
  user: z.string(),
  repository: z.string(),
  calls: z.array(CallFacts),
  patch: PatchFacts.optional(),
});
export type Facts = z.infer<typeof Facts>;

/** A worker's route has a `name`, and a reviewer a `route`. */
const Named = z.object({ name: z.string(), route: z.string(), model: z.string() }).partial();

/** As much of a task as is counted. One that cannot be read still has its spend. */
const Document = z
  .object({
    route: Named,
    reviewer: Named,
    purpose: z.string(),
    kind: z.object({ output: z.string().optional() }),
    parent: z.object({ name: z.string(), bounds: z.object({}).optional() }),
    fanout: z.object({ strategy: z.string() }),
    status: z.string(),
    approval: z.object({ at: z.iso.datetime() }).nullable(),
    phase_started_at: z.iso.datetime(),
    phases: z.array(z.object({ phase: z.string(), outcome: z.string(), ended_at: z.iso.datetime() })),
  })
  .partial()
  .catch({});
type Document = z.infer<typeof Document>;

/** Times are in milliseconds. */
const Invocations = z.array(
  z.object({ id: z.string(), kind: z.string(), route: z.string().nullable(), queued: z.number() }),
);
type Invocation = z.infer<typeof Invocations>[number];

const Calls = z.array(
  CallFacts.pick({ cost: true, estimated: true, limited: true, ms: true, tokens: true }).extend({
    invocation: z.string(),
    started: z.number(),
  }),
);

interface Row {
  id: string;
  document: string;
  state: string;
  user: string;
  repository: string;
  above: string[];
  createdAt: Date;
  invocations: string;
  calls: string;
}

/** Of these tasks and of all their parts, whose spend goes to the route of their whole. */
export async function readFacts(tx: Tx, ids: string[]): Promise<Map<string, Facts>> {
  const rows = await tx.$queryRaw<Row[]>`
    SELECT id, document, state, user_name AS user, repo AS repository, above, created_at AS "createdAt",
      (SELECT coalesce(json_agg(json_build_object(
                'id', id, 'kind', kind, 'route', route, 'queued', extract(epoch FROM queued_at) * 1000
              ) ORDER BY length(id), id), '[]')::text
       FROM invocation WHERE task_id = task.id) AS invocations,
      (SELECT coalesce(json_agg(json_build_object(
                'invocation', invocation_id, 'started', extract(epoch FROM started_at) * 1000,
                'cost', cost_micro_usd, 'estimated', estimated,
                'limited', (outcome = 'provider_error' AND http_status = 429) IS TRUE,
                'ms', CASE WHEN outcome = 'ok' THEN extract(epoch FROM settled_at - started_at) * 1000 END,
                'tokens', CASE WHEN input_tokens IS NOT NULL THEN array_replace(ARRAY[
                  input_tokens, output_tokens, cache_read_tokens, cache_write_5m_tokens, cache_write_1h_tokens], NULL, 0) END
              ) ORDER BY id), '[]')::text
       FROM model_call WHERE task_id = task.id) AS calls
    FROM task WHERE id = ANY(${ids}::text[] || ARRAY(
      SELECT below.id FROM unnest(${ids}::text[]) AS top,
        LATERAL (SELECT id, part FROM task WHERE above @> ARRAY[top] OFFSET 0) below WHERE below.part))`;
  const ancestors = await tx.task.findMany({
    where: { id: { in: [...new Set(rows.flatMap(({ above }) => above))] } },
    select: { id: true, document: true },
  });
  const above = new Map(ancestors.map(({ id, document }) => [id, Document.parse(parseJson(document))]));
  return new Map(rows.map((row) => [row.id, factsOf(row, above)]));
}

function factsOf(row: Row, ancestors: Map<string, Document>): Facts {
  const task = Document.parse(parseJson(row.document));
  const invocations = Invocations.parse(JSON.parse(row.invocations));
  const whole = task.parent?.bounds && row.above.flatMap((id) => ancestors.get(id) ?? []).findLast(isPatch);
  return {
    version: 1,
    user: row.user,
    repository: row.repository,
    calls: callsOf(task, whole, invocations, Calls.parse(JSON.parse(row.calls))),
    patch: isDelegated(task) && isPatch(task) ? patchOf(task, row, invocations) : undefined,
  };
}

/** A task that answers is spend, but no work. */
function isDelegated({ route, purpose, kind }: Document): boolean {
  return route !== undefined && purpose === undefined && (kind?.output ?? "delta") === "delta";
}

/** A part is no patch by itself, and nor is what only holds separate tasks together. */
function isPatch({ parent, fanout }: Document): boolean {
  return !parent?.bounds && fanout?.strategy !== "separate";
}

function callsOf(
  task: Document,
  whole: Document | undefined,
  invocations: Invocation[],
  calls: z.infer<typeof Calls>,
): CallFacts[] {
  const steps = new Map(invocations.map((step) => [step.id, { ...step, staff: routeOf(step) ?? staffOf(task.route) }]));
  const workers = [...steps.values()].filter(({ kind }) => kind === "worker" || kind === "call").sort(byQueueing);
  // The strong model would have written one of several attempts.
  const spare = task.parent?.bounds && /^attempt-([2-9]|10)$/.test(task.parent.name);
  const served = spare ? undefined : calls.find(({ invocation, tokens }) => steps.has(invocation) && tokens?.[1]);
  return calls.map(({ invocation, started, ...call }) => {
    const own = steps.get(invocation);
    // A review is of the latest worker's work, or if it is of the plan, of the first one's.
    const worker = own ?? workers.findLast(({ queued }) => queued <= started) ?? workers[0];
    const workedFor = whole?.route ? staffOf(whole.route) : (worker?.staff ?? staffOf(task.route));
    return {
      ...call,
      day: dayOf(started),
      billed_to: own?.staff ?? staffOf(task.reviewer),
      worked_for: isDelegated(whole ?? task) ? workedFor : undefined,
      review: !own,
      first: invocation === served?.invocation,
    };
  });
}

const BLAMELESS = ["cancelled", "provider_unavailable", "sandbox_unavailable"];

function patchOf(task: Document, { state, createdAt }: Row, invocations: Invocation[]): PatchFacts {
  const { approval, phases = [], status = "" } = task;
  const checked = invocations.filter((_, index) => (invocations[index + 1]?.kind ?? "worker") !== "worker");
  const first = phases.find(
    ({ phase, outcome }) => phase === "gate" || (outcome === "failed" && (phase === "work" || phase === "audit")),
  );
  const stopped = first === phases.at(-1) && BLAMELESS.includes(status);
  const green = phases.find(({ phase, outcome }) => phase === "gate" && outcome === "passed");
  return {
    day: dayOf(approval?.at ?? task.phase_started_at ?? createdAt),
    turns: [...checked.sort(byQueueing).flatMap((step) => routeOf(step) ?? []), staffOf(task.route)],
    open: !approval && state !== "ended",
    accepted: Boolean(approval),
    first_pass: first && !stopped ? first.outcome === "passed" : null,
    ms: green ? Date.parse(green.ended_at) - createdAt.getTime() : null,
  };
}

function staffOf({ name, route, model }: z.infer<typeof Named> = {}): Staff {
  return { route: name ?? route ?? "(no route)", model: model ?? "(no model)" };
}

function routeOf({ route }: Invocation): Staff | undefined {
  return route === null ? undefined : staffOf(Named.parse(JSON.parse(route)));
}

function byQueueing(a: Invocation, b: Invocation): number {
  return a.queued - b.queued;
}

function dayOf(time: number | string | Date): string {
  return new Date(time).toISOString().slice(0, 10);
}
