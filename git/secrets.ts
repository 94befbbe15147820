import { closeSync, lstatSync, openSync, readSync } from "node:fs";
import type { RawPath } from "../proto/path.js";

const SECRET_NAMES = [
  /(^|\/)\.env([._-][^/]*)?$|\.env$/i,
  /(^|\/)(\.envrc|\.npmrc|[._]netrc|\.pypirc|\.pgpass|\.htpasswd|\.git-credentials|\.dev\.vars|kubeconfig)$/i,
  /(^|\/)id_(rsa|dsa|ecdsa|ed25519)(_sk)?$/i,
  /(^|\/)\.?(credentials|secrets?|service[-_]?account[^/]*)(\.(json|ya?ml|toml|ini|txt|properties))?$/i,
  /\.(pem|key|p12|pfx|ppk|jks|keystore|kdbx|tfvars|tfstate)$/i,
  /(^|\/)\.(ssh|aws|gnupg|kube)\//i,
];
const TEMPLATE = /\.(example|sample|template|dist)$/i;

const SECRET_CONTENT =
  /-----BEGIN [A-Z ]*PRIVATE KEY|\b(sk-(ant|proj)-[\w-]{32}|gh[pousr]_\w{36}|github_pat_\w{40}|AKIA[A-Z0-9]{16}|xox[bp]-[\w-]{30}|cst_[\w-]{43})/;
const SNIFF_BYTES = 64 * 1024;

/** A guess from the name and the first bytes. It is asked only about untracked files. */
export function looksLikeSecret(path: RawPath, location: Buffer): boolean {
  if (!TEMPLATE.test(path) && SECRET_NAMES.some((pattern) => pattern.test(path))) return true;
  if (!lstatSync(location, { throwIfNoEntry: false })?.isFile()) return false;
  const file = openSync(location, "r");
  try {
    const head = Buffer.allocUnsafe(SNIFF_BYTES);
    return SECRET_CONTENT.test(head.toString("latin1", 0, readSync(file, head)));
  } finally {
    closeSync(file);
  }
}
