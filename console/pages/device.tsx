import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { post } from "../api.js";
import { useAction } from "../loading.js";
import { useMe } from "../session.js";
import { Field, Form } from "../ui/form.js";
import { Page } from "../ui/page.js";
import { Empty, Notice, Problem } from "../ui/states.js";

/** The code is never taken from the address, so that a link cannot sign a stranger's terminal in. */
export function Device(): VNode {
  const { name } = useMe();
  const [done, setDone] = useState(false);
  const { run, busy, error } = useAction();
  async function confirm(code?: string): Promise<void> {
    await post("/logins/confirm", { code });
    setDone(true);
  }
  return (
    <Page title="Sign a terminal in">
      <div class="card padded narrow">
        {done ? (
          <Empty icon="check" title="The terminal is signed in">
            <p>You can close this tab.</p>
          </Empty>
        ) : (
          <Form onSubmit={(field) => run(() => confirm(field("code")))}>
            <Notice tone="warn" icon="alert" title={`This signs a terminal in as ${name}`}>
              <p>
                It can then do all that you can. Type a code only if you ran <code>countersign login</code> yourself
                just now, and never one that somebody sent you.
              </p>
            </Notice>
            <Field label="The code in your terminal">
              <input name="code" class="device-code" autocomplete="off" spellcheck={false} required maxLength={40} />
            </Field>
            <Problem error={error} />
            <button class="button primary large" disabled={busy}>
              Sign the terminal in
            </button>
          </Form>
        )}
      </div>
    </Page>
  );
}
