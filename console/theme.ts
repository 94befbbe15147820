import { useEffect, useState } from "preact/hooks";
import { recall, remember } from "./storage.js";

export type Theme = "light" | "dark";

const system = matchMedia("(prefers-color-scheme: dark)");
const changes = new EventTarget();
let chosen = recall("localStorage", "theme");

const systemTheme = (): Theme => (system.matches ? "dark" : "light");
const current = (): Theme => (chosen === "light" || chosen === "dark" ? chosen : systemTheme());

export function applyTheme(): void {
  document.documentElement.dataset.theme = current();
  changes.dispatchEvent(new Event("change"));
}
system.addEventListener("change", applyTheme);

/** To toggle back to the system's theme is to follow the system again. */
export function toggleTheme(): void {
  chosen = current() === systemTheme() ? (system.matches ? "light" : "dark") : null;
  remember("localStorage", "theme", chosen);
  applyTheme();
}

export function useTheme(): Theme {
  const [theme, setTheme] = useState(current);
  useEffect(() => {
    const update = (): void => setTheme(current());
    changes.addEventListener("change", update);
    return () => changes.removeEventListener("change", update);
  }, []);
  return theme;
}
