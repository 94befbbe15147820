import type { ComponentChildren, VNode } from "preact";
import { useLocation } from "preact-iso/router";
import type { Session } from "../../proto/access.js";
import { withQuery } from "../api.js";
import { useAction } from "../loading.js";
import type { Sessions } from "../session.js";
import { Field, Form } from "../ui/form.js";
import { Logo } from "../ui/icon.js";
import { useTitle } from "../ui/page.js";
import { Problem } from "../ui/states.js";

const FAILED = "Single sign-on failed. Try again; if it keeps failing, the server's log has the cause.";

/** Anyone can write a link, so none of the address's own words are shown. */
const SSO_ERRORS = new Map([
  ["denied", "The identity provider did not let you in."],
  ["expired", "That sign-in took too long, or was started in another browser. Try again."],
  ["no_role", "None of your groups has a role here. Ask an admin for one."],
  ["name_taken", "Another account already has your name. Ask an admin to sort that out."],
  ["disabled", "Your account is disabled. Ask an admin to enable it."],
]);

export function Gate({ title, children }: { title: string; children: ComponentChildren }): VNode {
  useTitle("Sign in");
  return (
    <main class="gate">
      <Logo />
      <h1>{title}</h1>
      <div class="card padded stack">{children}</div>
    </main>
  );
}

export function SignIn({ oidc, signIn, error }: Sessions & Pick<Session, "oidc">): VNode {
  const location = useLocation();
  const { sign_in_error: code, ...query } = location.query;
  const next = withQuery(location.path, query);
  const action = useAction();
  const refusal = code === undefined ? undefined : new Error(SSO_ERRORS.get(code) ?? FAILED);
  async function submit(token = ""): Promise<void> {
    await signIn(token);
    location.route(next, true);
  }
  return (
    <Gate title="Sign in to Countersign">
      <Problem error={action.error ?? refusal ?? error} />
      {oidc && (
        <>
          {/* With a target, the router leaves it to the browser. */}
          <a class="button primary large" target="_top" href={withQuery("/v1/oidc/start", { next })}>
            Continue with {oidc.name}
          </a>
          <p class="divider">or</p>
        </>
      )}
      <Form onSubmit={(field) => action.run(() => submit(field("token")))}>
        <Field label="API token">
          <input name="token" type="password" autocomplete="off" required maxLength={200} />
        </Field>
        <button class={`button large ${oidc ? "" : "primary"}`} disabled={action.busy}>
          Sign in
        </button>
      </Form>
      <p class="muted centred">
        From a terminal that is signed in, <code>countersign open</code> skips this page.
      </p>
    </Gate>
  );
}
