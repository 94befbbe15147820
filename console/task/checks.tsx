import type { ComponentChildren, VNode } from "preact";
import { join } from "shlex";
import type { GateRecord } from "../../proto/gate.js";
import type { Review } from "../../proto/review.js";
import type { TaskView } from "../../proto/task.js";
import { count } from "../../proto/text.js";
import { unquote } from "../diff/parse.js";
import { duration, words } from "../format.js";
import { Mark, type Standing } from "../ui/badge.js";
import { Icon } from "../ui/icon.js";
import { Bullets, Output } from "../ui/page.js";

interface Props extends Omit<Standing, "label"> {
  name: ComponentChildren;
  outcome: string;
  open?: boolean;
  children: ComponentChildren;
}

function Check({ name, outcome, open, children, ...look }: Props): VNode {
  return (
    <details class="check" open={open}>
      <summary>
        <Mark {...look} />
        <strong class="clip">{name}</strong>
        <span class="muted clip">{outcome}</span>
        <Icon name="chevron" />
      </summary>
      <div class="stack">{children}</div>
    </details>
  );
}

export function GateCheck(gate: GateRecord): VNode {
  const { argv, cwd, outcome, exit_code, detail, on_snapshot, output, duration_ms, hidden } = gate;
  const passed = outcome === "passed";
  const command = argv.length === 3 && argv[0] === "sh" && argv[1] === "-c" ? argv[2] : join(argv);
  const code = outcome === "failed" && exit_code !== null ? ` with exit code ${String(exit_code)}` : "";
  return (
    <Check
      tone={passed ? "good" : "bad"}
      name={
        <>
          {hidden ? "Hidden gate" : "Gate"} <code>{command}</code>
        </>
      }
      outcome={`${words(outcome)}${code} in ${duration(duration_ms)}`}
      open={!passed}
    >
      {detail && <p class="prose">{detail}</p>}
      {on_snapshot && (
        <p>
          {on_snapshot === "passed"
            ? "It passes on the untouched snapshot."
            : "It is red on the untouched snapshot too."}
        </p>
      )}
      <Output text={`${cwd === "." ? "" : `${cwd} `}$ ${String(command)}\n${output}`} />
    </Check>
  );
}

export function Verdict({ review, open, earlier }: { review: Review; open: boolean; earlier?: boolean }): VNode {
  const { checkpoint, decision, fingerprint, message, requested_changes } = review;
  const said = decision === null ? "No verdict" : decision === "approve" ? "Approved" : "Sent back";
  return (
    <Check
      tone={decision === "approve" ? "good" : decision === null ? "warn" : "bad"}
      icon={decision === null ? "alert" : undefined}
      name={`${words(checkpoint)} check${earlier ? " of an earlier version" : ""}`}
      outcome={fingerprint ? `${said} by ${fingerprint}` : said}
      open={open}
    >
      <p class="prose">{message}</p>
      <Bullets of={requested_changes} />
    </Check>
  );
}

/** The evidence for the work on screen: the audit, the gates and the reviewer's verdicts. */
export function Checks({ task }: { task: TaskView }): VNode | null {
  const { findings, gates, reviews, delta, worker_summary } = task;
  const audited = delta !== null && !task.answers;
  if (!audited && reviews.length === 0) return null;
  const refused = findings.some(({ severity }) => severity === "refuse");
  const latest = reviews.at(-1);
  const verdicts = reviews.filter(
    (each) => each === reviews.findLast(({ checkpoint }) => checkpoint === each.checkpoint),
  );
  return (
    <div class="card rows">
      {audited && (
        <Check
          tone={refused ? "bad" : findings.length > 0 ? "warn" : "good"}
          icon={findings.length > 0 ? "alert" : undefined}
          name="Audit"
          outcome={findings.length > 0 ? count(findings.length, "finding") : "No findings"}
          open={findings.length > 0}
        >
          {findings.length === 0 && <p>Every path is in scope, and nothing looks like gaming the gates.</p>}
          <Bullets
            of={findings.map(
              ({ file, line, reason }) => `${unquote(file)}${line === null ? "" : `:${String(line)}`} ${reason}`,
            )}
          />
        </Check>
      )}
      {gates.map((gate) => (
        <GateCheck {...gate} />
      ))}
      {verdicts.map((review) => (
        <Verdict
          key={review.id}
          review={review}
          earlier={review.checkpoint === "final" && task.binding !== null && review.binding !== task.binding}
          open={review === latest && (review.checkpoint === "final" || review.decision !== "approve")}
        />
      ))}
      {worker_summary && (
        <Check tone="plain" icon="comment" name="The worker says" outcome={worker_summary}>
          <p class="prose">{worker_summary}</p>
          <p class="muted">This is its own account, and no evidence.</p>
        </Check>
      )}
    </div>
  );
}
