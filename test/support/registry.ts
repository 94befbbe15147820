// A package registry and a company's proxy, on loopback.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { connect } from "node:net";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import tar from "tar-stream";

export async function tarball(folder, files) {
  const pack = tar.pack();
  for (const [name, text] of Object.entries(files)) pack.entry({ name: `${folder}/${name}`, mode: 0o755 }, text);
  pack.finalize();
  return gzipSync(await buffer(pack));
}

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    host: `127.0.0.1:${server.address().port}`,
    close() {
      server.closeAllConnections();
      server.close();
    },
  };
}

/** A certificate for `name` that is its own authority. */
export function privateCa(folder, name) {
  const [key, cert] = ["key.pem", "ca.pem"].map((file) => join(folder, file));
  const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=${name} -addext subjectAltName=DNS:${name}`;
  execFileSync("openssl", [...request.split(" "), "-keyout", key, "-out", cert], { stdio: "pipe" });
  return { file: cert, key: readFileSync(key), cert: readFileSync(cert) };
}

/** Serves `files` by path. With a `token`, it refuses other requests and quotes them, as careless registries do. */
export async function startRegistry({ token = undefined, tls = undefined, address = undefined } = {}) {
  const registry = { files: new Map(), requests: [], packages: {}, down: false };
  const answer = (request, response) => {
    const { method, headers } = request;
    const path = decodeURIComponent(request.url.split("?")[0]);
    registry.requests.push({ method, path, authorization: headers.authorization });
    const file = registry.files.get(path);
    if (registry.down) request.socket.destroy();
    else if (token && headers.authorization !== `Bearer ${token}`) response.writeHead(401).end(JSON.stringify(headers));
    else if (file === undefined) response.writeHead(404).end(JSON.stringify(headers));
    else if (typeof file === "function") file(response);
    else response.writeHead(200, { "content-type": path.endsWith("/") ? "text/html" : "application/json" }).end(file);
  };
  const { host, close } = await listen(tls ? https.createServer(tls, answer) : http.createServer(answer));
  const url = address ?? `http://${host}`;
  return Object.assign(registry, {
    host,
    url,
    close,

    /** An npm package whose main module exports `NAME@VERSION`. */
    async publish(name, version, fields = {}, files = {}) {
      const manifest = { name, version, ...fields };
      const main = `module.exports = "${name}@${version}";`;
      const bytes = await tarball("package", { "package.json": JSON.stringify(manifest), "index.js": main, ...files });
      const path = `/${name}/-/${name.replace(/.*\//, "")}-${version}.tgz`;
      const digest = (algorithm, encoding) => createHash(algorithm).update(bytes).digest(encoding);
      const dist = {
        tarball: url + path,
        integrity: `sha512-${digest("sha512", "base64")}`,
        shasum: digest("sha1", "hex"),
      };
      const versions = Object.assign((registry.packages[name] ??= {}), { [version]: { ...manifest, dist } });
      const time = Object.fromEntries(Object.keys(versions).map((each) => [each, "2020-01-01T00:00:00.000Z"]));
      registry.files.set(path, bytes);
      registry.files.set(`/${name}`, JSON.stringify({ name, versions, time, "dist-tags": { latest: version } }));
    },

    /** A `package.json` and its lock file, which names the public registry as a checked-in one would. */
    npmProject(dependencies, fields = {}) {
      const entries = Object.entries(dependencies).map(([name, version]) => {
        const { dist, bin, scripts } = registry.packages[name][version];
        const resolved = name.startsWith("@") ? dist.tarball : dist.tarball.replace(url, "https://registry.npmjs.org");
        return [
          `node_modules/${name}`,
          { version, resolved, integrity: dist.integrity, bin, hasInstallScript: scripts && true },
        ];
      });
      const root = { name: "app", dependencies };
      const packages = {
        "": { ...root, hasInstallScript: fields.scripts?.postinstall && true },
        ...Object.fromEntries(entries),
      };
      const json = (value) => `${JSON.stringify(value, null, 2)}\n`;
      return {
        "package.json": json({ ...root, ...fields }),
        "package-lock.json": json({ name: "app", lockfileVersion: 3, requires: true, packages }),
      };
    },

    downloads: (name) => registry.requests.filter(({ path }) => path.startsWith(`/${name}/-/`)).length,
  });
}

/** Tunnels to the `hosts` that it knows, which are names that resolve nowhere else, for whoever has its password. */
export async function startProxy(hosts) {
  const tunnels = [];
  const server = http.createServer((_, response) => response.writeHead(405).end());
  server.on("connect", ({ url, headers }, socket) => {
    socket.on("error", () => {});
    if (headers["proxy-authorization"] !== `Basic ${btoa("staff:proxy-password")}`) {
      return socket.end("HTTP/1.1 407 No\r\n\r\n");
    }
    if (!hosts[url]) return socket.end("HTTP/1.1 502 Unknown\r\n\r\n");
    tunnels.push(url);
    const [host, port] = hosts[url].split(":");
    const upstream = connect(port, host, () => socket.write("HTTP/1.1 200 OK\r\n\r\n"));
    upstream
      .on("error", () => socket.destroy())
      .pipe(socket)
      .pipe(upstream);
  });
  const { host, close } = await listen(server);
  return { url: `http://staff:proxy-password@${host}`, tunnels, close };
}
