import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo, Socket } from "node:net";

const SOCKETS = "/proc/net/tcp";
const HOST = "127.0.0.1";
const PATIENCE_MS = 30_000;

/** For Linux. Has `open` visit a port that sends one request of this user's on to `target`. False if none came. */
export async function relay(target: string, open: (url: string) => Promise<boolean>): Promise<boolean> {
  if (!existsSync(SOCKETS)) return false;
  let settle: (visited: boolean) => void = () => undefined;
  const visited = new Promise<boolean>((resolve) => (settle = resolve));
  const server = createServer(({ socket }, response) => {
    if (!isOwn(socket)) return void response.writeHead(403).end("This link is for another user of this machine.\n");
    response.writeHead(303, { location: target, "cache-control": "no-store" }).end(() => {
      settle(true);
    });
  });
  await once(server.listen(0, HOST), "listening");
  const timer = setTimeout(settle, PATIENCE_MS, false);
  try {
    return (await open(`http://${HOST}:${String((server.address() as AddressInfo).port)}/`)) && (await visited);
  } finally {
    clearTimeout(timer);
    server.close().closeAllConnections();
  }
}

/** The kernel lists the other end of the connection, with its owner. */
function isOwn({ remoteAddress, remotePort = 0, localPort = 0 }: Socket): boolean {
  const hex = (port: number): string => port.toString(16).toUpperCase().padStart(4, "0");
  const established = `(0100007F|7F000001):${hex(remotePort)} \\1:${hex(localPort)} 01`;
  const owner = new RegExp(`${established}(?: +\\S+){3} +(\\d+)`).exec(readFileSync(SOCKETS, "utf8"))?.[2];
  return remoteAddress === HOST && owner === String(process.getuid?.());
}
