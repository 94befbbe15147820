import type { VNode } from "preact";
import { useLocation } from "preact-iso/router";
import { useLayoutEffect } from "preact/hooks";
import type { IconName } from "./ui/icon.js";

export const SECTIONS: { path: string; name: string; icon: IconName; key: string }[] = [
  { path: "/", name: "Inbox", icon: "inbox", key: "i" },
  { path: "/tasks", name: "Tasks", icon: "tasks", key: "t" },
  { path: "/spend", name: "Spend", icon: "chart", key: "s" },
  { path: "/fleet", name: "Fleet", icon: "server", key: "f" },
  { path: "/audit", name: "Audit", icon: "shield", key: "a" },
];

/** Moves the focus among the elements that match. */
export function step(selector: string, by: number): void {
  const all = [...document.querySelectorAll<HTMLElement>(selector)];
  const at = all.findIndex((each) => each === document.activeElement);
  all[Math.max(0, at + by)]?.focus();
}

/** None of them decides anything: an approval takes a deliberate press of its button. */
export function useShortcuts(showHelp: () => void): void {
  const location = useLocation();
  useLayoutEffect(() => {
    let last = "";
    const single: Record<string, (() => void) | undefined> = {
      "?": showHelp,
      "/": () => document.querySelector<HTMLElement>("input[type=search]")?.focus(),
      n: () => location.route("/new"),
      j: () => step("[data-stop]", 1),
      k: () => step("[data-stop]", -1),
    };
    const onKey = (event: KeyboardEvent): void => {
      const typing = event.target instanceof Element && event.target.closest("input, textarea, select, dialog");
      if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
      const section = last === "g" && SECTIONS.find(({ key }) => key === event.key);
      const act = section ? () => location.route(section.path) : single[event.key];
      last = event.key;
      if (!act) return;
      event.preventDefault();
      act();
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);
}

export function ShortcutList(): VNode {
  const all = [
    ...SECTIONS.map(({ name, key }) => [`Go to ${name}`, "g", key]),
    ["New task", "n"],
    ["Search the list", "/"],
    ["Next or previous task or file", "j", "k"],
    ["Move between a diff's lines", "↑", "↓"],
    ["Comment on that line", "Enter"],
    ["Send a form", "Ctrl", "Enter"],
  ];
  return (
    <dl class="shortcuts">
      {all.map(([what, ...keys]) => (
        <div>
          <dt>{what}</dt>
          <dd>
            {keys.map((key) => (
              <kbd>{key}</kbd>
            ))}
          </dd>
        </div>
      ))}
    </dl>
  );
}
