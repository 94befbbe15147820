// Real git over HTTP on loopback, through `git http-backend`, with LFS's batch API beside it.
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { commitAll, git, writeFiles } from "../../scripts/lib/installation.mjs";

export const TOKEN = "dummy-forge-token-0123456789";

export const json = (code, body, headers = {}) => ({
  code,
  headers: { "content-type": "application/json", ...headers },
  body: JSON.stringify(body),
});

export const LFS_ATTRIBUTES = "*.bin filter=lfs diff=lfs merge=lfs -text\n";

export class GitServer {
  folder = mkdtempSync(join(tmpdir(), "countersign-git-"));
  url: string;
  port: number;
  /** The one that it takes. With none, everything is public. */
  token: string | undefined = TOKEN;
  requests = [];
  /** The new URLs of repositories, by their old paths. */
  moved = new Map<string, string>();
  lfsFiles = new Map<string, string>();
  /** Where the batch API says that a file is. */
  lfsLink = (oid) => `${this.url}/lfs-files/${oid}`;
  private interceptors = [];
  private server;

  private handle = async (incoming, response) => {
    const { method, headers } = incoming;
    const url = new URL(incoming.url, this.url);
    const request = { method, url, headers, line: `${method} ${incoming.url}`, body: await buffer(incoming) };
    this.requests.push(request);
    const index = this.interceptors.findIndex(({ pattern }) => pattern.test(request.line));
    const [interceptor] = index < 0 ? [] : this.interceptors.splice(index, 1);
    const serve = () => this.serve(request);
    const reply = await (interceptor ? interceptor.handle(serve, request) : serve());
    if (reply) response.writeHead(reply.code, reply.headers).end(reply.body);
    else response.destroy();
  };

  /** With `tls` it speaks https, under a `host` name that only a proxy can find. */
  async start({ tls = undefined, host = undefined } = {}) {
    this.server = tls ? createSecureServer(tls, this.handle) : createServer(this.handle);
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    this.port = this.server.address().port;
    this.url = tls ? `https://${host}` : `http://127.0.0.1:${this.port}`;
    return this;
  }

  stop() {
    this.server.close().closeAllConnections();
    rmSync(this.folder, { recursive: true, force: true });
  }

  /** Handles the next request whose `METHOD /path?query` matches. To return nothing is to cut the connection. */
  once(pattern, handle) {
    this.interceptors.push({ pattern, handle });
  }

  /** A bare repository on `main`, and a clone through which the test acts as a teammate. */
  create(project, files) {
    const bare = this.bare(project);
    mkdirSync(bare, { recursive: true });
    git(bare, "init", "--quiet", "--bare", "--initial-branch=main");
    git(bare, "config", "http.receivepack", "true");
    return new Project(`${this.url}/${project}.git`, bare, join(this.folder, "clones", project), bare).start(files);
  }

  bare(project) {
    return join(this.folder, "served", `${project}.git`);
  }

  /** Refuses pushes to the branches that match a shell pattern, in a forge's words. */
  protect(project, pattern, words = "error: GH006: Protected branch update failed for $ref.") {
    const hook = `#!/bin/sh\nwhile read old new ref; do case $ref in refs/heads/${pattern}) echo "${words}" >&2; exit 1;; esac; done\n`;
    writeFileSync(join(this.bare(project), "hooks/pre-receive"), hook, { mode: 0o755 });
  }

  /** Keeps the content, and returns its pointer. */
  lfs(content) {
    const oid = createHash("sha256").update(content).digest("hex");
    this.lfsFiles.set(oid, content);
    return `version https://git-lfs.github.com/spec/v1\noid sha256:${oid}\nsize ${content.length}\n`;
  }

  /** Whether any request held `secret`, as it is or in a Basic header. */
  saw(secret) {
    return this.requests.some(({ line, headers, body }) =>
      [line, JSON.stringify(headers), body.toString("latin1"), basicOf(headers)].some((text) => text.includes(secret)),
    );
  }

