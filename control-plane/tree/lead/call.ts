import { causeOf, Failure } from "../../../proto/status.js";
import type { LeadCall, LeadReply } from "../../../proto/tree.js";
import { readLeased, StaleLease, withLease, type Lease } from "../../fleet/leases.js";
import type { Services } from "../../services.js";
import { openSnapshot } from "../../tasks/intake/basis.js";
import { respec } from "../whole.js";
import { USAGE } from "./briefing.js";
import { ledBy, reportsOf } from "./children.js";
import { TOOLS } from "./tools.js";

/** Any sandbox can send one. Its lease, and nothing that it says, tells whose it is. */
export async function answerLeadCall(services: Services, lease: Lease, call: LeadCall): Promise<LeadReply> {
  try {
    return { ok: true, text: await perform(services, lease, call) };
  } catch (error) {
    if (!(error instanceof Failure) || error instanceof StaleLease) throw error;
    await withLease(services, lease, (change, invocation) => {
      change.record("lead_refused", { invocation, tool: TOOLS.has(call.args[0] ?? "") ? call.args[0] : undefined });
      return Promise.resolve();
    });
    // The next step, and the server's files, are for a person.
    const text = causeOf(error).replaceAll(services.configPath, "the configuration");
    return { ok: false, text };
  }
}

async function perform(
  services: Services,
  lease: Lease,
  { args: [name = "", ...args], input }: LeadCall,
): Promise<string> {
  const { task, manifest } = await readLeased(services.db, lease);
  const { fanout, route } = task;
  if (!fanout?.lead || manifest.kind !== "worker") {
    const why = route?.rung === "grunt" ? "A grunt never delegates" : "Only a task's lead can delegate or approve";
    throw new Failure("needs_context", `${why}. Do the work that you were given.`);
  }
  const tool = TOOLS.get(name);
  if (!tool) throw new Failure("needs_context", USAGE);
  const reports = reportsOf(task, await ledBy(services.db, task));
  using opened = await openSnapshot(services, task.snapshot, task.repository_name);
  const { text, change } = await tool({ services, task, fanout, lead: fanout.lead, reports, opened }, args, input);
  if (!change) return text;

  const lead = { ...fanout.lead, outcome: "directed" as const, ...change.lead };
  const subtasks = change.subtasks ?? fanout.subtasks;
  const spec = lead.outcome === "approves" ? {} : await respec(services, opened, task, { ...fanout, subtasks, lead });
  await withLease(services, lease, (transaction) =>
    transaction.dispatch({ type: "replanned", epoch: fanout.epoch, subtasks, lead, ...spec }),
  );
  return text;
}
