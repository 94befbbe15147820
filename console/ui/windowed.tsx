import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

// Long diffs and logs are cut into blocks, and only those near the screen are in the page.

const BLOCK_ROWS = 50;

const listeners = new WeakMap<Element, (near: boolean) => void>();
const observers = new WeakMap<Node, IntersectionObserver>();

function observerFor(element: Element): IntersectionObserver {
  const root = element.closest(".scroller") ?? document;
  const observer =
    observers.get(root) ??
    new IntersectionObserver(
      (entries) => {
        for (const { target, isIntersecting } of entries) listeners.get(target)?.(isIntersecting);
      },
      { root, rootMargin: "800px 0px" },
    );
  observers.set(root, observer);
  return observer;
}

interface BlockProps {
  /** In pixels, until it has been measured. */
  height: number;
  /** It is always in the page, where the browser's own search finds it. */
  eager: boolean;
  id?: string;
  children: () => ComponentChildren;
}

export function Block({ height, eager, id, children }: BlockProps): VNode {
  const box = useRef<HTMLDivElement>(null);
  const measured = useRef<number>(undefined);
  const [near, setNear] = useState(false);
  useLayoutEffect(() => {
    const element = box.current;
    if (!element || eager) return;
    listeners.set(element, (now) => {
      // It may hold a comment that is half written.
      if (!now && element.querySelector("form, :focus")) return;
      if (!now && element.firstChild) measured.current = element.offsetHeight;
      setNear(now);
    });
    const observer = observerFor(element);
    observer.observe(element);
    return () => observer.unobserve(element);
  }, [eager]);
  const shown = eager || near;
  return (
    <div ref={box} id={id} style={{ height: shown ? "" : `${String(measured.current ?? height)}px` }}>
      {shown && children()}
    </div>
  );
}

interface Props<Row> {
  rows: Row[];
  rowHeight: number;
  /** Whether the block that starts at this row is always in the page. */
  eager: (start: number) => boolean;
  children: (rows: Row[], start: number) => ComponentChildren;
}

export function Windowed<Row>({ rows, rowHeight, eager, children }: Props<Row>): VNode {
  const starts = Array.from({ length: Math.ceil(rows.length / BLOCK_ROWS) }, (_, index) => index * BLOCK_ROWS);
  return (
    <>
      {starts.map((start) => (
        <Block key={start} height={Math.min(BLOCK_ROWS, rows.length - start) * rowHeight} eager={eager(start)}>
          {() => children(rows.slice(start, start + BLOCK_ROWS), start)}
        </Block>
      ))}
    </>
  );
}

const LONG_LINE = 2000;

export function isLong(text: string): boolean {
  return text.length > LONG_LINE;
}

/** Says how much it holds back. */
export function LongLine({ text }: { text: string }): VNode {
  const [whole, setWhole] = useState(false);
  if (whole || !isLong(text)) return <>{text}</>;
  return (
    <>
      {text.slice(0, LONG_LINE)}
      <button class="button small" onClick={() => setWhole(true)}>
        Show {(text.length - LONG_LINE).toLocaleString("en-US")} more characters
      </button>
    </>
  );
}
