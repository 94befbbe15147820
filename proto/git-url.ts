import { pathToFileURL } from "node:url";

export interface GitUrl {
  url: URL;
  /** What git is given. It differs from `url` for `host:path`, whose path starts from the account's home. */
  address: string;
}

const SCHEMES = ["https:", "http:", "ssh:", "git:", "file:"];
const SCP_FORM = /^((?:[\w.-]+@)?\w[\w.-]*):(?!\/\/|:)(.*)$/;

/** Takes each way in which git names a remote. A problem never repeats the text, which may hold a token. */
export function parseGitUrl(typed: string): GitUrl | { problem: string } {
  const text = typed.trim();
  const [, account, path = ""] = SCP_FORM.exec(text) ?? [];
  const spelt = text.startsWith("/") ? pathToFileURL(text).href : account ? `ssh://${account}/${path}` : text;
  const url = URL.canParse(spelt) ? new URL(spelt) : undefined;
  if (!url || !SCHEMES.includes(url.protocol)) {
    return { problem: "must be a URL such as https://HOST/OWNER/NAME, git@HOST:NAME or an absolute path" };
  }
  if (url.password || path.includes("@") || (url.username && url.protocol !== "ssh:")) {
    return { problem: "must not hold a user name, password or token" };
  }
  // Git decodes escapes after the URL has been checked.
  if (/[\p{Cc}?#\\]|%(2f|5c|[01])/iu.test(spelt) || path.split("/").includes("..")) {
    return { problem: "must be a plain path, with no query, fragment or escaped separator" };
  }
  url.hostname = url.hostname.toLowerCase();
  url.pathname = url.pathname.replace(/\/{2,}/g, "/").replace(/\/$/, "");
  return { url, address: account ? text.replace(/(?<!\/)\/+$/, "") : url.href };
}

/** The same for a repository's https and ssh URLs, with or without `.git`. */
export function repositoryIdentity({ hostname, pathname }: URL): string {
  return `${hostname}${pathname.replace(/\/?\.git$/, "")}`.toLowerCase();
}

/** For a URL that a checkout or a repository's file holds, where a user name is usual and of no use to us. */
export function withoutUser(text: string): string {
  return text.replace(/^(https?:\/\/)[^/]*@/i, "$1");
}
