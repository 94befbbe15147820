// For tests whose cluster or engine is in a network namespace. A `prefix` puts a command in that network.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect, type Server } from "node:net";
import { pipeline, Readable } from "node:stream";
import { text } from "node:stream/consumers";

/** Returns what the command printed, and throws with all of its output if it fails. */
export async function output([program, ...args]: string[], input: string | NodeJS.ReadableStream = "", options = {}) {
  const child = spawn(program, args, { env: { PATH: process.env.PATH, K8S_PATH: process.env.K8S_PATH }, ...options });
  pipeline(typeof input === "string" ? Readable.from([input]) : input, child.stdin, () => {});
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
  if (code !== 0) throw new Error(`${args.join(" ")} exited with ${code}:\n${stdout}${stderr}`);
  return stdout.trim();
}

/** Makes a server on this machine's loopback answer on the same port of `address` in that network. */
export async function exposeIn(prefix: string[], port: number, address: string) {
  // A socket stays in the network where it was made, whichever process holds it.
  const source = `const server = require("net").createServer();
    server.listen(${port}, "${address}", () => process.send("", server, () => process.exit()))`;
  const [program, ...args] = [...prefix, process.execPath, "-e", source];
  const child = spawn(program, args, { stdio: ["ignore", "inherit", "inherit", "ipc"] });
  const server = await new Promise<Server>((resolve, reject) => {
    child.on("message", (_, handle) => resolve(handle as Server));
    child.on("close", () => reject(new Error(`Port ${port} of ${address} could not be opened in the namespace.`)));
  });
  return server.on("connection", (socket) => pipeline(socket, connect(port, "127.0.0.1"), socket, () => {}));
}

/** Pipes these images from this machine's engine into `argv`. Together, the layers that they share are copied once. */
export async function sendImages(tags: string[], argv: string[]) {
  const save = spawn("docker", ["save", ...tags], { stdio: ["ignore", "pipe", "inherit"] });
  await output(argv, save.stdout);
}
