import type { ComponentChildren, VNode } from "preact";
import { ApiError } from "../api.js";
import type { Loaded } from "../loading.js";
import { Mark, type Tone } from "./badge.js";
import { Icon, type IconName } from "./icon.js";

interface Titled {
  icon: IconName;
  title: string;
  children?: ComponentChildren;
}

export function Empty({ icon, title, children }: Titled): VNode {
  return (
    <div class="empty">
      <span class="emblem">
        <Icon name={icon} />
      </span>
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Notice({ tone, icon, title, children }: Omit<Titled, "icon"> & { tone: Tone; icon?: IconName }): VNode {
  return (
    <div class={`notice ${tone}`}>
      <Mark tone={tone} icon={icon} />
      <div>
        <strong>{title}</strong>
        {children}
      </div>
    </div>
  );
}

export function Problem({ error }: { error?: Error }): VNode | null {
  if (!error) return null;
  return (
    <div class="notice bad" role="alert">
      <Mark tone="bad" icon="alert" />
      <p class="prose">{error.message}</p>
    </div>
  );
}

export function Failed({ error, retry }: { error: Error; retry: () => void }): VNode {
  const code = error instanceof ApiError ? error.code : undefined;
  return (
    <div role="alert">
      <Empty
        icon={code === 403 ? "lock" : "alert"}
        title={code === 403 ? "Your role does not cover this" : "This did not load"}
      >
        <p class="prose">{error.message}</p>
        {code !== 403 && (
          <button class="button" onClick={retry}>
            Try again
          </button>
        )}
      </Empty>
    </div>
  );
}

export function Outdated({ error }: { error?: Error }): VNode | null {
  if (!error) return null;
  return (
    <div role="status">
      <Notice tone="warn" icon="alert" title="This may be out of date">
        <p class="prose">{error.message}</p>
      </Notice>
    </div>
  );
}

export function Await<T>({ on, children }: { on: Loaded<T>; children: (data: T) => ComponentChildren }): VNode {
  if (on.data !== undefined) {
    return (
      <>
        <Outdated error={on.error} />
        {children(on.data)}
      </>
    );
  }
  if (on.error) return <Failed error={on.error} retry={on.reload} />;
  return (
    <div class="skeleton" role="status" aria-label="Loading">
      <i />
      <i />
      <i />
    </div>
  );
}
