// The package as a user gets it, outside this checkout.
import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { afterAll, beforeAll, expect, inject, onTestFinished, test } from "vitest";
import { commitAll, git, Installation, writeFiles } from "../../scripts/lib/installation.mjs";
import { startProvider } from "../../scripts/lib/scripted-provider.mjs";
import { apiExample } from "../support/api-example.js";
import { read, scratchFolder } from "../support/files.js";

const INSTALL_MS = 900_000;
const MANIFEST = JSON.parse(read(".", "package.json"));

function run(cwd, [program, ...args], env = process.env) {
  return new Promise((done) => {
    execFile(program, args, { cwd, env }, (error, stdout, stderr) => done({ code: error?.code ?? 0, stdout, stderr }));
  });
}

async function npm(cwd, ...args) {
  // Under `npm test` these name this checkout, and could name a level of logging that hides warnings.
  const own = /^npm_(?!config_(registry|cache|userconfig)$)/;
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !own.test(name)));
  return run(cwd, ["npm", ...args, "--no-audit", "--no-fund", "--prefer-offline"], env);
}

function succeeded(result) {
  expect(result.code, result.stdout + result.stderr).toBe(0);
  return result;
}

let folder, tarball, packed;

beforeAll(async () => {
  folder = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "countersign-package-")));
  // Running any command leaves compiled code in dist, which must not be packed.
  succeeded(await run(".", [process.execPath, MANIFEST.bin.countersign, "--version"], {}));
  const { stdout } = succeeded(await npm(".", "pack", "--silent", "--pack-destination", folder));
  tarball = join(folder, stdout.trim());
  const listed = execFileSync("tar", ["-xvzf", tarball, "-C", folder], { encoding: "utf8", stdio: "pipe" });
  packed = listed.match(/(?<=package\/).+/g);
});

afterAll(() => fs.rmSync(folder, { recursive: true, force: true }));

test("the package holds what the program reads, and no source, test or cache", () => {
  const data = ["control-plane/prisma/migrations", "worker-image", "bench-suite", "skills", "schemas"];
  const needed = [
    ...fs.readdirSync("dist/node_modules").map((name) => `dist/node_modules/${name}`),
    ...git(".", "ls-files", "--cached", "--others", "--exclude-standard", ...data).split("\n"),
    ...[MANIFEST.bin.countersign, ...Object.values(MANIFEST.exports["."])].map((path) => join(path)),
    ...[
      "dist/.sources",
      "dist/console/index.html",
      "dist/worker-image/shim.js",
      "dist/BUNDLED-LICENCES.txt",
      "LICENSE",
    ],
  ];
  expect(needed.filter((path) => !packed.includes(path))).toEqual([]);
  const others = packed.filter((path) => !needed.includes(path));
  expect(
    others.filter((path) => !/^(docs\/|dist\/.*\.(c?js|css|svg|json|d\.ts)$|README|package\.json)/.test(path)),
  ).toEqual([]);
});

test("nothing that a user installs with it has an install script, or asks for a later Node", () => {
  const { packages } = JSON.parse(read(".", "package-lock.json"));
  const troubling = Object.entries(packages).filter(
    ([path, { dev, hasInstallScript, engines }]) =>
      path && !dev && (hasInstallScript || /^(>= ?|\^)v?2[1-9]/.test(engines?.node ?? "")),
  );
  expect(troubling.map(([path]) => path)).toEqual([]);
});

test("the manual's example compiles strictly with no other package, and a mistake does not", async () => {
  const project = scratchFolder();
  fs.cpSync(join(folder, "package"), join(project, "node_modules/countersign"), { recursive: true });
  const strict = { strict: true, exactOptionalPropertyTypes: true, skipLibCheck: false, skipDefaultLibCheck: true };
  writeFiles(project, {
    "tsconfig.json": JSON.stringify({ compilerOptions: { ...strict, module: "nodenext", types: [], noEmit: true } }),
    "example.mts": apiExample("js"),
    "mistakes.cts": [
      'import { connect, Failure, type NewTask, type Task } from "countersign";',
      'const misspelt: NewTask = { repository: "app", goal: "g", gatse: [] };',
      'const done = (task: Task) => task.state === "finished";',
      "const first = async () => (await connect().list()).tasks[0].gates[0].nothing;",
      "const status = (error: unknown): number => (error instanceof Failure ? error.status : 0);",
    ].join("\n"),
  });
  const { stdout } = await run(project, [process.execPath, resolve("node_modules/typescript/bin/tsc")]);
  expect(stdout.match(/^[^\s,]+/gm), stdout).toEqual([2, 3, 4, 5].map((line) => `mistakes.cts(${line}`));
});

