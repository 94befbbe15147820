import type { VNode } from "preact";
import { useLocation } from "preact-iso/router";
import { useEffect, useRef, useState } from "preact/hooks";
import { withQuery } from "../api.js";
import { Icon } from "./icon.js";

// Filters and pages live in the address, so that a view can be shared and the back button works.

const TYPING_MS = 250;

function useFilter(name: string): [string, (value: string) => void] {
  const location = useLocation();
  const set = (value: string): void => {
    // Read afresh, since another filter may have changed while this one was being typed.
    const query = Object.fromEntries(new URLSearchParams(window.location.search));
    location.route(withQuery(location.path, { ...query, [name]: value, before: null }), true);
  };
  return [location.query[name] ?? "", set];
}

interface Named {
  name: string;
  label: string;
}

export function TextFilter({ name, label, type = "text" }: Named & { type?: "text" | "search" | "date" }): VNode {
  const [value, set] = useFilter(name);
  const [typed, setTyped] = useState<string>();
  const timer = useRef<number>(undefined);
  useEffect(() => () => clearTimeout(timer.current), []);
  return (
    <label class={`filter filter-${type}`}>
      {type === "search" && <Icon name="search" />}
      {type === "date" && <span class="muted">{label}</span>}
      <input
        // Preact types each kind of input apart, and these three take the same attributes.
        // eslint-disable-next-line @typescript-eslint/no-unnecessary-type-assertion -- tsc refuses it without
        type={type as "text"}
        aria-label={label}
        placeholder={label}
        maxLength={200}
        value={typed ?? value}
        onInput={({ currentTarget }) => {
          setTyped(currentTarget.value);
          clearTimeout(timer.current);
          timer.current = window.setTimeout(() => {
            set(currentTarget.value);
            setTyped(undefined);
          }, TYPING_MS);
        }}
      />
    </label>
  );
}

export function ChoiceFilter({ name, label, choices }: Named & { choices: [value: string, label: string][] }): VNode {
  const [value, set] = useFilter(name);
  return (
    <select aria-label={label} value={value} onChange={({ currentTarget }) => set(currentTarget.value)}>
      {choices.map(([each, text]) => (
        <option value={each}>{text}</option>
      ))}
    </select>
  );
}

/** The query's values for these names, less those that are blank. */
export function useFilters(names: string[]): Record<string, string> {
  const { query } = useLocation();
  return Object.fromEntries(names.flatMap((name) => (query[name]?.trim() ? [[name, query[name].trim()]] : [])));
}

export function Pager({ next }: { next: string | null }): VNode | null {
  const { path, query } = useLocation();
  if (!next && !query.before) return null;
  const link = (before: string | null, text: string): VNode => (
    <a class="button" href={withQuery(path, { ...query, before })} onClick={() => scrollTo(0, 0)}>
      {text}
    </a>
  );
  return (
    <nav class="actions end" aria-label="Pages">
      {query.before && link(null, "Newest")}
      {next && link(next, "Older")}
    </nav>
  );
}
