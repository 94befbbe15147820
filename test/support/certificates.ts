// A private certificate authority, made with openssl.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

export function createAuthority() {
  const folder = mkdtempSync(join(tmpdir(), "countersign-ca-"));
  const make = (name, ...args) => {
    const pair = { cert_file: join(folder, `${name}.pem`), key_file: join(folder, `${name}.key`) };
    const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", pair.key_file];
    const request = ["req", "-x509", ...key, "-out", pair.cert_file, "-days", "2", "-subj", `/CN=${name}`, ...args];
    execFileSync("openssl", request, { stdio: "pipe" });
    return pair;
  };
  const root = make("authority");
  return {
    file: root.cert_file,
    issue(name, names = "IP:127.0.0.1") {
      const extensions = ["-addext", `subjectAltName=${names}`, "-addext", "basicConstraints=CA:FALSE"];
      return make(name, "-CA", root.cert_file, "-CAkey", root.key_file, ...extensions);
    },
    remove: () => rmSync(folder, { recursive: true, force: true }),
  };
}
