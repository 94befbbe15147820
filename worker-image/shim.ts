import { rmSync, writeFileSync } from "node:fs";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { connect, constants } from "node:http2";
import { createServer as createTcpServer } from "node:net";
import { Duplex } from "node:stream";

// The sandbox's main process. It holds the pipe, which is HTTP/2 on its standard input and output, and relays model
// calls to it from loopback. Nothing else may write to standard output. It is one file, since it is copied alone.

const [port, proxyPort] = process.argv.slice(2).map(Number);
const SILENCE_LIMIT_MS = 120_000;
const HOP_HEADERS = [
  "connection",
  "host",
  "http2-settings",
  "keep-alive",
  "proxy-connection",
  "te",
  "transfer-encoding",
  "upgrade",
];

// The container ends with this process, so a sandbox cannot outlive its runner, even over a half-open connection.
const exit = (): never => process.exit(0);
process.stdin.on("end", exit);
const silence = setTimeout(exit, SILENCE_LIMIT_MS);

const stdio = Duplex.from({ readable: process.stdin, writable: process.stdout });
const pipe = connect("http://runner", { createConnection: () => stdio });
pipe.on("ping", () => silence.refresh());
pipe.on("error", exit).on("close", exit);

try {
  rmSync("/etc/hosts", { force: true });
  writeFileSync("/etc/hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n");
} catch {
  // This engine mounts a hosts file of its own.
}

function relay(request: IncomingMessage, response: ServerResponse): void {
  const headers = Object.fromEntries(Object.entries(request.headers).filter(([name]) => !HOP_HEADERS.includes(name)));
  const target = `${String(request.method)} ${String(request.url)}`;
  const call = pipe.request({ ...headers, ":method": "POST", ":path": "/model", "x-countersign-target": target });
  call.on("response", ({ ":status": status = 502, ...replyHeaders }) => {
    response.writeHead(status, Object.fromEntries(Object.entries(replyHeaders))).flushHeaders();
    call.pipe(response, { end: false });
  });
  // A stream that was reset also ends, so only its code tells a cut reply from a whole one.
  call.on("close", () => (call.rstCode === constants.NGHTTP2_NO_ERROR ? response.end() : response.destroy()));
  call.on("error", () => response.destroy());
  response.on("close", () => {
    call.close(constants.NGHTTP2_CANCEL);
  });
  request.pipe(call);
}

// Only set-up is given this port. Each connection becomes a stream, and the runner is the proxy at its other end.
if (proxyPort) {
  createTcpServer((socket) => {
    const stream = pipe.request({ ":method": "POST", ":path": "/registry" });
    stream.on("error", () => socket.destroy());
    socket.on("error", () => undefined).on("close", () => stream.destroy());
    socket.pipe(stream).pipe(socket);
  }).listen(proxyPort, "127.0.0.1");
}

createServer({ requestTimeout: 0 }, (request, response) => {
  try {
    relay(request, response);
  } catch {
    // Headers that HTTP/2 cannot carry.
    response.writeHead(400).end();
  }
}).listen(port, "127.0.0.1", () => pipe.request({ ":path": "/ready" }).resume());
