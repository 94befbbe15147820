import { findCheckout, findCheckoutIfAny, type Checkout } from "../../git/checkout.js";
import { Fingerprint } from "../../proto/actor.js";
import { FINGERPRINT_HEADER } from "../../proto/api.js";
import type { Client } from "../../proto/client.js";
import { Failure } from "../../proto/status.js";

/** What a transport gives the tools. */
export interface Host {
  /** For a call that names no model. */
  fingerprint?: string;
  connect(how: { current: boolean }): Promise<Client>;
  /** Absent over HTTP, where this process's disk is not the caller's. */
  folder?: () => Promise<string>;
}

/** Sent in place of none, since a person's token with no fingerprint would count as the person. */
const UNDECLARED = "unknown:undeclared:default";

/** One call of a tool. Calls share nothing that changes. */
export class Call {
  readonly started = Date.now();
  private readonly fingerprint: string;

  constructor(
    private readonly host: Host,
    model: string | undefined,
    /** Aborts when the client gives up, or has had its reply. */
    readonly signal: AbortSignal,
    readonly progress: (message: string) => void,
  ) {
    this.fingerprint = model === undefined ? (host.fingerprint ?? UNDECLARED) : fingerprintOf(model);
  }

  async connect({ current = false } = {}): Promise<Client> {
    return (await this.host.connect({ current })).with({ [FINGERPRINT_HEADER]: this.fingerprint });
  }

  /** `instead` is the next step over HTTP. */
  async folder(instead: string): Promise<string> {
    if (this.host.folder) return this.host.folder();
    throw new Failure(
      "needs_context",
      `Over HTTP there is no checkout, only registered repositories.\nNext: ${instead}`,
    );
  }

  async checkout(instead: string): Promise<Checkout> {
    return findCheckout(await this.folder(instead));
  }

  async checkoutIfAny(): Promise<Checkout | undefined> {
    return this.host.folder && findCheckoutIfAny(await this.host.folder());
  }
}

/** The server's catalogue supplies the family. A fingerprint is taken as it stands, which an id like qwen3:32b is not. */
function fingerprintOf(model: string): string {
  const name = model.trim().replace(/\s+/g, "-");
  const parsed = Fingerprint.safeParse(/^[a-z]+:|:.*:/.test(name) ? name : `unknown:${name}`);
  if (parsed.success) return parsed.data;
  throw new Failure("needs_context", "model must be your own model's id, such as claude-opus-4-8.");
}
