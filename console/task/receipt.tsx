import type { VNode } from "preact";
import type { Envelope } from "../../proto/receipt-envelope.js";
import { describeApproval, describeReview } from "../../proto/receipt-text.js";
import type { Statement } from "../../proto/receipt.js";
import { taskPath } from "../../proto/task-path.js";
import type { TaskView } from "../../proto/task.js";
import { count } from "../../proto/text.js";
import { get } from "../api.js";
import { dateTime, words } from "../format.js";
import { useLoad } from "../loading.js";
import { Command } from "../ui/command.js";
import { Icon } from "../ui/icon.js";
import { Card, Facts } from "../ui/page.js";
import { Await } from "../ui/states.js";

export function Receipt({ task }: { task: TaskView }): VNode {
  const path = taskPath(task.id, "/receipt");
  const file = `receipt-${task.id}.json`;
  const receipt = useLoad(String(task.binding), (signal) => get<Envelope>(path, signal));
  const download = (
    <a class="button small" href={`/v1${path}`} download={file}>
      <Icon name="download" /> Download
    </a>
  );
  return (
    <Await on={receipt}>
      {(envelope) => (
        <Card title="Receipt" about="A signed approval of one binding" actions={download}>
          <div class="stack padded">
            <Contents {...envelope} />
            <p class="muted">This page does not check the signature. With the server's public key, anyone can:</p>
            <Command text={`countersign verify ${file}`} />
          </div>
        </Card>
      )}
    </Await>
  );
}

function Contents({ payload, signatures }: Envelope): VNode {
  const bytes = Uint8Array.from(atob(payload), (char) => char.charCodeAt(0));
  const { predicate } = JSON.parse(new TextDecoder().decode(bytes)) as Statement;
  const { quorums = [] } = predicate;
  const hash = (value?: string | null): VNode | null => (value ? <code>{value}</code> : null);
  const lines = (all: string[]): VNode | null => (all.length > 0 ? <p class="prose">{all.join("\n")}</p> : null);
  return (
    <Facts
      of={[
        ["Issued", dateTime(predicate.issued_at)],
        ["Mode", words(predicate.mode)],
        ["Approved by", lines(predicate.approvals.map(describeApproval))],
        [
          "Required",
          lines(
            quorums.map(
              ({ needed, source, met_by }) =>
                `${count(needed, "approver")}, for ${source}: met by ${met_by.join(", ")}`,
            ),
          ),
        ],
        ["Reviewer", lines(predicate.reviews.map(describeReview))],
        [
          "Written by",
          lines(
            predicate.worker_models.map((model) => model.observed_fingerprint ?? model.served ?? "an unknown model"),
          ),
        ],
        ["Unread files", lines(predicate.unread)],
        ["Binding", hash(predicate.binding)],
        ["Base commit", hash(predicate.base_commit)],
        predicate.answer ? ["Answer", hash(predicate.answer.sha256)] : ["Resulting tree", hash(predicate.result_tree)],
        ["Ledger entry", predicate.ledger.seq],
        ["Signing key", hash(signatures[0]?.keyid)],
      ]}
    />
  );
}
