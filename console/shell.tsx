import { createContext, type ComponentChildren, type VNode } from "preact";
import { useLocation } from "preact-iso/router";
import { useErrorBoundary, useState } from "preact/hooks";
import type { TaskPage } from "../proto/search.js";
import { useAction, useGet } from "./loading.js";
import { mayStartTasks, useMe } from "./session.js";
import { SECTIONS, ShortcutList, useShortcuts } from "./shortcuts.js";
import { toggleTheme, useTheme } from "./theme.js";
import { Dialog } from "./ui/dialog.js";
import { Icon, Logo } from "./ui/icon.js";
import { Failed, Problem } from "./ui/states.js";

const COUNTED = 20;

/** Has the inbox counted again. */
export const Recount = createContext((): void => undefined);

interface Props {
  signOut: () => Promise<void>;
  children: ComponentChildren;
}

export function Shell({ signOut, children }: Props): VNode {
  const me = useMe();
  const location = useLocation();
  const theme = useTheme();
  const [dialog, setDialog] = useState<"keys" | "account">();
  const inbox = useGet<TaskPage>(`/tasks?inbox=true&limit=${String(COUNTED)}`, 10_000);
  const waiting = inbox.data?.tasks.length ?? 0;
  const close = (): void => setDialog(undefined);
  useShortcuts(() => setDialog("keys"));

  return (
    <div class="shell">
      <button class="skip button" onClick={() => document.querySelector("main")?.focus()}>
        Skip to content
      </button>
      <header class="sidebar">
        <a class="brand" href="/">
          <Logo /> Countersign
        </a>
        {mayStartTasks(me) && (
          <a class="button new-task" href="/new">
            <Icon name="plus" /> <span>New task</span>
          </a>
        )}
        <nav aria-label="Sections">
          {SECTIONS.map(({ path, name, icon }) => (
            <a href={path} aria-current={`/${location.path.split("/")[1] ?? ""}` === path ? "page" : undefined}>
              <Icon name={icon} /> {name}
              {path === "/" && waiting > 0 && (
                <span class="count">{`${String(waiting)}${inbox.data?.next ? "+" : ""}`}</span>
              )}
            </a>
          ))}
        </nav>
        <div class="account">
          <button class="who" aria-label={`Account of ${me.name}`} onClick={() => setDialog("account")}>
            <span class="avatar" aria-hidden="true" data-letter={me.name.charAt(0)} />
            <span class="clip">{me.name}</span>
          </button>
          <button class="tool keys" title="Keyboard shortcuts" onClick={() => setDialog("keys")}>
            <Icon name="keyboard" />
          </button>
          <button class="tool" title={`Use the ${theme === "dark" ? "light" : "dark"} theme`} onClick={toggleTheme}>
            <Icon name={theme === "dark" ? "sun" : "moon"} />
          </button>
        </div>
      </header>
      <main tabIndex={-1}>
        <Recount.Provider value={inbox.reload}>
          <Boundary>{children}</Boundary>
        </Recount.Provider>
      </main>
      {dialog === "keys" && (
        <Dialog title="Keyboard shortcuts" onClose={close}>
          <ShortcutList />
        </Dialog>
      )}
      {dialog === "account" && (
        <Dialog title={me.name} onClose={close}>
          <Account signOut={signOut} />
        </Dialog>
      )}
    </div>
  );
}

function Account({ signOut }: Pick<Props, "signOut">): VNode {
  const { grants } = useMe();
  const { run, error } = useAction();
  return (
    <>
      {grants.length === 0 && <p>You have no role yet. Ask an admin for one.</p>}
      <dl class="facts">
        {grants.map(({ repository, role }) => (
          <div>
            <dt>{repository === "*" ? "Every repository" : repository}</dt>
            <dd>{role}</dd>
          </div>
        ))}
      </dl>
      <Problem error={error} />
      <div class="actions end">
        <button class="button" onClick={() => run(signOut)}>
          <Icon name="out" /> Sign out
        </button>
      </div>
    </>
  );
}

function Boundary({ children }: Pick<Props, "children">): ComponentChildren {
  const [error] = useErrorBoundary() as [Error | undefined, unknown];
  return error ? <Failed error={error} retry={() => window.location.reload()} /> : children;
}
