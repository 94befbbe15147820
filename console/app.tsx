import type { VNode } from "preact";
import { Route, Router } from "preact-iso/router";
import { Audit } from "./pages/audit.js";
import { Device } from "./pages/device.js";
import { Fleet } from "./pages/fleet.js";
import { Inbox } from "./pages/inbox.js";
import { NewTask } from "./pages/new-task.js";
import { Gate, SignIn } from "./pages/sign-in.js";
import { Tasks } from "./pages/tasks.js";
import { MeContext, useSessions } from "./session.js";
import { Shell } from "./shell.js";
import { Spend } from "./spend/page.js";
import { TaskPage } from "./task/page.js";
import { Page } from "./ui/page.js";
import { Empty, Failed } from "./ui/states.js";

export function App(): VNode | null {
  const sessions = useSessions();
  const { session, error } = sessions;
  if (!session) {
    if (!error) return null;
    return (
      <Gate title="Countersign">
        <Failed error={error} retry={sessions.reload} />
      </Gate>
    );
  }
  if (!session.me) return <SignIn {...sessions} oidc={session.oidc} />;
  return (
    <MeContext.Provider value={session.me} key={session.me.token}>
      <Shell signOut={sessions.signOut}>
        <Router onRouteChange={() => document.querySelector("main")?.focus({ preventScroll: true })}>
          <Route path="/" component={Inbox} />
          <Route path="/tasks" component={Tasks} />
          <Route path="/tasks/:id" component={TaskPage} />
          <Route path="/new" component={NewTask} />
          <Route path="/spend" component={Spend} />
          <Route path="/fleet" component={Fleet} />
          <Route path="/audit" component={Audit} />
          <Route path="/device" component={Device} />
          <Route default component={NotFound} />
        </Router>
      </Shell>
    </MeContext.Provider>
  );
}

function NotFound(): VNode {
  return (
    <Page title="Not found">
      <Empty icon="search" title="There is no such page">
        <a class="button" href="/">
          Go to the inbox
        </a>
      </Empty>
    </Page>
  );
}
