import type { VNode } from "preact";
import { Output } from "../ui/page.js";

/** The server indents what it quotes from a program or a subtask. */
const QUOTED = /((?:^ {2}.*\n?)+)/m;
const CODE = /(`[^`\n]+`|\bcountersign [a-z][^,\n]*)/;

/** A task's message, which was laid out for a terminal. Both patterns capture, so every second piece is a match. */
export function Message({ text }: { text: string }): VNode {
  return (
    <>
      {text.split(QUOTED).map((part, index) =>
        index % 2 === 1 ? (
          <Output text={part.replace(/^ {2}/gm, "").trimEnd()} />
        ) : (
          part.trim() && (
            <p class="prose">
              {part
                .trim()
                .split(CODE)
                .map((piece, at) => (at % 2 === 1 ? <code>{piece.replace(/^`|`$/g, "")}</code> : piece))}
            </p>
          )
        ),
      )}
    </>
  );
}
