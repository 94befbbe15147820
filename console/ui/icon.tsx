import type { VNode } from "preact";

const RING = "M14.25 8a6.25 6.25 0 1 1-12.5 0 6.25 6.25 0 0 1 12.5 0Z";

const PATHS = {
  alert: "M8 2 14.5 13.5h-13ZM8 6.5v3M8 11.5v.01",
  chart: "M2 2v12h12M5.5 11V8M8.75 11V4.5M12 11V6.5",
  check: "m3 8.5 3.25 3.25L13 4.5",
  chevron: "m6 3.5 4.5 4.5L6 12.5",
  clock: `${RING}M8 4.75V8l2.25 1.5`,
  close: "m4 4 8 8M12 4l-8 8",
  comment: "M2.5 3h11v8H8l-3 2.5V11H2.5Z",
  copy: "M5.5 5.5h8v8h-8ZM10.5 3.5v-1h-8v8h1",
  download: "M8 2v8M4.75 7 8 10.25 11.25 7M2.5 13.5h11",
  failed: `${RING}m-8.4-2.15 4.3 4.3m0-4.3-4.3 4.3`,
  file: "M3.5 1.75h5.5l3.5 3.5v9h-9ZM9 1.75v3.5h3.5",
  inbox: "M2 9l1.75-6h8.5L14 9v4H2ZM2 9h3.5l1 1.75h3l1-1.75H14",
  info: `${RING}M8 7.5V11M8 5.2v.01`,
  keyboard: "M1.5 4h13v8h-13ZM4.25 6.75h.01M6.75 6.75h.01M9.25 6.75h.01M11.75 6.75h.01M5.5 9.5h5",
  lock: "M3.5 7h9v6.5h-9ZM5.5 7V5a2.5 2.5 0 0 1 5 0v2",
  moon: "M13.5 9.5A5.75 5.75 0 0 1 6.5 2.5a5.75 5.75 0 1 0 7 7Z",
  out: "M6.5 2.5h-4v11h4M6.5 8H14M11 5l3 3-3 3",
  passed: `${RING}m-8.9.2 1.9 1.9 3.5-3.9`,
  plus: "M8 3v10M3 8h10",
  pull: "M4 5.5v5M12 10.5V6a2 2 0 0 0-2-2H8M9.5 2.25 7.75 4 9.5 5.75M4 2a1.75 1.75 0 1 0 .01 0ZM4 10.5a1.75 1.75 0 1 0 .01 0ZM12 10.5a1.75 1.75 0 1 0 .01 0Z",
  question: `${RING}M6.25 6.4A1.75 1.75 0 1 1 8 8.2V9M8 11.2v.01`,
  ring: RING,
  running: "M14.25 8A6.25 6.25 0 1 1 8 1.75",
  search: "M11.5 7a4.5 4.5 0 1 1-9 0 4.5 4.5 0 0 1 9 0ZM10.3 10.3 14 14",
  server: "M2 2.5h12V7H2ZM2 9h12v4.5H2ZM4.5 4.75h.01M4.5 11.25h.01",
  shield: "M8 1.75 13.25 3.5V8c0 3-2.25 5.25-5.25 6.25C5 13.25 2.75 11 2.75 8V3.5ZM5.75 8l1.6 1.6 3-3.3",
  stopped: `${RING}M5.5 8h5`,
  sun: "M10.75 8a2.75 2.75 0 1 1-5.5 0 2.75 2.75 0 0 1 5.5 0ZM8 1.25v1.25M8 13.5v1.25M1.25 8H2.5M13.5 8h1.25M3.2 3.2l.9.9M11.9 11.9l.9.9M3.2 12.8l.9-.9M11.9 4.1l.9-.9",
  tasks: "m2 4.25 1.25 1.25L5.5 3M8 4.25h6M2 11.25l1.25 1.25L5.5 10M8 11.25h6",
  terminal: "m3 4.5 3.5 3.5L3 11.5M8.5 12H13",
};
export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class={`icon icon-${name}`} viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

export function Logo(): VNode {
  return (
    <svg class="logo" viewBox="0 0 24 24" aria-hidden="true">
      <rect width="24" height="24" rx="6" />
      <path d="m4.5 12.5 3.5 3.5 7-8m-2.7 7.3.7.7 7-8" />
    </svg>
  );
}
