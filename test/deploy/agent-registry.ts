// An npm registry on loopback with one package, the pinned Claude Code, for a runner that has no other way out.
import { once } from "node:events";
import { createReadStream, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { downloadPackage } from "../../runner/environments/agent-download.js";
import { ROOT } from "./support.js";

export async function startAgentRegistry(folder: string) {
  const lock = JSON.parse(readFileSync(join(ROOT, "worker-image/agents.lock.json"), "utf8"));
  const { version, platforms } = lock.agents["claude-code"];
  const { package: name, integrity } = platforms[process.arch === "x64" ? "amd64" : process.arch];
  const file = await downloadPackage(`${name}@${version}`, integrity, folder);
  const server = createServer(({ url, headers }, response) => {
    if (url === "/agent.tgz") return void createReadStream(file).pipe(response);
    if (decodeURIComponent(url) !== `/${name}`) return void response.writeHead(404).end();
    const dist = { tarball: `http://${headers.host}/agent.tgz`, integrity };
    response.end(JSON.stringify({ name, versions: { [version]: { name, version, dist } } }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${(server.address() as { port: number }).port}`, close: () => server.close() };
}
