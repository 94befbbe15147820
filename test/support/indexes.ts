// Packages for pip, uv, Cargo and Go, in the layouts that their registries serve.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { writeFiles } from "../../scripts/lib/installation.mjs";
import { tarball } from "./registry.js";

const sha256 = (bytes, encoding = "hex") => createHash("sha256").update(bytes).digest(encoding);

function zip(files) {
  const folder = mkdtempSync(join(tmpdir(), "countersign-zip-"));
  try {
    writeFiles(folder, files);
    execFileSync("chmod", ["-R", "755", "."], { cwd: folder });
    execFileSync("zip", ["-q1D", "archive.zip", ...Object.keys(files)], { cwd: folder });
    return readFileSync(join(folder, "archive.zip"));
  } finally {
    rmSync(folder, { recursive: true });
  }
}

function listPython(registry, name, file, bytes) {
  registry.files.set(`/pypi/files/${file}`, bytes);
  registry.files.set(`/pypi/simple/${name}/`, `<a href="../../files/${file}#sha256=${sha256(bytes)}">${file}</a>`);
}

export function publishWheel(registry, name, files = { [`${name}.py`]: "" }) {
  const info = `${name}-1.0.dist-info`;
  const all = {
    ...files,
    [`${info}/METADATA`]: `Metadata-Version: 2.1\nName: ${name}\nVersion: 1.0\n`,
    [`${info}/WHEEL`]: "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
  };
  const record = Object.entries(all).map(
    ([path, bytes]) => `${path},sha256=${sha256(bytes, "base64url")},${Buffer.byteLength(bytes)}\n`,
  );
  const wheel = zip({ ...all, [`${info}/RECORD`]: `${record.join("")}${info}/RECORD,,\n` });
  listPython(registry, name, `${name}-1.0-py3-none-any.whl`, wheel);
}

/** Building it would show as a request for `/built`. */
export async function publishSource(registry, name) {
  const setup = `import urllib.request; urllib.request.urlopen("${registry.url}/built")`;
  listPython(registry, name, `${name}-1.0.tar.gz`, await tarball(`${name}-1.0`, { "setup.py": setup }));
}

/** `name` must have four letters or more. Returns its entry for a Cargo.lock. */
export async function publishCrate(registry, name) {
  const manifest = `[package]\nname = "${name}"\nversion = "1.0.0"\n`;
  const crate = await tarball(`${name}-1.0.0`, { "Cargo.toml": manifest, "src/lib.rs": "pub fn one() -> u8 { 1 }" });
  const entry = { name, vers: "1.0.0", deps: [], cksum: sha256(crate), features: {}, yanked: false };
  registry.files.set("/cargo/config.json", JSON.stringify({ dl: `${registry.url}/crates` }));
  registry.files.set(`/cargo/${name.slice(0, 2)}/${name.slice(2, 4)}/${name}`, JSON.stringify(entry));
  registry.files.set(`/crates/${name}/1.0.0/download`, crate);
  const source = "registry+https://github.com/rust-lang/crates.io-index";
  return `[[package]]\nname = "${name}"\nversion = "1.0.0"\nsource = "${source}"\nchecksum = "${entry.cksum}"\n`;
}

/** Returns its lines for a go.sum. */
export function publishModule(registry, name, requires = "") {
  const module = `example.test/${name}`;
  const mod = `module ${module}\n\ngo 1.19\n${requires && `\nrequire example.test/${requires} v1.0.0\n`}`;
  const code = `package ${name}\n${requires && `import _ "example.test/${requires}"\n`}`;
  const files = { [`${module}@v1.0.0/go.mod`]: mod, [`${module}@v1.0.0/x.go`]: code };
  const served = {
    list: "v1.0.0\n",
    "v1.0.0.info": '{"Version":"v1.0.0"}',
    "v1.0.0.mod": mod,
    "v1.0.0.zip": zip(files),
  };
  for (const [file, bytes] of Object.entries(served)) registry.files.set(`/go/${module}/@v/${file}`, bytes);
  const sum = (all) =>
    sha256(
      Object.entries(all)
        .map(([path, text]) => `${sha256(text)}  ${path}\n`)
        .join(""),
      "base64",
    );
  return `${module} v1.0.0 h1:${sum(files)}\n${module} v1.0.0/go.mod h1:${sum({ "go.mod": mod })}\n`;
}
