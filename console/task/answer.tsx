import type { VNode } from "preact";
import type { Answer, Claim } from "../../proto/answer.js";
import type { TaskDetail } from "../../proto/api.js";
import type { Ruling } from "../../proto/ruling.js";
import { taskPath } from "../../proto/task-path.js";
import { words } from "../format.js";
import { Badge } from "../ui/badge.js";
import { Bullets, Card, Output } from "../ui/page.js";
import { Notice } from "../ui/states.js";
import { Checks } from "./checks.js";

export function Answers({ task, answer }: { task: TaskDetail; answer: Answer }): VNode {
  return (
    <>
      <Checks task={task} />
      {task.turns.map((turn) => (
        <>
          <AnswerCard title="An earlier answer" {...turn.answer} />
          <Notice tone="plain" icon="comment" title="Follow-up">
            <p class="prose">{turn.follow_up}</p>
          </Notice>
        </>
      ))}
      <AnswerCard title="The answer" {...answer} />
    </>
  );
}

function AnswerCard({ title, summary, data, claims, incomplete, problems }: Answer & { title: string }): VNode {
  return (
    <Card title={title}>
      <div class="stack padded">
        {problems.length > 0 && (
          <Notice tone="bad" title="It failed its checks">
            <Bullets of={problems} />
          </Notice>
        )}
        <p class="prose">{summary}</p>
        {data !== undefined && <Output text={JSON.stringify(data, null, 2)} />}
        {incomplete.length > 0 && (
          <Notice tone="plain" icon="info" title="Incomplete, skipped or out of scope">
            <Bullets of={incomplete} />
          </Notice>
        )}
      </div>
      {claims.length > 0 && (
        <ol class="rows footer">
          {claims.map((claim, index) => (
            <ClaimRow {...claim} number={index + 1} />
          ))}
        </ol>
      )}
    </Card>
  );
}

function ClaimRow({
  number,
  text,
  severity,
  citations,
  sum,
  verified,
  note,
  ruling,
}: Claim & { number: number }): VNode {
  return (
    <li class="stack padded">
      <div class="actions">
        <strong>Claim {number}</strong>
        {severity && (
          <Badge
            label={words(severity)}
            tone={severity === "high" ? "bad" : severity === "medium" ? "warn" : "plain"}
            icon="alert"
          />
        )}
        <Badge
          label={verified ? "Citations checked" : "Not verified"}
          tone={verified ? "good" : "warn"}
          icon={verified ? undefined : "question"}
        />
      </div>
      <p class="prose">{text}</p>
      {note && <p class="muted prose">{note}</p>}
      {citations.map(({ path, line, end_line, quote, before }) => (
        <div>
          <code class="muted">
            {path}
            {line !== undefined && `:${String(line)}`}
            {end_line !== undefined && end_line !== line && `-${String(end_line)}`}
            {before && " (before the change)"}
          </code>
          {quote && <Output text={quote} />}
        </div>
      ))}
      {sum && <code>{`${sum.terms.join(" + ")} = ${String(sum.total)}`}</code>}
      {ruling && <CouncilRuling {...ruling} />}
    </li>
  );
}

function CouncilRuling({ class: kind, rounds, verdict, found_by, verification, votes, settled }: Ruling): VNode {
  return (
    <Notice
      tone="plain"
      icon="shield"
      title={`The council: ${words(kind ?? (rounds > 0 ? "disputed" : "not classed"))}`}
    >
      <p>
        Found by {found_by.join(", ")}.{" "}
        {verification && (
          <a
            href={taskPath(verification.task)}
          >{`Checked by ${verification.route}: ${words(verdict ?? "no verdict")}`}</a>
        )}
      </p>
      <Bullets of={votes.map((vote) => `${vote.route}: ${words(vote.class)}. ${vote.reason}`)} />
      {settled && <p class="prose">{`Settled by ${settled.by.name}: ${settled.words}`}</p>}
    </Notice>
  );
}
