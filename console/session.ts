import { createContext } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";
import type { Me, Session } from "../proto/access.js";
import { ApiError, credentials, get, post } from "./api.js";
import { asError } from "./loading.js";

const TICKET_REFUSED = "That link has been used, or has expired.\nNext: run countersign open again";

interface State {
  session?: Session;
  /** Why there is no session, or nobody in it. */
  error?: Error;
}

export interface Sessions extends State {
  reload: () => void;
  signIn: (token: string) => Promise<void>;
  signOut: () => Promise<void>;
}

/** Takes it out of the address and the history before anything else happens. */
function takeTicket(): string | null {
  const ticket = new URLSearchParams(location.hash.slice(1)).get("ticket");
  if (ticket !== null) history.replaceState(null, "", location.pathname + location.search);
  return ticket;
}

const read = (): Promise<Session> => get("/session");

/** Tabs share one cookie, and each `countersign open` replaces the session. So every change asks for a new token. */
async function csrfOf(shown?: Me | null): Promise<string> {
  const { me, csrf } = await read();
  if (!me || me.name === shown?.name) return csrf;
  throw new Error(`Another tab has signed in as ${me.name}, so nothing was sent.\nNext: load the page again`);
}

export function useSessions(): Sessions {
  const [state, setState] = useState<State>({});

  credentials.csrf = () => csrfOf(state.session?.me);

  async function signIn(token: string): Promise<void> {
    setState({ session: await post<Session>("/session", { token }, (await read()).csrf) });
  }

  function load(error?: Error): void {
    read().then(
      (session) => setState({ session, error: session.me ? undefined : error }),
      (thrown: unknown) => setState({ error: asError(thrown) }),
    );
  }

  function start(): void {
    const ticket = takeTicket();
    if (ticket === null) load();
    else {
      signIn(ticket).catch((thrown: unknown) => load(isUnknown(thrown) ? new Error(TICKET_REFUSED) : asError(thrown)));
    }
  }

  useEffect(() => {
    credentials.onRefused = () => load(new Error("Your session has ended. Sign in to go on where you were."));
    start();
    addEventListener("hashchange", start);
    return () => removeEventListener("hashchange", start);
  }, []);

  async function signOut(): Promise<void> {
    await post("/session/end");
    setState({ session: await read() });
  }

  return { ...state, reload: start, signIn, signOut };
}

function isUnknown(thrown: unknown): boolean {
  return thrown instanceof ApiError && thrown.code === 401;
}

export const MeContext = createContext<Me | null>(null);

export function useMe(): Me {
  const me = useContext(MeContext);
  if (!me) throw new Error("nobody is signed in");
  return me;
}

export function seesEveryRepository({ grants }: Me): boolean {
  return grants.some(({ repository }) => repository === "*");
}

/** Only to leave out what the server would refuse. Without a repository, on any. */
export function mayStartTasks({ grants }: Me, repository?: string): boolean {
  const covers = (name: string): boolean => repository === undefined || name === repository || name === "*";
  return grants.some((grant) => grant.role !== "viewer" && covers(grant.repository));
}
