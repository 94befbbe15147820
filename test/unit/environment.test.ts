import { rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { readUserSettings } from "../../cli/config/user-settings.js";
import { planEnvironment } from "../../control-plane/environments/plan.js";
import { assessUpdate, touchesInputs } from "../../control-plane/environments/update.js";
import { withoutByProducts } from "../../control-plane/evidence/by-products.js";
import { destinationOf } from "../../control-plane/registries/allowlist.js";
import { readConventions } from "../../control-plane/repos/conventions.js";
import { BareRepository } from "../../git/bare.js";
import { formatPack } from "../../git/objects.js";
import { UNTRIED_INPUT } from "../../proto/delta.js";
import { readDockerfile } from "../../proto/dockerfile.js";
import { parseBytes } from "../../proto/document.js";
import { describeGate, GateInput } from "../../proto/gate.js";
import { PolicyFile } from "../../proto/policy.js";
import { SetupConfig } from "../../proto/registries.js";
import { commitAll, git, writeFiles } from "../../scripts/lib/installation.mjs";
import { scratchFolder } from "../support/files.js";

const json = JSON.stringify;
const NPM = { "package.json": json({ dependencies: { a: "1" } }), "package-lock.json": "{}" };

/** Plans an environment for the `files`, as a task with these `gates` would get it. */
async function planned(files, ...gates) {
  const root = scratchFolder();
  const commit = (more) => {
    for (const [path, text] of Object.entries(more)) {
      if (text === null) rmSync(join(root, path));
      else if (Object.hasOwn(text, "link")) symlinkSync(text.link, join(root, path));
      else writeFiles(root, { [path]: text });
    }
    return git(commitAll(root), "rev-parse", "HEAD^{tree}");
  };
  const tree = commit(files);
  const bare = BareRepository.open(join(root, ".git"));
  const objects = bare.objects();
  onTestFinished(() => objects[Symbol.dispose]());
  const store = {
    objects,
    repositories: { addTree: async (_, made) => bare.addPack([await formatPack(made.objects)]).then(() => made.oid) },
  };
  const { policy } = await readConventions(objects, { tree, policy_tree: tree });
  const trees = { source: tree, policy: tree };
  const { environment, notes } = await planEnvironment(
    store,
    trees,
    policy,
    gates.map((gate) => GateInput.parse(gate)),
  );
  return {
    environment,
    notes,
    steps: environment?.steps.map(describeGate) ?? [],
    list: (oid = environment.inputs) => git(root, "ls-tree", "-r", "--name-only", oid).split("\n"),
    show: (oid, path) => git(root, "show", `${oid}:${path}`),
    commit,
    objects,
    tree,
    async after(edits) {
      const proposal = { snapshot: tree, result: commit(edits), changed: Object.keys(edits), locked: false };
      expect(touchesInputs(environment, proposal.changed)).toBe(true);
      return assessUpdate(store, environment, policy, proposal);
    },
  };
}

describe("detection", () => {
  test.each([
    [NPM, /^npm ci$/],
    [{ ...NPM, "pnpm-lock.yaml": "lockfileVersion: '6.0'" }, /pnpm@8\npnpm install --frozen-lockfile$/],
    [
      {
        ...NPM,
        "package.json": json({ packageManager: "yarn@3.6.1+sha1.0" }),
        "pnpm-lock.yaml": "",
        "yarn.lock": "__metadata:",
      },
      /cli-dist@3.6.1\nyarn install --immutable$/,
    ],
    [
      { "requirements.txt": "", "requirements-dev.txt": "", "requirements-docs.txt": "" },
      /install -r requirements.txt -r requirements-dev.txt$/,
    ],
    [{ "uv.lock": "", "pyproject.toml": "", "requirements.txt": "" }, /\nuv sync --frozen/],
    [{ "go.mod": "require x v1.0.0" }, /^go mod download$/],
    [{ "go.mod": "require x v1.0.0", "vendor/modules.txt": "" }, /^$/],
    [
      {
        "web/package.json": "{}",
        "web/package-lock.json": "",
        "api/Cargo.lock": "",
        "api/Cargo.toml": "",
        "docs/requirements.txt": "",
      },
      /^cargo fetch --locked \(in api\)\nnpm ci \(in web\)$/,
    ],
    [{ ...NPM, "test/fixtures/x/package.json": "{}", "test/fixtures/x/yarn.lock": "" }, /^npm ci$/],
    [{ ...NPM, ".countersign.yaml": "setup: true" }, /^npm ci$/],
    [{ "package.json": "{}", "web/package.json": "{}", "web/package-lock.json": "" }, /^npm ci \(in web\)$/],
    [{ ...NPM, ".countersign.yaml": "setup: false" }, /^$/],
    [{ ...NPM, ".countersign.yaml": "setup: []" }, /^$/],
  ])("%j", async (files, steps) => {
    expect((await planned(files)).steps.join("\n")).toMatch(steps);
  });

  test("a gate's folder is looked in too, and a package.json with no lock file is only mentioned", async () => {
    const files = { "package.json": NPM["package.json"], "a/b/package.json": "{}", "a/b/package-lock.json": "" };
    const { steps, notes } = await planned(files, "cd a/b && npm test");
    expect(steps).toEqual(["npm ci (in a/b)"]);
    expect(notes).toEqual([
      expect.stringContaining("package.json has no lock file"),
      expect.stringContaining("Detected npm"),
    ]);
  });

  test("set-up sees manifests, settings and the files that its commands name, and nothing else", async () => {
    const { list } = await planned({
      ...NPM,
      "package.json": json({ workspaces: ["packages/*"], scripts: { gen: "node tools/gen", test: "node src/a.js" } }),
      "packages/a/package.json": json({ bin: "cli.js" }),
      "packages/a/cli.js": "",
      "packages/a/index.js": "",
      "packages/a/test/package.json": "{}",
      ".npmrc": "",
      "tools/gen.js": "",
      "src/a.js": "",
      "db/schema.sql": "",
      ".countersign.yaml": "setup: { run: [npm ci, npm run gen], inputs: db/ }",
    });
    expect(list()).toEqual([
      ".npmrc",
      "db/schema.sql",
      "package-lock.json",
      "package.json",
      "packages/a/cli.js",
      "packages/a/package.json",
      "tools/gen.js",
    ]);
  });

  test.each([
    ["pip install -r requirements/test.txt", ["requirements/base.txt", "requirements/test.txt"]],
    ["pip install -e '.[test]'", ["pyproject.toml", "src/a/__init__.py"]],
    ["npm ci", ["package.json", "web/package-lock.json", "web/package.json"]],
  ])("`%s` sees the files that it goes on to need", async (command, expected) => {
    const empty = [
      "requirements/base.txt",
      "pyproject.toml",
      "src/a/__init__.py",
      "src/a/b.py",
      "web/package.json",
      "web/package-lock.json",
    ];
    const { list } = await planned({
      ...Object.fromEntries(empty.map((path) => [path, ""])),
      ...(command === "npm ci" && { "package.json": json({ scripts: { postinstall: "npm ci --prefix web" } }) }),
      "requirements/test.txt": "-r base.txt",
      ".countersign.yaml": json({ setup: [{ run: command }] }),
    });
    expect(list()).toEqual(expected);
  });

  test("Cargo's targets are left out, and the table after one is kept whatever its name", async () => {
    const unix = "[target.'cfg(unix)'.dependencies]\nlibc = \"1\"\n";
    const plan = await planned({ "Cargo.lock": "", "Cargo.toml": `[package]\n[[bin]]\nname = "a"\n${unix}` });
    expect(plan.show(plan.environment.inputs, "Cargo.toml")).toBe(`[package]\n${unix}\n[lib]\npath = "lib.rs"`);
  });

  test("an install script is kept beside a list of comments", async () => {
    const plan = await planned({ ...NPM, "package.json": json({ scripts: { "//": ["why"], postinstall: "x" } }) });
    expect(JSON.parse(plan.show(plan.environment.inputs, "package.json")).scripts).toEqual({ postinstall: "x" });
  });

  test("a folder that a command names again and again is looked in once", async () => {
    const policy = `setup: cd web && sh install.sh ${". ".repeat(60)}`;
    expect((await planned({ ".countersign.yaml": policy, "web/install.sh": "" })).list()).toEqual(["web/install.sh"]);
  });

  test("an installer that is not detected is mentioned", async () => {
    expect((await planned({ "pyproject.toml": "", "poetry.lock": "" })).notes).toEqual([
      expect.stringContaining("from pyproject.toml"),
    ]);
  });

  test("a Dockerfile's context is what it copies", async () => {
    const { list, environment } = await planned({
      ".countersign.yaml": "image: { dockerfile: ci/Dockerfile, context: ci }",
      "ci/Dockerfile": 'FROM a AS one\nCOPY --chown=1 conf/ *.txt /x/\nCOPY ["a b", "/y"]\nCOPY --from=one /x /z\n',
      ...Object.fromEntries(["ci/conf/a/b", "ci/a.txt", "ci/a b", "ci/other", "b.txt"].map((path) => [path, ""])),
    });
    expect(list(environment.image.context)).toEqual([".countersign.Dockerfile", "a b", "a.txt", "conf/a/b"]);
  });

  test("an uncommitted edit cannot change the image, the set-up or the services", async () => {
    const { commit, objects, tree } = await planned({ ".countersign.yaml": "image: strict" });
    const edited = commit({ ".countersign.yaml": "image: lax\nsetup: 'true'\nservices: redis" });
    const { policy, notes } = await readConventions(objects, { tree: edited, policy_tree: tree });
    expect(policy).toEqual({ gates: [], protect: [], image: { name: "strict" } });
    expect(notes).toEqual([expect.stringContaining("taken from HEAD")]);
  });
});

describe("a delta's change to set-up's inputs", () => {
  test("reaches set-up as dependencies alone, on the snapshot's lock file", async () => {
    const plan = await planned({ ...NPM, ".npmrc": "reviewed" });
    const hostile = {
      scripts: { postinstall: "x" },
      packageManager: "pnpm@https://x",
      pnpm: { configDependencies: { x: "1" } },
    };
    const { update } = await plan.after({
      "package.json": json({ dependencies: { a: "1", b: "^2 || 3" }, ...hostile }),
      "package-lock.json": "forged",
      ".npmrc": "git=./x",
    });
    expect(JSON.parse(plan.show(update.inputs, "package.json"))).toEqual({
      dependencies: { a: "1", b: "^2 || 3" },
      scripts: {},
    });
    expect([".npmrc", "package-lock.json"].map((path) => plan.show(update.inputs, path))).toEqual(["reviewed", "{}"]);
  });

  test("brings no lock file to a package with no dependencies, and no manifest into scope", async () => {
    expect(
      (await (await planned({ "package.json": "{}" })).after({ "package.json": '{"version":"2.0.0"}' })).update,
    ).toBeUndefined();
    const go = await (await planned({ "go.mod": "module a" })).after({ "go.mod": "module a\nrequire b v1.0.0" });
    expect(go.regenerated).toEqual(["go.sum"]);
  });

  test.each(["npm-shrinkwrap.json", "lib/copied.js", "Dockerfile"])("is flagged when it writes %s", async (file) => {
    const plan = await planned({
      ...NPM,
      ".countersign.yaml": "image: Dockerfile",
      Dockerfile: "FROM a\nCOPY lib /lib",
    });
    expect((await plan.after({ [file]: "new" })).findings).toMatchObject([{ file, reason: UNTRIED_INPUT }]);
  });

  test("installs a new requirements file, takes out what was dropped, and keeps a manifest's layout", async () => {
    const pip = await planned({ "requirements.txt": "Old_One==1\nkept" });
    const { update } = await pip.after({ "requirements.txt": "kept", "requirements-dev.txt": "new" });
    expect(update.steps.map(describeGate)).toEqual([
      expect.stringMatching(/uninstall --yes old-one$/),
      expect.stringContaining("-r requirements.txt -r requirements-dev.txt"),
    ]);
    const npm = await planned({ ...NPM, "package.json": '{\r\n\t"name": "a"\r\n}' });
    const tabbed = (await npm.after({ "package.json": NPM["package.json"] })).update;
    expect(npm.show(tabbed.inputs, "package.json")).toContain('\r\n\t\t"a": "1"');
  });

  test("may not delete the lock file of a manifest that it changes", async () => {
    const { update_problem } = await (await planned(NPM)).after({ "package.json": "{}", "package-lock.json": null });
    expect(update_problem).toContain("package-lock.json is deleted");
  });

  test("that changes no dependency is flagged, and needs no environment", async () => {
    const assessed = await (
      await planned(NPM)
    ).after({ "package.json": json({ dependencies: { a: "1" }, scripts: { install: "x" } }) });
    expect(assessed).toEqual({
      regenerated: [],
      findings: [expect.objectContaining({ file: "package.json", severity: "flag" })],
    });
  });

  test.each([
    "github:a/b",
    "a/b",
    "git+https://x.test/a.git",
    "https://x.test/a.tgz",
    "npm:a@github:a/b",
    "exec:./x.js",
  ])("cannot add the npm dependency %s", async (specifier) => {
    const manifest = json({ dependencies: { a: "1" }, overrides: { a: { b: specifier } } });
    expect((await (await planned(NPM)).after({ "package.json": manifest })).update_problem).toContain(specifier);
  });

  test("gives uv no build backend, pip no comment, and nothing a turn after a wheel is installed", async () => {
    const project = (dependencies) => `[project]\nname = "a"\nversion = "1"\ndependencies = ${json(dependencies)}\n`;
    const files = { "pyproject.toml": project([]), "uv.lock": "", "go.mod": "module a", "api/requirements.txt": "" };
    const plan = await planned(files, "cd api && pytest");
    const backend = '[build-system]\nrequires = ["x"]\n';
    const { update } = await plan.after({ "pyproject.toml": project(["b>=1"]) + backend, "go.mod": "module b" });
    expect(plan.show(update.inputs, "pyproject.toml")).toMatch(/^[^x]*b>=1[^x]*$/);
    expect(update.steps.map(({ argv }) => argv[0])).toEqual(["go", "uv", "uv"]);

    const requirements = { "api/requirements.txt": "# coding: utf-7\nb # +AAo--e x\n" };
    expect((await plan.after(requirements)).update_problem).toContain("only one Python project");
    plan.commit(files);
    const alone = await plan.after(requirements);
    expect(plan.show(alone.update.inputs, "api/requirements.txt").trim()).toBe("b");
    expect((await plan.after({ "pyproject.toml": project(["b @ ./b"]) })).update_problem).toContain("b @ ./b");
  });

  test.each(["\n", "\f", "\x85"])("cannot use a reviewed --no-binary after %j", async (end) => {
    const plan = await planned({ "requirements.txt": "--no-binary :all:\n" });
    const { update } = await plan.after({ "requirements.txt": `a${end}--no-binary :all:\n` });
    expect(plan.show(update.inputs, "requirements.txt")).toMatch(/^a[^-]?$/);
  });

  test("is sent back when a manifest is too large, or leads through links to no end of others", async () => {
    const plan = await planned({ "requirements.txt": "" });
    const problem = async (edits) => (await plan.after(edits)).update_problem;
    expect(await problem({ "requirements.txt": "#".repeat(9_000_000) })).toContain("over the limit of 8 MB");
    const endless = `-r a/requirements.txt\n-r b/requirements.txt\n${"#".repeat(4_000_000)}`;
    expect(await problem({ "requirements.txt": endless, a: { link: "." }, b: { link: "." } })).toContain("128 MB");
  });

  // With backtracking, each of these would hold the server for many minutes.
  test("is assessed however many blank lines it has, and however long a specifier is", async () => {
    const plan = await planned({ ...NPM, "requirements.txt": "", "Cargo.lock": "", "Cargo.toml": "[package]" });
    const blank = "\n".repeat(1_000_000);
    const { update } = await plan.after({ "requirements.txt": `${blank}a`, "Cargo.toml": `${blank}a = 1` });
    expect(update.steps.map(({ argv }) => argv[0])).toEqual(["cargo", "python3"]);
    const manifest = json({ dependencies: { a: `npm:${"a".repeat(1_000_000)}!` } });
    expect((await plan.after({ "package.json": manifest })).update_problem).toContain('asks for a as "npm:aaa');
  });

  test("can add only a name and a version to requirements", async () => {
    const plan = await planned({ "requirements.txt": "-e .\n" });
    const problem = async (line) => (await plan.after({ "requirements.txt": `-e .\n${line}\n` })).update_problem;
    for (const line of [
      "a",
      "a[b, c]>=1.0,<2 ; python_version < '3.12' # why",
      "a==1.* \\\n  --hash=sha256:00",
      "# note",
    ]) {
      expect(await problem(line), line).toBeUndefined();
    }
    for (const line of [
      "-e x",
      "./x",
      "x @ https://x.test/x",
      "--no-binary :all:",
      "x.tar.gz",
      "a --config-settings x=y",
      "a\f-e x",
      `a${"!1".repeat(400)}@`,
    ]) {
      expect(await problem(line), line).toContain("Only a name and version");
    }
  });
});

describe("the policy file", () => {
  const policy = (text) => parseBytes(".countersign.yaml", Buffer.from(text), PolicyFile);

  test.each([
    ["setup: npm\u00a0ci '\u00a0'", { setup: { run: [{ argv: ["npm", "ci", "\u00a0"] }] } }],
    ["image: python:3.12", { image: { name: "python:3.12" } }],
    ["image: ghcr.io/a/dockerfile-tools:1", { image: { name: "ghcr.io/a/dockerfile-tools:1" } }],
    ["image: .devcontainer/Dockerfile", { image: { dockerfile: ".devcontainer/Dockerfile" } }],
    [
      "setup:\n  - a && b\n  - { argv: c, cwd: web }",
      { setup: { run: [{ argv: ["sh", "-c", "a && b"] }, { argv: ["c"], cwd: "web" }] } },
    ],
    ["services:\n  postgres:\n  redis: { port: 7000 }", { services: { postgres: {}, redis: { port: 7000 } } }],
    [
      "gates: [{ argv: a, env: { A: 3.10, B: no, C: , D: null } }]",
      { gates: [{ env: { A: "3.10", B: "no", C: "", D: "null" } }] },
    ],
  ])("reads %j", (text, expected) => {
    expect(policy(text)).toMatchObject(expected);
  });

  test.each([
    ["services: [mysql]", "services.mysql: needs run"],
    ["services: { db: { run: a } }", "services.db: needs ready"],
    ["services: { postgres: { image: postgres:16 } }", "install its program"],
    ["setup: [npm, ci]", "whole commands"],
    ["setup: { update: a }", "update and manifests go together"],
    ["image: ../Dockerfile", "outside the repository"],
  ])("refuses %j", (text, message) => {
    expect(() => policy(text)).toThrow(message);
  });
});

test("a Dockerfile names its images, and may not have the engine download", () => {
  const text =
    "ARG V=1\nFROM --platform=x a:${V} AS one\nFROM one\nCOPY --from=b.test/c / /\nCOPY --from=0 / /\nFROM scratch";
  expect(readDockerfile("Dockerfile", text).images).toEqual(["a:1", "b.test/c"]);
  for (const line of [
    "ADD https://x.test/a /",
    'add ["http://x.test", "/"]',
    "ADD $URL /",
    "ADD \\\n git@x.test:a /",
    "ONBUILD RUN a",
  ]) {
    expect(() => readDockerfile("Dockerfile", `FROM a\n${line}`), line).toThrow("Dockerfile, line 2");
  }
});

test("the allowlist takes whole hosts, a mirror replaces its registry, and a token stays below its own address", () => {
  const registries = { npm: { url: "https://mirror.test/npm", token_env: "T" } };
  const config = SetupConfig.parse({ registries, allow_hosts: ["https://Files.test/", "*.cdn.test", "box.test:8443"] });
  const route = (address) => {
    const destination = destinationOf(config, new URL(address));
    return destination && [destination.url.href, destination.registry?.[0]].join(" ").trim();
  };
  expect(route("https://registry.yarnpkg.com/a/-/a.tgz")).toBe("https://mirror.test/npm/a/-/a.tgz npm");
  expect(route("https://registry.npmjs.org//other.test/a")).toBe("https://mirror.test/npm//other.test/a npm");
  for (const bare of [
    "http://mirror.test/npm/a",
    "https://mirror.test/admin",
    "https://files.test/",
    "https://a.b.cdn.test/",
    "https://box.test:8443/",
    "https://pypi.org/simple/a/",
  ]) {
    expect(route(bare)).toBe(bare);
  }
  for (const host of [
    "files.test.other.test",
    "xfiles.test",
    "files.test:22",
    "cdn.test",
    "xcdn.test",
    "box.test",
    "registry.npmjs.org:8443",
  ]) {
    expect(route(`https://${host}/`), host).toBeUndefined();
  }
});

test("the user's npm settings are for an embedded server alone", () => {
  const folder = scratchFolder();
  const npmrc =
    '\ufeffregistry="https://m.test/npm"\r\n; note\r\n@a:registry=https://a.test/x/\r\n//a.test/:username=u\r\n//a.test/:_password=cA==\r\nhttps-proxy=p.test:3128\r\n';
  writeFiles(folder, { npmrc });
  for (const name of Object.keys(process.env).filter((each) => /^npm_config_|proxy$/i.test(each))) vi.stubEnv(name, "");
  vi.stubEnv("npm_config_userconfig", join(folder, "npmrc"));
  onTestFinished(() => void vi.unstubAllEnvs());
  expect(readUserSettings({ embedded: true })).toMatchObject({
    network: { proxy: "http://p.test:3128/" },
    registries: { npm: { url: "https://m.test/npm/" }, "@a": { authorization: { value: `Basic ${btoa("u:p")}` } } },
  });
  const team = readUserSettings({ embedded: false });
  expect([team.registries, team.network.proxy]).toEqual([{}, undefined]);
});

test("a bare % in a registry's password stands for itself, as it does for pip", () => {
  vi.stubEnv("PIP_INDEX_URL", "https://me%40team:50%off@pypi.test/simple");
  onTestFinished(() => void vi.unstubAllEnvs());
  expect(readUserSettings({ embedded: true }).registries.pypi.authorization.value).toBe(
    `Basic ${btoa("me@team:50%off")}`,
  );
});

test.each([
  ["a/node_modules/b/c.js", ["."], true],
  ["a/node_modules/b/c.js", ["a/node_modules/"], false],
  ["test/fixtures/coverage.xml", ["."], false],
  [".coveragerc", ["."], false],
  ["build/release.sh", ["."], false],
  ["build/release.sh", ["src"], true],
  ["tracked/dist/a.js", ["src"], false],
  ["target/CACHEDIR.TAG", ["."], true],
])("%s, with %j allowed, is a by-product: %s", async (path, allowed, expected) => {
  const snapshot = { get: async (root) => root.startsWith("tracked") };
  const { kept, findings } = await withoutByProducts(snapshot, allowed, [{ path }]);
  expect([kept.length, findings.length]).toEqual(expected ? [0, 1] : [1, 0]);
});
