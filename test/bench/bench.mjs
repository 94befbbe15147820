// npm run bench -- [PART]... [--files 100,5000] [--rounds 7]
import { cpus } from "node:os";
import { parseArgs } from "node:util";
import Docker from "dockerode";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { files: { type: "string" }, rounds: { type: "string", default: "7" } },
});
const options = { files: values.files?.split(","), rounds: Number(values.rounds) };

/** One that misses a target returns false, or sets the exit code. */
const PARTS = {
  warm: async () => (await import("./warm.mjs")).measureWarm(options),
  start: async () => (await import("./start.mjs")).measureStart(),
  output: async () => (await import("./growth.mjs")).measureOutput(),
  environment: async () => (await import("./growth.mjs")).measureEnvironment(options),
  input: async () => (await import("./input.mjs")).measureInput(),
  audit: () => import("./audit.mjs"),
  gateway: async () => (await import("./gateway.mjs")).measureGateway(),
  agents: async () => (await import("./agents.mjs")).measureAgents(),
  mcp: async () => (await import("./mcp.mjs")).measureMcp(),
  batch: async () => (await import("./batch.mjs")).measureBatch(),
  scale: async () => (await import("./scale.mjs")).measureScale(),
  console: async () => (await import("./console.mjs")).measureConsole(),
  fleet: async () => (await import("./fleet.mjs")).measureFleet(),
};

const unknown = positionals.find((name) => !(name in PARTS));
if (unknown) throw new Error(`There is no part ${unknown}. There are: ${Object.keys(PARTS).join(", ")}.`);
const { Version } = await new Docker().version();
console.log(`${cpus().length} × ${cpus()[0].model}, Node ${process.version}, Docker ${Version}`);
for (const name of positionals.length > 0 ? positionals : Object.keys(PARTS)) {
  if ((await PARTS[name]()) === false) process.exitCode = 1;
}
