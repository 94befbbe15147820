import { quote } from "shlex";
import { GitError } from "../../git/git.js";
import type { Connection } from "../../git/mirror.js";
import type { Credential } from "../../proto/remote.js";
import { Failure } from "../../proto/status.js";
import { clip, plain } from "../../proto/text.js";
import type { Outbound } from "../outbound.js";
import { mask, remember } from "../secrets/known.js";
import { Masker } from "../secrets/masker.js";
import { isHttp, type Location } from "./hosts.js";

const USERNAMES = { github: "x-access-token", gitlab: "oauth2", gitea: "countersign", git: "git" };
const REPLY_MS = 60_000;
const SSH = "ssh -o BatchMode=yes -o ConnectTimeout=30 -o ServerAliveInterval=30";

// Git gives no code for why a remote said no, only its words.
const DENIED = /could not read (Username|Password)|Authentication failed|error: 40[13]|Permission denied \(/;
const ABSENT = /repository '.*' not found|does not appear to be a git repository|not valid: is this a git repository/;
const REDIRECTED = /error: 30\d/;
const FOREIGN = /dubious ownership|unsafe repository/;
const DECLINED = /\[remote rejected\]/;

/** The way to one repository. It alone decides where a credential goes, and keeps it out of messages. */
export class Link {
  constructor(
    readonly outbound: Outbound,
    readonly location: Location,
    readonly credential: Credential | undefined,
    /** What to do when the credential is refused. */
    readonly remedy: string,
  ) {
    remember(credential?.token);
  }

  /** The way to a repository that this one names. The credential stays on its own scheme, host and port. */
  towards(location: Location): Link {
    const { url, host, address } = location;
    // Over ssh and on disk the server acts as its own account, so only a repository of the same host may lead there.
    if (["ssh:", "file:"].includes(url.protocol) && host !== this.location.host) {
      throw new Failure("needs_context", `${address} may be named only by a repository below ${host.url}.`);
    }
    return new Link(this.outbound, location, this.isOwn(url) ? this.credential : undefined, this.remedy);
  }

  /** The header for a git or LFS request to `url`. */
  authorization(url: URL): { authorization?: string } {
    return this.credential && this.isOwn(url) ? { authorization: `Basic ${this.basic(this.credential)}` } : {};
  }

  isOwn(url: URL): boolean {
    return isHttp(url) && url.origin === this.location.url.origin;
  }

  /** A server can repeat the credential in what it says. */
  redact(text: string): string {
    if (!this.credential) return text;
    const { token } = this.credential;
    return new Masker([this.basic(this.credential), token, encodeURIComponent(token)], "[token]").mask(text);
  }

  /** What a server said, fit to be shown. */
  quote(text: string): string {
    return clip(
      mask(plain(this.redact(text)))
        .replace(/\s+/g, " ")
        .trim(),
      600,
    );
  }

  denied(said: string): Failure {
    const { address } = this.location;
    const what = this.credential ? "refused the token" : "refused access";
    return new Failure("needs_context", `${address} ${what}: ${this.quote(said)}\nNext: ${this.remedy}`);
  }

  /** Runs git against the repository, and gives a failure its cause. */
  async reach<T>(work: (connection: Connection) => Promise<T>): Promise<T> {
    try {
      return await work({ address: this.location.address, settings: this.gitSettings() });
    } catch (error) {
      if (!(error instanceof GitError)) throw error;
      throw (REDIRECTED.test(error.stderr) && (await this.findMove())) || this.explain(error.stderr);
    }
  }

  private basic({ username = USERNAMES[this.location.host.kind], token }: Credential): string {
    return Buffer.from(`${username}:${token}`).toString("base64");
  }

  private gitSettings(): Record<string, string> {
    const { url, host } = this.location;
    const { authorization } = this.authorization(url);
    return {
      [`protocol.${url.protocol.slice(0, -1)}.allow`]: "always",
      "core.sshCommand": host.ssh_config ? `${SSH} -F ${quote(host.ssh_config)}` : SSH,
      // As our other requests do. Some proxies refuse without saying which method they want.
      "http.proxyAuthMethod": "basic",
      ...(isHttp(url) && this.outbound.gitSettings(url)),
      ...(authorization && { [`http.${url.origin}/.extraHeader`]: `Authorization: ${authorization}` }),
    };
  }

  /** Git follows no redirect, since it would take the credential along, and does not say where one leads. */
  private async findMove(): Promise<Moved | undefined> {
    const { address } = this.location;
    const url = new URL(`${address}/info/refs?service=git-upload-pack`);
    const request = { method: "GET", headers: this.authorization(url), signal: AbortSignal.timeout(REPLY_MS) };
    const reply = await this.outbound.send(url, request).catch(() => undefined);
    const { location = "" } = reply?.destroy().headers ?? {};
    const target = URL.canParse(location, url.href) ? new URL(location, url) : url;
    const to = /^(.+)\/info\/refs$/.exec(this.redact(target.origin + target.pathname))?.[1];
    return to === undefined || to === address ? undefined : new Moved(address, to);
  }

  private explain(stderr: string): Failure {
    const { address, url } = this.location;
    const said = stderr
      .replace(
        /^(hint:|To |error: failed to push|Please make sure|and the repository).*|^((remote|fatal|error):[ ]*)+|! \[remote rejected\] \w+ -> /gm,
        "",
      )
      .replace(/could not read (Username|Password).*/, "HTTP 401");
    if (DECLINED.test(stderr)) return new Declined(`${address} declined the push: ${this.quote(said)}`);
    if (DENIED.test(stderr)) return this.denied(said);
    // Git's own advice, to set safe.directory, would not help: a mirror reads none of the account's settings.
    if (url.protocol === "file:" && FOREIGN.test(stderr)) {
      return new Failure(
        "needs_context",
        `${address} belongs to another account, whose hooks would run as the server's.\nNext: register its ssh URL, or give the folder to the account that runs the server`,
      );
    }
    if (ABSENT.test(stderr)) {
      const hidden = isHttp(url) ? `, or hides it from ${this.credential ? "this token" : "those with no token"}` : "";
      const next = `check the URL${hidden && `; or ${this.remedy}`}`;
      return new Failure("needs_context", `There is no repository ${address}${hidden}.\nNext: ${next}`);
    }
    const cause = Object.assign(new Error(this.quote(said)), { code: /certificate/.test(stderr) ? "CERT" : undefined });
    const message = isHttp(url) ? this.outbound.explain(url, cause) : `${address} cannot be reached: ${cause.message}`;
    return new Failure("transport_error", message);
  }
}

/** The remote took the credential and refused the change, as it does for a protected branch. */
export class Declined extends Failure {
  constructor(message: string) {
    super("needs_context", message);
  }
}

export class Moved extends Failure {
  constructor(
    from: string,
    readonly to: string,
  ) {
    super("needs_context", `${from} has moved to ${to}.\nNext: countersign repo add ${to}`);
  }
}