  protected async serve(request) {
    const { url, headers, body } = request;
    if (this.token && basicOf(headers).replace(/^[^:]*:/, "") !== this.token) {
      return { code: 401, headers: { "www-authenticate": 'Basic realm="git"' }, body: "Invalid username or token." };
    }
    const moved = this.moved.get(url.pathname.replace(/\/info\/refs$/, ""));
    if (moved) return { code: 301, headers: { location: `${moved}/info/refs${url.search}` } };
    if (url.pathname.startsWith("/lfs-files/")) return { code: 200, body: this.lfsFiles.get(url.pathname.slice(11)) };
    if (url.pathname.endsWith("/objects/batch")) {
      // Gitea and GitLab do hand the caller's own header back.
      const header = { Authorization: headers.authorization, "X-Signed": "yes" };
      const objects = JSON.parse(body).objects.map(({ oid, size }) =>
        this.lfsFiles.has(oid)
          ? { oid, size, actions: { download: { href: this.lfsLink(oid), header } } }
          : { oid, size, error: { code: 404, message: "Object does not exist" } },
      );
      return json(200, { transfer: "basic", objects });
    }
    return this.backend(request);
  }

  private async backend({ method, url, headers, body }) {
    const env = {
      PATH: process.env.PATH,
      GIT_PROJECT_ROOT: join(this.folder, "served"),
      GIT_HTTP_EXPORT_ALL: "1",
      REQUEST_METHOD: method,
      PATH_INFO: url.pathname,
      QUERY_STRING: url.search.slice(1),
      CONTENT_TYPE: headers["content-type"] ?? "",
      HTTP_CONTENT_ENCODING: headers["content-encoding"] ?? "",
      GIT_PROTOCOL: headers["git-protocol"] ?? "",
    };
    const child = spawn("git", ["http-backend"], { env, stdio: ["pipe", "pipe", "ignore"] });
    child.stdin.on("error", () => {}).end(body);
    const output = await buffer(child.stdout);
    const split = output.indexOf("\r\n\r\n");
    const lines = output.toString("latin1", 0, split).split("\r\n");
    const { Status = "200", ...rest } = Object.fromEntries(lines.map((line) => line.split(": ")));
    return { code: parseInt(Status), headers: rest, body: output.subarray(split + 4) };
  }
}

const basicOf = (headers) => Buffer.from(headers.authorization?.replace(/^Basic /, "") ?? "", "base64").toString();

/** A repository on a server. `bare` is read directly; `clone` writes to it through `pushUrl`. */
export class Project {
  constructor(
    readonly url: string,
    readonly bare: string,
    readonly clone: string,
    private readonly pushUrl: string,
  ) {}

  start(files) {
    mkdirSync(this.clone, { recursive: true });
    git(this.clone, "init", "--quiet", "--initial-branch=main");
    git(this.clone, "remote", "add", "origin", this.pushUrl);
    if (files) this.commit(files);
    return this;
  }

  /** Adds a commit to a branch, which starts from `main` if it is new. A `{ commit }` is a submodule. */
  commit(files, branch = "main") {
    const { clone } = this;
    const from = this.branches().includes(branch) ? branch : this.branches().includes("main") ? "main" : undefined;
    if (from) {
      git(clone, "fetch", "--quiet", "origin");
      git(clone, "checkout", "--quiet", "-B", branch, `origin/${from}`);
    }
    for (const [path, content] of Object.entries(files)) {
      if (content.commit === undefined) writeFiles(clone, { [path]: content });
      else {
        if (!existsSync(join(clone, path))) mkdirSync(join(clone, path), { recursive: true });
        git(clone, "update-index", "--add", "--cacheinfo", `160000,${content.commit},${path}`);
      }
    }
    commitAll(clone);
    git(clone, "push", "--quiet", "origin", `HEAD:refs/heads/${branch}`);
    return this.tip(branch);
  }

  git(...args) {
    return git(this.bare, "--git-dir=.", ...args);
  }

  tip(revision = "main") {
    return this.git("rev-parse", revision);
  }

  branches() {
    return this.git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split("\n").filter(Boolean);
  }
}
