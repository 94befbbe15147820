import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { Icon } from "./icon.js";

export function Command({ text }: { text: string }): VNode {
  const code = useRef<HTMLElement>(null);
  const [copied, setCopied] = useState(false);
  async function copy(): Promise<void> {
    try {
      await navigator.clipboard.writeText(text);
      setCopied(true);
      setTimeout(() => setCopied(false), 2000);
    } catch {
      // Plain HTTP has no clipboard, so the text is left ready for the keyboard.
      if (code.current) getSelection()?.selectAllChildren(code.current);
    }
  }
  return (
    <span class="command">
      <code ref={code}>{text}</code>
      <button class="tool" type="button" title={copied ? "Copied" : "Copy the command"} onClick={() => void copy()}>
        <Icon name={copied ? "check" : "copy"} />
      </button>
    </span>
  );
}
