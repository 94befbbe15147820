import type { VNode } from "preact";
import { Icon, type IconName } from "./icon.js";

export type Tone = "good" | "bad" | "warn" | "busy" | "accent" | "plain";

export interface Standing {
  label: string;
  tone: Tone;
  icon?: IconName;
}

const ICONS: Record<Tone, IconName> = {
  good: "passed",
  bad: "failed",
  warn: "clock",
  busy: "running",
  accent: "passed",
  plain: "stopped",
};

export function Badge({ label, tone, icon = ICONS[tone] }: Standing): VNode {
  return (
    <span class={`badge ${tone}`}>
      <Icon name={icon} /> {label}
    </span>
  );
}

/** A badge's icon alone, beside words that say the same. */
export function Mark({ tone, icon = ICONS[tone] }: Omit<Standing, "label">): VNode {
  return (
    <span class={`mark ${tone}`}>
      <Icon name={icon} />
    </span>
  );
}
