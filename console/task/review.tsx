import type { VNode } from "preact";
import { useLocation } from "preact-iso/router";
import { useState } from "preact/hooks";
import type { TaskDetail } from "../../proto/api.js";
import { taskPath } from "../../proto/task-path.js";
import { count } from "../../proto/text.js";
import { request, withQuery } from "../api.js";
import type { Comments } from "../diff/comments.js";
import { LineCounts } from "../diff/counts.js";
import { parseDiff, type DiffFile } from "../diff/parse.js";
import { Diff } from "../diff/view.js";
import { useAction, useLoad, type Loaded } from "../loading.js";
import { useMe } from "../session.js";
import { isActive } from "../tasks/standing.js";
import { Mark } from "../ui/badge.js";
import { Icon } from "../ui/icon.js";
import { Await, Empty, Notice, Problem } from "../ui/states.js";
import { Answers } from "./answer.js";
import { Checks } from "./checks.js";
import { Revise, type Deciding } from "./decisions.js";
import { awaitsReviewer, mayApprove, mayRevise, workOf } from "./moves.js";

interface Props extends Deciding {
  /** The task as it last was with the work that is on screen. It is not `task` if newer work has come. */
  shown: TaskDetail;
  comments: Comments;
  showLatest: () => void;
}

export function Review(props: Props): VNode {
  const { task, shown } = props;
  const { delta: asked } = useLocation().query;
  if (asked && asked !== shown.delta) return <Earlier task={task} delta={asked} />;
  if (shown.answer) {
    return (
      <>
        <Answers task={shown} answer={shown.answer} />
        <Bar {...props} ready />
      </>
    );
  }
  if (shown.delta && workOf(shown) === shown.delta) return <Changes {...props} delta={shown.delta} />;
  return (
    <>
      <Checks task={task} />
      <Empty
        icon="file"
        title={`No ${task.answers ? "answer" : "change"} ${isActive(task) ? "yet" : "was handed over"}`}
      >
        {isActive(task) && <p>It shows here once the worker has finished.</p>}
      </Empty>
    </>
  );
}

function diffPath({ id }: TaskDetail, delta: string, binary = false): string {
  return withQuery(taskPath(id, "/diff"), { delta, binary });
}

/** By the delta's name, so that it is the diff of the binding that came with that name. */
function useDiff(task: TaskDetail, delta: string): Loaded<DiffFile[]> {
  return useLoad(delta, async (signal) => parseDiff(await (await request(diffPath(task, delta), { signal })).text()));
}

function Toolbar({ task, delta, files }: { task: TaskDetail; delta: string; files: DiffFile[] }): VNode {
  return (
    <div class="toolbar">
      <strong>{count(files.length, "file")} changed</strong>
      <LineCounts of={files} />
      <span class="muted">
        {task.deltas.length > 1 && `Delta ${String(task.deltas.indexOf(delta) + 1)} of ${String(task.deltas.length)}`}
      </span>
      <a class="button small" href={`/v1${diffPath(task, delta, true)}`} download={`${delta}.patch`}>
        <Icon name="download" /> Patch
      </a>
    </div>
  );
}

function Earlier({ task, delta }: { task: TaskDetail; delta: string }): VNode {
  return (
    <>
      <Notice tone="plain" icon="info" title="This delta is not the one under review">
        <p>
          It is here to be read, and cannot be approved.{" "}
          <a href={taskPath(task.id, "?tab=review")}>Back to the review</a>
        </p>
      </Notice>
      <Await on={useDiff(task, delta)}>
        {(files) => (
          <>
            <Toolbar task={task} delta={delta} files={files} />
            <Diff key={delta} files={files} findings={[]} />
          </>
        )}
      </Await>
    </>
  );
}

function Changes({ delta, ...props }: Props & { delta: string }): VNode {
  const { task, shown, comments } = props;
  const diff = useDiff(task, delta);
  return (
    <>
      <Checks task={shown} />
      <Await on={diff}>
        {(files) => (
          <>
            <Toolbar task={task} delta={delta} files={files} />
            <Diff
              key={delta}
              files={files}
              findings={shown.findings}
              comments={mayRevise(shown) ? comments : undefined}
            />
          </>
        )}
      </Await>
      <Bar {...props} ready={diff.data !== undefined} />
    </>
  );
}

/** The only place that approves, and only once the work is `ready` on screen above it. */
function Bar({ task, shown, comments, decide, showLatest, ready }: Props & { ready: boolean }): VNode | null {
  const me = useMe();
  const [revising, setRevising] = useState(false);
  const { run, busy, error } = useAction();
  const work = task.answers ? "answer" : "change";
  if (shown !== task) {
    return (
      <div class="bar" role="alert">
        <Mark tone="warn" icon="alert" />
        <p>
          <strong>A newer {work} has replaced this one.</strong> What you see can no longer be approved.
          {comments.all.length > 0 && " Your unsent comments will not carry over."}
        </p>
        <button class="button primary" onClick={showLatest}>
          Show the newer {work}
        </button>
      </div>
    );
  }
  const [approves, revises] = [mayApprove(shown, me), mayRevise(shown)];
  if (!approves && !revises && !error) return null;
  function approve({ detail: clicks }: MouseEvent): void {
    // This button takes the place of "Show the newer change", so a double click there ends here.
    if (clicks < 2) run(() => decide("approve", { binding: shown.binding }));
  }
  const flags = shown.findings.length;
  return (
    <div class="bar">
      <Problem error={error} />
      <p class="muted">
        {comments.all.length > 0 ? (
          `${count(comments.all.length, "comment")} to send with a request for changes`
        ) : approves && shown.binding ? (
          <>
            You approve <code title={shown.binding}>{shown.binding.slice(0, 12)}</code>: exactly this {work}
            {flags > 0 && `, and its ${count(flags, "flag")}`}
          </>
        ) : (
          `The worker can take this ${work} further`
        )}
      </p>
      {revises && (
        <button class="button" onClick={() => setRevising(true)}>
          <Icon name="comment" /> {task.answers ? "Follow up" : "Request changes"}
        </button>
      )}
      {approves && (
        <button class="button primary" disabled={busy || !ready} onClick={approve}>
          <Icon name="check" /> {awaitsReviewer(shown) ? "Ask the reviewer again" : "Approve"}
        </button>
      )}
      {revising && <Revise task={shown} decide={decide} comments={comments.all} close={() => setRevising(false)} />}
    </div>
  );
}
