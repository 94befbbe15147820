import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { useLoad } from "../loading.js";
import { Mark } from "../ui/badge.js";
import { Icon } from "../ui/icon.js";
import { Block, Windowed } from "../ui/windowed.js";
import { LineCounts } from "./counts.js";
import { placeFindings, type Finding } from "./findings.js";
import { FindingNote, Lines, type Annotations } from "./lines.js";
import type { DiffFile } from "./parse.js";

// These match the style sheet.
const LINE_PX = 20;
const HEAD_PX = 56;
const INDEX_PX = 28;

/** So many rows at the start are always in the page. */
const EAGER_ROWS = 300;
const ROWS_IN_HEAD = 5;

interface Props extends Pick<Annotations, "comments"> {
  files: DiffFile[];
  findings: Finding[];
}

export function Diff({ files, findings, comments }: Props): VNode {
  const highlight = useLoad("highlighter", () => import("./highlight.js")).data?.highlight;
  const findingsIn = (file: DiffFile): Annotations["findings"] => placeFindings(file, findings);
  let rows = 0;
  return (
    <div class="diff">
      {files.length > 1 && (
        <details class="card index" open={files.length > 3}>
          <summary>
            <Icon name="chevron" /> Go to a file
          </summary>
          <div class="scroller">
            <Windowed rows={files} rowHeight={INDEX_PX} eager={(start) => start === 0}>
              {(some, start) =>
                some.map((file, index) => (
                  <button onClick={() => document.getElementById(`file-${String(start + index)}`)?.scrollIntoView()}>
                    <span class="clip mono">{file.path}</span>
                    {findingsIn(file).length > 0 && <Mark tone="warn" icon="alert" />}
                    <span class="clip muted">{file.notes.join(", ")}</span>
                    <LineCounts of={[file]} />
                  </button>
                ))
              }
            </Windowed>
          </div>
        </details>
      )}
      {files.map((file, index) => {
        const room = EAGER_ROWS - rows;
        rows += file.lines.length + ROWS_IN_HEAD;
        return (
          <Block
            key={index}
            id={`file-${String(index)}`}
            height={HEAD_PX + file.lines.length * LINE_PX}
            eager={room > 0}
          >
            {() => (
              <File file={file} room={room} findings={findingsIn(file)} comments={comments} highlight={highlight} />
            )}
          </Block>
        );
      })}
    </div>
  );
}

function File({ file, room, ...annotations }: { file: DiffFile; room: number } & Annotations): VNode {
  const [open, setOpen] = useState(true);
  const { path, notes, lines, binary } = file;
  const elsewhere = annotations.findings.filter(({ line }) => !line);
  return (
    <div class="card file">
      <button class="file-head" aria-expanded={open} onClick={() => setOpen(!open)} data-stop>
        <Icon name="chevron" />
        <span class="path mono">{path}</span>
        {notes.map((note) => (
          <span class="tag">{note}</span>
        ))}
        {lines.length > 0 && <LineCounts of={[file]} />}
      </button>
      {elsewhere.map(({ finding }) => (
        <FindingNote {...finding} />
      ))}
      {open && lines.length === 0 && (
        <p class="blank">
          {binary ? "No diff can show this content. An approval covers it unread." : "No line changed."}
        </p>
      )}
      {open && (
        <Windowed rows={lines} rowHeight={LINE_PX} eager={(start) => start < room}>
          {(some) => <Lines path={path} lines={some} entry={lines[1]} {...annotations} />}
        </Windowed>
      )}
    </div>
  );
}
