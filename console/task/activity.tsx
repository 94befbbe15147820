import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { TaskDetail } from "../../proto/api.js";
import { count } from "../../proto/text.js";
import { firstLine } from "../format.js";
import { isActive } from "../tasks/standing.js";
import { Badge } from "../ui/badge.js";
import { Icon, type IconName } from "../ui/icon.js";
import { Card } from "../ui/page.js";
import { Await } from "../ui/states.js";
import { LongLine, Windowed } from "../ui/windowed.js";
import { describeInvocation } from "./attempts.js";
import { useLog } from "./live.js";
import type { LogLine } from "./log.js";

const LINE_PX = 20;
/** So many lines at the end are always in the page. */
const EAGER_LINES = 200;

const ICONS: Partial<Record<LogLine["kind"], IconName>> = { action: "terminal", message: "comment", note: "info" };

export function Activity({ task }: { task: TaskDetail }): VNode {
  const active = isActive(task);
  const log = useLog(task.id, active);
  const about = active ? firstLine(task.message) : log.data && count(log.data.lines.length, "line");
  return (
    <Card title="Activity" about={about} actions={active && !log.error && <Badge label="Live" tone="busy" />}>
      <Await on={log}>
        {({ lines }) =>
          lines.length > 0 ? (
            <Lines task={task} lines={lines} />
          ) : (
            <p class="blank">
              {active ? "Nothing yet. The agent's steps show here as it takes them." : "This task has no log."}
            </p>
          )
        }
      </Await>
    </Card>
  );
}

function Lines({ task, lines }: { task: TaskDetail; lines: LogLine[] }): VNode {
  const box = useRef<HTMLDivElement>(null);
  const top = useRef(0);
  const [following, setFollowing] = useState(true);
  useLayoutEffect(() => {
    if (following) box.current?.scrollTo(0, box.current.scrollHeight);
  });
  function onScroll(): void {
    const { scrollTop = 0, scrollHeight = 0, clientHeight = 0 } = box.current ?? {};
    // Only the reader scrolls up. Lines that arrive must not end the following.
    if (scrollHeight - scrollTop - clientHeight < LINE_PX) setFollowing(true);
    else if (scrollTop < top.current) setFollowing(false);
    top.current = scrollTop;
  }
  const headingOf = (id: string): string => {
    const invocation = task.invocations.find((each) => each.id === id);
    return invocation ? describeInvocation(task, invocation) : id;
  };
  return (
    <div class="log">
      <div ref={box} class="scroller" role="group" aria-label="Log" tabIndex={0} onScroll={onScroll}>
        <Windowed rows={lines} rowHeight={LINE_PX} eager={(start) => start >= lines.length - EAGER_LINES}>
          {(some) =>
            some.map(({ kind, text, at }) => (
              <div class={`step step-${kind}`}>
                <time dateTime={at}>{at && new Date(at).toTimeString().slice(0, 8)}</time>
                <span>{at && ICONS[kind] && <Icon name={ICONS[kind]} />}</span>
                <span class="prose">
                  <LongLine text={kind === "heading" ? headingOf(text) : text} />
                </span>
              </div>
            ))
          }
        </Windowed>
      </div>
      {!following && (
        <button class="button small" onClick={() => setFollowing(true)}>
          Go to the end
        </button>
      )}
    </div>
  );
}
