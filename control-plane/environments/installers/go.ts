import { posix } from "node:path";
import { join as quote } from "shlex";
import { addedLines, readAll, type Installer } from "./project.js";

export const go: Installer = async (files, cwd) => {
  const at = (name: string): string => posix.join(cwd, name);
  const workspace = await files.file(at("go.work"));
  if (!(workspace ?? (await files.file(at("go.mod")))) || (await files.file(at("vendor/modules.txt")))) {
    return undefined;
  }
  const modules = await files.match([at("**/go.mod")]);
  const sums = modules.map((path) => path.replace(/mod$/, "sum"));
  const manifests = await readAll(files, modules);
  const hasDependencies = [...manifests.values()].some((text) => /^require\b/m.test(text));
  return {
    installer: "Go",
    cwd,
    found: at(workspace ? "go.work" : "go.mod"),
    toolchain: "go",
    usedBy: /\bgo\b/,
    tools: [],
    install: hasDependencies ? ["go mod download"] : [],
    manifests,
    // Go records indirect dependencies in go.mod, which is therefore a lock file as well.
    locks: [...modules, ...sums],
    others: ["go.work", "go.work.sum"].map(at),
    candidates: [at("**/go.mod")],
    env: { GOPATH: "/home/worker/go", GOTOOLCHAIN: "local" },
    offline_env: { GOPROXY: "off" },
    // Go has no install scripts.
    accept: (_, proposed) => proposed,
    update: (reviewed, proposed) => [
      ...[...proposed].flatMap(([path, text]) => {
        const added = addedLines(reviewed.get(path), text).flatMap((line) => {
          const [, module, version] =
            /^(?:require\s+)?(\w[\w.~/-]*)\s+(v[\w.+-]+|latest)\s*(\/\/.*)?$/.exec(line) ?? [];
          return module && module !== "retract" ? [`${module}@${String(version)}`] : [];
        });
        const folder = posix.relative(cwd, posix.dirname(path)) || ".";
        return added.length > 0 ? [`${quote(["cd", `./${folder}`])} && ${quote(["go", "get", ...added])}`] : [];
      }),
      "go mod download",
    ],
  };
};
