import { Fragment, type VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { words } from "../format.js";
import { step } from "../shortcuts.js";
import { Mark } from "../ui/badge.js";
import { Form } from "../ui/form.js";
import { isLong, LongLine } from "../ui/windowed.js";
import { placeOf, type Comments } from "./comments.js";
import type { Finding, Placed } from "./findings.js";
import type { highlight, Token } from "./highlight.js";
import type { Line } from "./parse.js";

export interface Annotations {
  findings: Placed[];
  /** Absent where none can be written. */
  comments?: Comments;
  /** Absent until it has loaded. */
  highlight?: typeof highlight;
}

const SIGNS = { added: "+", removed: "−", same: "", remark: "" };
const ARROWS: Partial<Record<string, number>> = { ArrowDown: 1, ArrowUp: -1 };

export function FindingNote({ severity, check, kind, reason }: Finding): VNode {
  const tone = severity === "refuse" ? "bad" : "warn";
  return (
    <div class={`finding ${tone}`}>
      <Mark tone={tone} icon="alert" />
      <p>
        <strong>
          {severity === "refuse" ? "Refused" : "Flagged"}: {words(check ?? kind).toLowerCase()}.
        </strong>{" "}
        This {reason}
      </p>
    </div>
  );
}

interface Props extends Annotations {
  path: string;
  lines: Line[];
  /** The one line of the file that Tab stops at. The arrows reach the others. */
  entry?: Line;
}

export function Lines({ path, lines, entry, findings, comments, highlight }: Props): VNode {
  const tokens = useMemo(() => highlight?.(path, lines), [highlight, path, lines[0]]);
  const [editing, setEditing] = useState<Line[]>([]);
  return (
    <>
      {lines.map((line, index) => {
        const comment = comments?.on(path, line);
        const edit = (): void => setEditing([...editing, line]);
        const save = (text?: string): void => {
          comments?.set(path, line, text);
          setEditing(editing.filter((each) => each !== line));
        };
        return (
          <Fragment key={index}>
            <div class={`line ${line.kind}`}>
              <span class="n" data-n={line.before} />
              <span class="n" data-n={line.after} />
              <span class="sign" data-n={SIGNS[line.kind]}>
                {comments && line.kind !== "remark" && (
                  <button
                    class="add-comment"
                    aria-label={`Comment on ${placeOf({ path, line })}`}
                    tabIndex={line === entry ? 0 : -1}
                    onClick={edit}
                    onKeyDown={moveByArrow}
                  />
                )}
              </span>
              <Code text={line.text} tokens={tokens?.get(line)} />
            </div>
            {findings.map((each) => each.line === line && <FindingNote {...each.finding} />)}
            {comments && editing.includes(line) ? (
              <Editor text={comment?.text} save={save} />
            ) : (
              comment && (
                <div class="comment">
                  <p class="prose">{comment.text}</p>
                  <div class="actions">
                    <span class="muted">Not sent yet</span>
                    <button class="button small" onClick={edit}>
                      Edit
                    </button>
                    <button class="button small" onClick={() => save()}>
                      Remove
                    </button>
                  </div>
                </div>
              )
            )}
          </Fragment>
        );
      })}
    </>
  );
}

function moveByArrow(event: KeyboardEvent): void {
  const by = ARROWS[event.key];
  if (!by) return;
  event.preventDefault();
  step(".add-comment", by);
}

function Code({ text, tokens }: { text: string; tokens?: Token[] }): VNode {
  return (
    <code>
      {tokens && !isLong(text) ? (
        tokens.map(([piece, classes]) => (classes ? <span class={classes}>{piece}</span> : piece))
      ) : (
        <LongLine text={text} />
      )}
    </code>
  );
}

function Editor({ text, save }: { text?: string; save: (text?: string) => void }): VNode {
  const area = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(() => {
    const opener = document.activeElement;
    area.current?.focus();
    return () => {
      if (opener instanceof HTMLElement) opener.focus({ preventScroll: true });
    };
  }, []);
  return (
    <Form class="comment" onSubmit={(field) => save(field("text"))}>
      <textarea
        ref={area}
        name="text"
        rows={2}
        aria-label="Comment"
        placeholder="What should change here?"
        defaultValue={text}
        onKeyDown={({ key }) => {
          if (key === "Escape") save(text);
        }}
      />
      <div class="actions end">
        <button class="button small" type="button" onClick={() => save(text)}>
          Discard
        </button>
        <button class="button small primary">Add comment</button>
      </div>
    </Form>
  );
}
