import type { ComponentChildren, VNode } from "preact";
import { useEffect } from "preact/hooks";
import { clip, visible } from "../../proto/text.js";

interface Props {
  title: string;
  about?: ComponentChildren;
  actions?: ComponentChildren;
  children: ComponentChildren;
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${visible(clip(title, 80))} · Countersign`;
  }, [title]);
}

export function Page({ title, about, actions, children }: Props): VNode {
  useTitle(title);
  return (
    <div class="page">
      <div class="page-head">
        <div>
          <h1>{title}</h1>
          {about && <p class="muted">{about}</p>}
        </div>
        {actions && <div class="actions">{actions}</div>}
      </div>
      {children}
    </div>
  );
}

export function Card({ title, about, actions, children }: Props): VNode {
  return (
    <section class="card">
      <div class="card-head">
        <h2>{title}</h2>
        {about && <span class="muted">{about}</span>}
        {actions && <div class="actions">{actions}</div>}
      </div>
      {children}
    </section>
  );
}

export type Fact = [name: string, value: ComponentChildren];

/** Leaves out those that have no value. */
export function Facts({ of }: { of: Fact[] }): VNode {
  return (
    <dl class="facts">
      {of.map(
        ([name, value]) =>
          Boolean(value) && (
            <div>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

export function Figures({ of }: { of: [name: string, value: string, note: string][] }): VNode {
  return (
    <dl class="figures">
      {of.map(([name, value, note]) => (
        <div class="card">
          <dt>{name}</dt>
          <dd class="figure">{value}</dd>
          <dd class="muted">{note}</dd>
        </div>
      ))}
    </dl>
  );
}

export function Bullets({ of }: { of: string[] }): VNode | null {
  if (of.length === 0) return null;
  return (
    <ul class="bullets">
      {of.map((item) => (
        <li class="prose">{item}</li>
      ))}
    </ul>
  );
}

/** It scrolls, so the keyboard must be able to reach it. */
export function Output({ text }: { text: string }): VNode {
  return (
    <pre class="output" tabIndex={0}>
      {text}
    </pre>
  );
}

/** A link only for http and https. */
export function External({ href, children }: { href: string; children: ComponentChildren }): VNode {
  if (!/^https?:\/\//i.test(href)) return <span>{children}</span>;
  return (
    <a href={href} target="_blank" rel="noreferrer">
      {children}
    </a>
  );
}