/** From an empty home: real Claude Code on a scripted provider, then the console. */
async function expectMainJob(entry) {
  const steps = [{ tool: "Bash", input: { command: "echo 'export const a = 2;' >src/a.js" } }, { text: "Done." }];
  const provider = await startProvider(({ turn }) => steps[turn]);
  const machine = new Installation({
    env: { TEST_KEY: "dummy-provider-key" },
    config: {
      providers: { scripted: { protocol: "anthropic", base_url: provider.url, key_env: "TEST_KEY" } },
      routes: { haiku: { agent: "claude-code", provider: "scripted", model: "claude-haiku-4-5" } },
    },
  });
  machine.entry = entry;
  try {
    expect(await run(machine.folder, [entry, "--version"], machine.env)).toMatchObject({
      stdout: `${MANIFEST.version}\n`,
      stderr: "",
    });
    const cwd = machine.repository({ "src/a.js": "export const a = 1;\n" });
    const task = await machine.json(["run", "Make a 2", "--worker", "haiku", "--gate", "grep -q 2 src/a.js"], { cwd });
    expect(task, task.message).toMatchObject({ code: 0, waiting_for: "approval", findings: [] });
    expect(task.stderr + read(machine.home, "server.log")).not.toMatch(/\(node:\d+\)/);
    expect(await machine.json(["approve", task.id, "--binding", task.binding])).toMatchObject({ code: 0 });
    expect(await machine.json(["apply", task.id], { cwd })).toMatchObject({ code: 0, applied: true });
    expect(read(cwd, "src/a.js")).toBe("export const a = 2;\n");

    const { url } = machine.server();
    const assets = (await (await fetch(`${url}/tasks/${task.id}`)).text()).match(/\/assets\/[^"]+/g);
    expect(assets).toContainEqual(expect.stringMatching(/\.js$/));
    for (const asset of assets) {
      const served = await (await fetch(url + asset)).text();
      expect(served).toBe(read(dirname(fs.realpathSync(entry)), `../console${asset}`));
    }
  } finally {
    provider.close();
    await machine.remove();
  }
}

/** The main job loads every bundled library but this one. */
async function expectKubernetesClient(entry) {
  const cluster = createServer((_, reply) => {
    reply.writeHead(403, { "content-type": "application/json" }).end('{"message": "said the stand-in"}');
  }).listen(0, "127.0.0.1");
  onTestFinished(() => cluster.close().closeAllConnections());
  await once(cluster, "listening");
  const machine = new Installation();
  onTestFinished(() => machine.remove());
  const server = `http://127.0.0.1:${cluster.address().port}`;
  const kubeconfig = join(machine.folder, "kubeconfig");
  fs.writeFileSync(
    kubeconfig,
    JSON.stringify({
      clusters: [{ name: "c", cluster: { server, "insecure-skip-tls-verify": true } }],
      users: [{ name: "u", user: { token: "dummy" } }],
      contexts: [{ name: "x", context: { cluster: "c", user: "u" } }],
      "current-context": "x",
    }),
  );
  machine.configure({ runner: { sandbox: "kubernetes", kubernetes: { namespace: "n", image: "i", kubeconfig } } });
  fs.cpSync(inject("emptyDatabase"), join(machine.home, "database"), { recursive: true });
  machine.entry = entry;
  expect((await machine.cli(["doctor"])).stdout).toContain("Kubernetes refused the runner: said the stand-in");
}

test(
  "installed from a tarball, with no dependency's warning, and made read-only, it runs the main job and exports the client @slow",
  { timeout: INSTALL_MS },
  async () => {
    const project = scratchFolder();
    writeFiles(project, { "package.json": "{}" });
    const { stderr } = succeeded(await npm(project, "install", "--loglevel=warn", tarball));
    // npm 11 lists our own `prepare`, though it runs that for no tarball.
    expect(stderr.replace(/^npm warn install-scripts(?! {3}(?!countersign@)).*\n/gm, "")).toBe("");
    // It binds any user but root.
    execFileSync("chmod", ["-R", "a-w", project]);
    try {
      const entry = join(project, "node_modules/.bin/countersign");
      await expectMainJob(entry);
      await expectKubernetesClient(entry);
      const names =
        'import("countersign").then((all) => console.log(...Object.keys(all), require("countersign").connect.name))';
      expect(succeeded(await run(project, [process.execPath, "-e", names])).stdout).toBe("Failure connect connect\n");
    } finally {
      execFileSync("chmod", ["-R", "u+w", project]);
    }
  },
);

test(
  "installed globally from a git URL, it builds itself and runs the main job @slow",
  { timeout: INSTALL_MS },
  async () => {
    const [clone, prefix] = [scratchFolder(), scratchFolder()];
    for (const path of git(".", "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")) {
      if (fs.existsSync(path)) fs.cpSync(path, join(clone, path));
    }
    const install = (...flags) =>
      npm(prefix, "install", "--global", "--prefix", prefix, ...flags, `git+file://${clone}`);
    commitAll(clone);
    // Some releases of npm need the flag. Then the user is told so.
    const plain = await install();
    if (plain.code !== 0) {
      expect(plain.stderr).toContain("npm install --global --install-links URL");
      succeeded(await install("--install-links"));
    }
    fs.rmSync(clone, { recursive: true });
    expect(fs.existsSync(join(prefix, "lib/node_modules/countersign", MANIFEST.exports["."].types))).toBe(true);
    await expectMainJob(join(prefix, "bin/countersign"));
  },
);
