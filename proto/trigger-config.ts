import * as z from "zod";
import { OWNER, PrincipalName } from "./actor.js";
import { Budget, TaskBudget } from "./budget.js";
import { listOf, Name, Prose, seconds, SecretVariable } from "./fields.js";
import { HttpUrl } from "./network.js";
import { Mode, Risk } from "./review.js";
import { TaskClass } from "./routing.js";
import { orJust } from "./spellings.js";
import { messageOf } from "./status.js";
import { TaskInput } from "./task-spec.js";
import { nextSlot } from "./trigger-cron.js";

// The server's `schedules`, `triggers` and `webhooks` settings.

const HOUR = 3600;
const WEEK = 7 * 24 * HOUR;

const Dollars = Budget.shape.usd.pipe(TaskBudget);

/** How a task is started when nobody is there to give flags. */
const Launch = z.object({
  repo: Prose.max(100).describe("A registered repository."),
  ref: Prose.max(1000).optional().describe("What to start from. By default its default branch."),
  worker: Name.optional().describe("The route that does the work."),
  reviewer: Name.optional().describe("The route that reviews it in Max."),
  lead: Name.optional().describe("The route that leads it."),
  mode: Mode.optional().describe("`max` adds an independent reviewer."),
  budget: Dollars.optional().describe("The dollars that one task may spend."),
  user: PrincipalName.default(OWNER).describe("The person whose tasks they are."),
});
export type Launch = z.infer<typeof Launch>;

const SecretSource = z.object({
  secret_env: SecretVariable.optional().describe("The variable that holds the shared secret."),
  secret_file: Prose.optional().describe("The file that holds the shared secret."),
});
export type SecretSource = z.infer<typeof SecretSource>;

const ONE_SECRET = "needs either secret_env or secret_file";

function hasOneSecret({ secret_env, secret_file }: SecretSource): boolean {
  return (secret_env === undefined) !== (secret_file === undefined);
}

const CRON_FORM = 'five fields (minute, hour, day, month, weekday) such as "0 6 * * mon", or a word such as "@weekly"';

const Cron = Prose.transform((typed, context) => {
  const cron = typed.replace(/\s+/g, " ").replace(/^@\w+$/, (word) => word.toLowerCase());
  // The parser would pad a short one, and read the first of six fields as seconds.
  if (!/^(\S+( \S+){4}|@(hourly|daily|weekdays|weekends|weekly|monthly|yearly|annually))$/.test(cron)) {
    context.addIssue(`must be ${CRON_FORM}`);
    return z.NEVER;
  }
  try {
    nextSlot({ cron, time_zone: "UTC" }, new Date());
  } catch (error) {
    context.addIssue(`"${cron}" names no time (${messageOf(error)}). It takes ${CRON_FORM}`);
  }
  return cron;
});

const TimeZone = Prose.transform((typed, context) => {
  try {
    // An abbreviation can stand for several zones: BST would be read as Dhaka.
    if (/\/|^(UTC|GMT)$/i.test(typed)) {
      return new Intl.DateTimeFormat("en", { timeZone: typed }).resolvedOptions().timeZone;
    }
  } catch {
    // It is refused below.
  }
  context.addIssue(`"${typed}" is not a time zone's full name, such as Europe/Berlin or UTC`);
  return z.NEVER;
});

export const ScheduleConfig = z.strictObject({
  cron: Cron.describe("Minute, hour, day, month and weekday, or a word such as `@weekly`. Put it in quotes."),
  time_zone: TimeZone.default("UTC").describe("A full name, such as `Europe/Berlin`."),
  ...Launch.shape,
  task: orJust("goal", TaskInput).describe("A goal, or the keys of a task file."),
  budget: z
    .custom((value) => value !== undefined, "is required: the dollars that one run may spend")
    .pipe(Dollars)
    .describe("The dollars that one run may spend."),
  timeout_seconds: seconds(WEEK).default(HOUR).describe("After this the task is cancelled. Time in the queue counts."),
  late_seconds: seconds(WEEK)
    .refine((value) => value >= 60, "must be at least 60 seconds")
    .default(HOUR)
    .describe("How long after its time a run may still start."),
});
export type ScheduleConfig = z.infer<typeof ScheduleConfig>;

const { shape } = TaskInput;

/** All of a task but its goal. Class and risk have defaults, since they would otherwise be guessed from the issue. */
const IssueTask = z.strictObject({
  kind: shape.kind,
  plan: shape.plan,
  allowed_paths: shape.allowed_paths,
  acceptance_criteria: shape.acceptance_criteria,
  constraints: shape.constraints,
  out_of_scope: shape.out_of_scope,
  risks: shape.risks,
  gates: shape.gates,
  complexity: shape.complexity,
  effort: shape.effort,
  private: shape.private,
  priority: shape.priority,
  runs_on: shape.runs_on,
  class: TaskClass.default("bulk_code").describe("What sort of work it is, for routing."),
  risk: Risk.default("low").describe("The least risk class."),
});

const Login = Prose.transform((typed) => typed.replace(/^@/, "").toLowerCase()).pipe(
  z.string().regex(/^[\w.-]{1,255}(\[bot\])?$/, "must be one account's name on the forge; write several as [a, b]"),
);

export const TriggerConfig = z
  .strictObject({
    ...Launch.shape,
    ...SecretSource.shape,
    allow: z
      .custom((value) => value !== undefined, "is required: the forge's accounts that may start and revise tasks")
      .pipe(listOf(Login, 10_000).refine((logins) => logins.length > 0, "must name an account"))
      .describe("The forge's accounts that may start and revise tasks."),
    label: Prose.max(255).default("countersign").describe("The label that starts a task."),
    command: z
      .string()
      .regex(/^[/@!][\w-]{1,64}$/, "must be one word that starts with /, @ or !")
      .default("/countersign")
      .describe("The first word of a comment that is an order."),
    draft: z.boolean().default(false).describe("Open pull requests as drafts."),
    task: IssueTask.prefault({}).describe("The keys of a task file, but for `goal`, `from` and `schema`."),
  })
  .refine(hasOneSecret, ONE_SECRET);
export type TriggerConfig = z.infer<typeof TriggerConfig>;

export const WebhookEvent = z.enum(["task.waiting", "task.ended", "schedule.missed"]);
export type WebhookEvent = z.infer<typeof WebhookEvent>;

export const WebhookConfig = z
  .strictObject({
    url: HttpUrl.describe("Where messages are posted."),
    ...SecretSource.shape,
    events: listOf(WebhookEvent, 100).default(WebhookEvent.options).describe("What it is told of."),
    retry_seconds: listOf(seconds(WEEK), 20)
      .default([5, 60, 300, HOUR / 2, 2 * HOUR, 6 * HOUR, 16 * HOUR])
      .describe("The wait before each retry."),
  })
  .refine(hasOneSecret, ONE_SECRET);
export type WebhookConfig = z.infer<typeof WebhookConfig>;

/** One label or comment would start a task for each of two triggers that share it. */
export const Triggers = z.record(Name, TriggerConfig).superRefine((triggers, context) => {
  const firstWith = new Map<string, string>();
  for (const [name, trigger] of Object.entries(triggers)) {
    for (const key of ["label", "command"] as const) {
      const signal = JSON.stringify([trigger.repo, key, trigger[key].toLowerCase()]);
      const first = firstWith.get(signal) ?? name;
      firstWith.set(signal, first);
      const message = `must differ from that of ${first}, which is on the same repository`;
      if (first !== name) context.addIssue({ code: "custom", path: [name, key], message });
    }
  }
});
