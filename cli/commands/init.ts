import { homedir } from "node:os";
import { resolve } from "node:path";
import { Failure } from "../../proto/status.js";
import { bullets, count, visible } from "../../proto/text.js";
import { readManifest, type PartKind } from "../init/manifest.js";
import { stepFor, type Step } from "../init/parts.js";
import { planRemoval, planSetup, type InitOptions, type Plan, type Setup } from "../init/plan.js";
import { cancelled, Questions } from "../init/questions.js";
import { writeParts } from "../init/write.js";
import { isInteractive, ok, type Report } from "../output.js";
import { renderTable } from "../render/table.js";

const WHAT: Record<PartKind, string> = {
  configuration: "providers and routes",
  key: "your key",
  policy: "gates",
  skill: "the skill",
  "mcp-json": "the MCP server",
  "mcp-toml": "the MCP server",
  hook: "the @ROUTE hook",
};

export async function init(options: InitOptions): Promise<Report> {
  const unasked = Boolean(options.yes ?? options.dryRun);
  if (!unasked && !options.remove && !isInteractive(options)) {
    const next = "countersign init --dry-run to see the plan, then countersign init --yes";
    throw new Failure("needs_context", `init asks questions only on a terminal, and without --json.\nNext: ${next}`);
  }
  const questions = new Questions(!unasked && isInteractive(options));
  const manifest = readManifest();
  // One entry serves every repository, so a later init must not move it to another configuration unasked.
  const config = options.config === undefined ? manifest.config : resolve(options.config);
  const plan = options.remove
    ? await planRemoval(manifest)
    : await planSetup({ ...options, config }, manifest, questions);
  let steps = plan.parts.map((part) => stepFor(part, manifest));

  const confirming = questions.asking && changesIn(steps) > 0;
  if (confirming) {
    console.log(`\n${describe(plan, steps)}\n`);
    if (!(await questions.confirm("Go ahead?", true))) throw cancelled();
  }
  if (!options.dryRun && steps.length > 0) steps = await writeParts(plan.parts, config);

  const { document, text } = ok(conclusion(plan, changesIn(steps), options), {
    dry_run: options.dryRun === true,
    changed: changesIn(steps),
    files: steps.map(({ path, kind, action, reason }) => ({ path, kind, action, reason })),
    ...plan.setup,
    notes: plan.notes,
  });
  return { document, text: [confirming ? "" : describe(plan, steps), text].filter(Boolean).join("\n\n") };
}

function changesIn(steps: Step[]): number {
  return steps.filter(({ text }) => text !== undefined).length;
}

function describe({ setup, notes }: Plan, steps: Step[]): string {
  const rows = steps.map(({ action, path, kind, reason }) => [
    action,
    path.startsWith(`${homedir()}/`) ? `~${path.slice(homedir().length)}` : path,
    reason ? `${WHAT[kind]}: ${reason}` : WHAT[kind],
  ]);
  const files = rows.length > 0 ? renderTable([["ACTION", "FILE", "FOR"], ...rows]) : "";
  return [files, visible(setup ? choicesIn(setup) : ""), visible(bullets(notes))].filter(Boolean).join("\n\n");
}

function choicesIn({ providers, gates }: Setup): string {
  return [
    ...providers.map(({ name, host, routes }) => `Code may be sent to ${name}, at ${host}: ${routes.join(", ")}.`),
    ...(gates?.length ? [`Every change must pass: ${gates.join("; ")}`] : []),
  ].join("\n");
}

function conclusion({ setup }: Plan, changes: number, { dryRun }: InitOptions): string {
  if (dryRun) return `Nothing was written. This would change ${count(changes, "file")}.`;
  if (!setup) {
    return changes > 0
      ? `Removed from ${count(changes, "file")}. Your tasks and receipts are kept.`
      : "Nothing to remove.";
  }
  const restart = setup.agents.length > 0 ? ' Start your agent anew, and tell it to "delegate" a change.' : "";
  const done = changes > 0 ? `Changed ${count(changes, "file")}.${restart}` : "Nothing to change.";
  return `${done}\nNext: ${setup.smoke}`;
}
