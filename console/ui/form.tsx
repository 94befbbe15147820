import type { ComponentChildren, VNode } from "preact";

/** Gives a field's text, trimmed, or undefined if it has none. */
export type Fields = (name: string) => string | undefined;

interface Props {
  onSubmit: (field: Fields) => void;
  class?: string;
  children: ComponentChildren;
}

export function Form({ onSubmit, class: names = "stack", children }: Props): VNode {
  return (
    <form
      class={names}
      onSubmit={(event) => {
        event.preventDefault();
        const data = new FormData(event.currentTarget);
        onSubmit((name) => (data.get(name) as string | null)?.trim() || undefined);
      }}
      onKeyDown={(event) => {
        if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.currentTarget.requestSubmit();
      }}
    >
      {children}
    </form>
  );
}

export function Field({ label, hint, children }: { label: string; hint?: string; children: ComponentChildren }): VNode {
  return (
    <label class="field">
      <span>
        {label} {hint && <small>{hint}</small>}
      </span>
      {children}
    </label>
  );
}
