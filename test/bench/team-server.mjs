import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Installation } from "../../scripts/lib/installation.mjs";
import { load } from "../../scripts/lib/load.mjs";

const { end, freePort, printed, startNats, startPostgres } = await load("test/support/servers.ts");

/** One replica, on a PostgreSQL and a NATS of its own. What stops them all is added to `cleanUps`. */
export async function startTeamServer(config, cleanUps) {
  const [postgres, nats, port] = await Promise.all([startPostgres(), startNats(), freePort()]);
  const env = { COUNTERSIGN_DATABASE_URL: postgres.url, COUNTERSIGN_NATS_URL: nats.url };
  const installation = new Installation({ config, env });
  const server = installation.spawn(["serve", "--port", String(port)]);
  cleanUps.push(() => end(server).then(() => Promise.all([postgres.stop(), nats.stop(), installation.remove()])));
  await printed(server, /Listening on/);
  const owner = readFileSync(join(installation.home, "token"), "utf8").trim();
  return { postgres, nats, installation, server, owner, url: `http://127.0.0.1:${port}` };
}
