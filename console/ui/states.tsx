import { createContext, type ComponentChildren, type VNode } from "preact";
import { useContext } from "preact/hooks";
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
  // The same request would get the same refusal.
  const badAddress = (code === 400 || code === 404) && location.search !== "";
  return (
    <div role="alert">
      <Empty
        icon={code === 403 ? "lock" : "alert"}
        title={code === 403 ? "Your role does not cover this" : "This did not load"}
      >
        <p class="prose">{error.message}</p>
        {badAddress && (
          <a class="button" href={location.pathname}>
            Start over
          </a>
        )}
        {code !== 403 && !badAddress && (
          <button class="button" onClick={retry}>
            Try again
          </button>
        )}
      </Empty>
    </div>
  );
}

/** True inside something that already says that it may be out of date. */
const Warned = createContext(false);

function Outdated({ error }: { error: Error }): VNode {
  return (
    <div role="status">
      <Notice tone="warn" icon="alert" title="This may be out of date">
        <p class="prose">{error.message}</p>
      </Notice>
    </div>
  );
}

export function Await<T>({ on, children }: { on: Loaded<T>; children: (data: T) => ComponentChildren }): VNode {
  const warned = useContext(Warned);
  if (on.data !== undefined) {
    return (
      <Warned.Provider value={warned || on.error !== undefined}>
        {on.error && !warned && <Outdated error={on.error} />}
        {children(on.data)}
      </Warned.Provider>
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
